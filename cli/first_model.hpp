// The network that a new run starts from, and where its weights come from.
#pragma once

#include "commands.hpp"
#include "io/models/backbone.hpp"

namespace specconv::cli {

struct FirstModel {
  io::Model model;  // with weights and classes only if it keeps its head
  std::optional<io::LooseModel> backbone;
  io::Model parent = {};          // the classes, record and run of --init, where its file has them
  std::int64_t head_outputs = 0;  // of the head that a backbone had, if any

  // A checksum of its weights, and of the pixels that it takes.
  std::uint32_t fingerprint() const;
};

FirstModel first_model(const TrainOptions& options);

// The network that --model or --recipe names; empty if neither is given.
std::string model_name(const TrainOptions& options);

io::Description find_description(const std::string& name);

// Makes the description take --mean and --deviation in place of its own preparation of images.
void replace_levels(const LevelOptions& options, io::Description& description);

}  // namespace specconv::cli
