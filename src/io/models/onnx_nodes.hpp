// Reads an ONNX file's nodes and weights as one flat graph, with its functions and branches
// inlined.
#pragma once

#include "io/models/onnx_allowance.hpp"
#include "io/models/onnx_tensors.hpp"

namespace specconv::io {

// Sets the opset too. The main graph's tensors keep their names, as others do where that is unique.
void read_onnx_nodes(std::string_view file, TensorReader& tensors, onnx::Allowance& allowance,
                     host::OwnedGraph& graph);

}  // namespace specconv::io
