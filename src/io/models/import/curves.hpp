// Exporters spell one activation in many ways, so it is recognised by its values, not its nodes.
#pragma once

#include <specconv/net.h>

#include <optional>

#include "io/models/import/facts.hpp"

namespace specconv::io {

struct FoundActivation {
  std::string input;  // the tensor that it is a function of
  sc_layer_kind kind;
  double slope;
};

// The longest run of nodes that ends in `name` and is one of net.h's activations.
std::optional<FoundActivation> find_activation(const GraphFacts& facts, const std::string& name);

}  // namespace specconv::io
