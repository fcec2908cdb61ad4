// A trained model from a checkpoint, an ONNX file, a model.dat or a state dict.
#pragma once

#include "commands.hpp"
#include "io/models/model.hpp"

namespace specconv::cli {

io::Model read_model(const ConvertOptions& options);

}  // namespace specconv::cli
