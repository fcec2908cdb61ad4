// Separates a graph from its weights, so that they can be trained, stored or kept secret.
#pragma once

#include "io/models/graph_draft.hpp"

namespace specconv::io {

enum class WeightsFor {
  kKeeping,  // all that may have been learnt
  // Only what should train. Each reader gets a copy, since exporters merge tensors that happen to
  // be equal.
  kTraining
};

struct SplitGraph {
  host::OwnedGraph graph;  // the weights are its last inputs
  // Float32, in the order of those inputs. Their names and data live as long as the graph.
  std::vector<sc_tensor> weights;
};

// The weights are what convolutions, matrix products, recurrent layers, normalisations and PRelu
// read, and any other constant of more than one element. What the graph computes from constants
// alone is computed here. Constants that decide a shape stay, and so do those that scale the pixels
// at the graph's start. May throw host::ModelError.
SplitGraph weights_as_inputs(host::OwnedGraph graph, WeightsFor purpose);

}  // namespace specconv::io
