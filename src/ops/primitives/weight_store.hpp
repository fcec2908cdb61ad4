// What the plans of one graph for different input sizes share: each layer's prepared weights, and
// the schedules that were found for it. A size near an earlier one takes over that one's schedule,
// and needs no search.
#pragma once

#include "conv/plan.hpp"
#include "graph/heap.hpp"
#include "ops/primitives/convolver.hpp"

namespace specconv::graph {

struct PreparedWeights {
  std::byte* memory;
  std::int64_t bytes;
  bool is_ready;
};

class WeightStore {
 public:
  WeightStore(Heap heap, std::size_t cap_bytes)
      : heap_(heap),
        cap_bytes_(static_cast<std::int64_t>(lesser<std::uint64_t>(cap_bytes, INT64_MAX))) {}

  // Weights that die with a plan are prepared in that plan's memory, and never shared.
  void start_plan(Heap& plans_heap) {
    plans_heap_ = &plans_heap, plans_bytes_ = 0, has_unprepared_ = false;
  }

  // Plans a convolution. If its weights are `constant`, rather than null, it also finds their
  // prepared form or room for it, unless the cap leaves none. A job that comes again gets the same
  // schedule, whatever was planned in between.
  sc_status plan(const ConvJob& job, const void* constant, sc_conv_plan& plan,
                 PreparedWeights*& prepared, sc_error* error);

  // For a layer with no schedule to choose. Finds the prepared form that has this number, or room
  // for it, or null if the cap leaves none.
  sc_status find_form(const Value& weights, const void* constant, std::uint64_t number,
                      std::int64_t bytes, PreparedWeights*& prepared, sc_error* error);

  // Whether the latest plan has weights that are yet to be prepared.
  bool has_unprepared() const { return has_unprepared_; }
  std::int64_t shared_bytes() const { return bytes_; }

 private:
  struct Choice;
  struct Form;
  struct Layer;

  // Null if there is no room for it.
  Layer* layer_of(const void* key);
  // Sets the choice's sweep and weights, and uses `plan` as scratch.
  sc_status choose(const ConvJob& job, const Layer& layer, Choice& choice, sc_conv_plan& plan,
                   sc_error* error);
  bool has_room_for(std::int64_t bytes) const {
    return bytes <= cap_bytes_ - bytes_ - plans_bytes_;
  }
  PreparedWeights* make_room_for(std::int64_t bytes, bool is_shared);

  Heap heap_;
  Heap* plans_heap_ = nullptr;
  Layer *layers_ = nullptr, *latest_ = nullptr;
  bool has_unprepared_ = false;
  std::int64_t cap_bytes_;
  std::int64_t bytes_ = 0, plans_bytes_ = 0;
};

}  // namespace specconv::graph
