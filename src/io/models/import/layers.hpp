// An ONNX classifier as layers that can be trained.
#pragma once

#include "io/models/backbone.hpp"

namespace specconv::io {

// The result gives the file's logits, or the means of its last feature map: that is checked on one
// image. Whatever the graph does to its input becomes the description's channel levels.
LooseModel import_onnx(const Path& path, ImageShape free_sizes);

}  // namespace specconv::io
