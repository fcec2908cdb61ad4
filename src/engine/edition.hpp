// What a plan is made from: the whole core, or only the parts that a small device names. Whatever
// one edition alone needs is reached through this, so the linker can drop the rest.
#pragma once

#include <specconv/parts.h>

#include "conv/toolkit.hpp"
#include "graph/plan.hpp"
#include "ops/onnx/lowering.hpp"

namespace specconv::kernels {
struct Chosen;
}
namespace specconv::net {
struct LayerKind;
}

struct sc_part {
  const specconv::net::LayerKind* kinds = nullptr;
  std::size_t kind_count = 0;
  const specconv::onnx::Family* family = nullptr;
  std::span<const specconv::conv::Solver* const> solvers = {};
  void (*choose_kernels)(sc_isa isa, specconv::kernels::Chosen& chosen) = nullptr;
  decltype(specconv::conv::Toolkit::run_guarded) run_guarded = nullptr;
  void (*fuse_integers)(specconv::ops::Builder& builder) = nullptr;
};

namespace specconv::engine {

// Ends with null.
using Parts = const sc_part* const*;

struct Edition {
  Parts parts;
  onnx::Vocabulary vocabulary;
  // Gives the target its kernels and solvers, and lowers its precision to what those can do.
  sc_status (*equip)(Parts parts, graph::Heap& heap, graph::Target& target, sc_error* error);
  // All passes over a finished graph, the layout included. See add_backward_pass() for the flag.
  void (*optimize)(ops::Builder& builder, bool writes_zeros);
  // The most of a plan's memory that `equip` takes, and that one convolution does.
  std::size_t equipment_bytes, convolution_bytes;
  // Comes before `optimize`. Null if the vocabulary has no quantised operator.
  void (*fuse_integers)(ops::Builder& builder) = nullptr;
};

Edition whole_edition(Parts layers = nullptr);
// `parts` may be null.
Edition edition_of(Parts parts);

// Optimises and plans the builder's graph, which is the plan's and has all of its outputs.
sc_status finish_plan(const Edition& edition, ops::Builder& builder, graph::Heap& heap,
                      graph::Plan& plan, bool writes_zeros, sc_error* error);

}  // namespace specconv::engine
