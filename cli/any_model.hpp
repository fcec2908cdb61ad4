// A trained model from a checkpoint, an ONNX file, a model.dat or a state dict.
#pragma once

#include <variant>

#include "commands.hpp"
#include "io/models/graph.hpp"

namespace specconv::cli {

// A classifier, or any other network as its graph.
using AnyModel = std::variant<io::Model, io::OnnxFile>;

AnyModel read_any_model(const ConvertOptions& options);

}  // namespace specconv::cli
