// ONNX Runtime's own kernels for a part, for the calls that specconv cannot serve. Those get the
// result, or the error, that they would have got without the provider.
#pragma once

#include "session_graph.hpp"

namespace specconv::provider {

class Fallback {
 public:
  // `inputs` are the names of a call's, in order. They replace any constants of the same names.
  Fallback(const sc_graph& graph, const Names& inputs, int threads);

  void run(Ort::KernelContext call);

 private:
  Ort::Session session_{nullptr};
  std::vector<const char*> input_names_, output_names_;
  std::vector<std::size_t> input_places_;  // among a call's inputs
};

}  // namespace specconv::provider
