// Transfer learning: a trained network, under a new head for other classes.
#pragma once

#include <memory>

#include "io/models/model.hpp"

namespace specconv::io {

// A network with tensors under PyTorch's names, which have yet to be checked against it.
struct LooseModel {
  Description description;
  Safetensors contents;
  std::shared_ptr<const void> storage;  // that the tensors point into
};

LooseModel loosen(const Model& model);

// Takes off the prefixes that DataParallel and torch.compile give to names, unless the description
// has them too, and widens 16-bit tensors to float32.
void tidy_state_dict(LooseModel& state);

// The built-in network that has a state dict's tensors, whatever its last layer is.
std::optional<Description> find_built_in_for(const Safetensors& state);

// Leaves the number of the last layer's outputs to the data. A network that ends in features gets a
// linear layer.
void open_head(Description& description);

Recipe fine_tuning_recipe(const Description& description);

}  // namespace specconv::io
