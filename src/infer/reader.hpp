// Turns an sc_graph into nodes of the strided operators, for given inputs.
#pragma once

#include "infer/builder.hpp"

namespace specconv::infer {

// Checks what a graph says of itself: its counts and its opset.
sc_status read_description(const sc_graph* given, sc_graph& graph, sc_error* error);

// Fills and finishes the builder's graph. In training, that gets a further input for each output's
// gradient.
void read_graph(Builder& builder, const sc_graph& graph, const sc_tensor* inputs);

}  // namespace specconv::infer
