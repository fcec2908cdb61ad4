// Prepared weights, which the plans of one graph for different input sizes share.
#pragma once

#include "conv/plan.hpp"
#include "graph/heap.hpp"

namespace specconv::graph {

struct PreparedWeights {
  const void* weights;
  conv::AnySweepPlan sweep;  // that they were first made for
  std::byte* memory;
  std::int64_t bytes;
  bool is_ready;
  PreparedWeights* next;
};

class WeightStore {
 public:
  WeightStore(Heap heap, std::size_t cap_bytes)
      : heap_(heap),
        cap_bytes_(static_cast<std::int64_t>(lesser<std::uint64_t>(cap_bytes, INT64_MAX))) {}

  // Weights that die with a plan are prepared in that plan's memory, and never shared.
  void start_plan(Heap& plans_heap) { plans_heap_ = &plans_heap, plans_bytes_ = 0; }

  // Plans a convolution, and finds its prepared weights or room for them. They are null if the cap
  // leaves none.
  sc_status plan(const sc_conv_problem& problem, const conv::TensorTypes& types,
                 sc_conv_options options, const void* weights, bool outlive_plan,
                 sc_conv_plan& plan, PreparedWeights*& prepared, sc_error* error);

  std::int64_t shared_bytes() const { return bytes_; }

 private:
  PreparedWeights* add(const sc_conv_plan& plan, const void* weights, bool outlive_plan);

  Heap heap_;
  Heap* plans_heap_ = nullptr;
  PreparedWeights* latest_ = nullptr;
  std::int64_t cap_bytes_;
  std::int64_t bytes_ = 0, plans_bytes_ = 0;
  std::int64_t repeated_bytes_ = 0;  // of weights that were already held in another form
};

}  // namespace specconv::graph
