// An ONNX classifier as layers that can be trained.
#pragma once

#include "io/models/backbone.hpp"
#include "io/models/conventions.hpp"

namespace specconv::io {

struct ImportedOnnx {
  LooseModel model;
  PixelWish pixels = {};
  bool has_free_sizes = false;
  // Why the layers, as a classifier, would not answer as the file does; empty if they would.
  std::string difference = {};
  // It takes channels first and gives a row of logits, as a file that `convert` writes does.
  bool has_usual_interface = false;
};

// The result gives the file's logits, or the means of its last feature map: that is checked on one
// image. Whatever the graph does to its input becomes the description's channel levels.
ImportedOnnx import_onnx(const Path& path, ImageShape free_sizes);

}  // namespace specconv::io
