// The backward pass, as further nodes of the same graph. It is then fused, laid out and given
// memory together with the forward one, so what it reads of that is saved by merely living on in
// the arena.
#pragma once

#include "infer/tensors.hpp"

namespace specconv::infer {

// The graph's inputs are its own, then the gradient of each output. Its outputs become its own,
// then the gradient of each input that wants one. That is an empty vector if no output depends on
// the input.
void add_backward_pass(Builder& builder, const std::uint8_t* wants_gradient);

// After the layout: weights' gradients are large, so they skip their copy where they can.
void write_gradients_in_place(Graph& graph);

}  // namespace specconv::infer
