// How a graph's convolutions are planned and run: by all of conv.h, or by the few solvers that
// parts.h names.
#pragma once

#include "conv/problem.hpp"
#include "graph/operator.hpp"

namespace specconv::graph {

struct ConvJob {
  sc_conv_problem problem;
  conv::TensorTypes types;
  sc_conv_options options;
  const Value& weights;
  const char* name;  // of its node, or null
  bool is_gradient;
  std::int64_t runs = 1;  // for each run of the graph, on one worker
  bool needs_refit = false;
  conv::Cached cached = {};
};

struct Convolver {
  std::size_t plan_bytes;  // for each pass of a job, of which a gradient may have two
  // Sets the capped and prepared bytes of `needs`. The first are its workspace.
  sc_status (*plan)(const ConvJob& job, const Target& target, void* plan, Needs& needs,
                    sc_error* error);
  // Null if it prepares nothing. `prepared` is what the plan asked for, or null.
  void (*prepare)(const void* plan, const void* weights, void* prepared, const sc_context& context);
  void (*run)(const void* plan, sc_conv_tensors& tensors, const sc_context& context);
  Method (*method)(const void* plan, sc_passes passes);
  // Null if it runs in no group. The job needed a refit, and `piece` has the sizes and the padding.
  void (*run_piece)(const void* plan, const sc_conv_problem& piece, sc_conv_tensors& tensors,
                    const sc_context& context) = nullptr;
};

extern const Convolver kWholeConvolver;

}  // namespace specconv::graph
