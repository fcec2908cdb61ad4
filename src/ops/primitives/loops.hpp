// Loops over tensors of one shape and different strides, down to the two axes that a kernel takes.
#pragma once

#include "ops/primitives/blocks.hpp"
#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

// Code that only fills vectors better is left out of a small device's flash.
inline constexpr bool kHasVectors = !is_built(SC_ISA_SCALAR);

// Elements in memory. Their shape is passed separately.
struct Tensor {
  std::byte* data = nullptr;  // null for one that is absent
  Strides strides = {};
  sc_element_type type = 0;

  Tensor moved(int axis, std::int64_t steps) const {
    return {data + steps * strides[axis] * element_bytes(type), strides, type};
  }
};

inline Tensor tensor_of(const Frame& frame, const Value& value) {
  return {frame.address(value), value.place.strides, value.type};
}

// An input that may be absent, as if it had the shape of the node's output.
Tensor broadcast_input(const Frame& frame, const Node& node, int input);

// Counts one worker's work, and asks between pieces of it whether the caller wants the run stopped.
class StopCheck {
 public:
  // A piece takes a millisecond to copy, and a fraction of a second at the very slowest.
  static constexpr Index kPieceElements = Index{1} << 22;

  explicit StopCheck(const sc_context& context) : context_(context) {}

  // Call it before each kernel, which costs as much as some elements even if it has none.
  bool stops_before(std::int64_t elements) {
    constexpr std::int64_t kCallElements = 64;
    unasked_ += elements + kCallElements;
    if (unasked_ < kPieceElements || is_stopped_) return is_stopped_;
    unasked_ = 0;
    return is_stopped_ = wants_stop(context_);
  }

  bool is_stopped() const { return is_stopped_; }

 private:
  const sc_context& context_;
  std::int64_t unasked_ = 0;
  bool is_stopped_ = false;
};

class LoopNest {
 public:
  static constexpr int kMostTensors = 1 + Program::kMostInputs + Program::kMostOutputs;

  // Where the rows and columns of one kernel call lie in each tensor.
  struct Block {
    Extent extent;
    Index offsets[kMostTensors];
    const LoopNest& nest;

    AnyMatrix matrix(int number, void* data, sc_element_type type) const {
      if (data == nullptr) return {};
      return {static_cast<std::byte*>(data) + offsets[number] * element_bytes(type), type,
              nest.row_stride(number), nest.column_stride(number)};
    }
    AnyMatrix matrix(int number, const Tensor& tensor) const {
      return matrix(number, tensor.data, tensor.type);
    }
  };

  // The loops follow the first tensor through memory, and are merged where all tensors allow. Each
  // element of the shape may stand for the work of several, as the start of a line does.
  LoopNest(const Shape& shape, std::span<const Strides> tensors, Index weight = 1);
  LoopNest(const Shape& shape, std::initializer_list<Strides> tensors, Index weight = 1)
      : LoopNest(shape, std::span(tensors), weight) {}

  // A block may be smaller.
  Extent extent() const { return {loops_[1].size, loops_[0].size}; }
  // The same in every block.
  Index row_stride(int tensor) const { return loops_[1].strides[tensor]; }
  Index column_stride(int tensor) const { return loops_[0].strides[tensor]; }

  // Calls body(worker, block) until the shape is covered, or the context wants the run stopped.
  template <class Body>
  void run(const sc_context& context, int workers, const Body& body) const {
    run(context, workers, &body, [](const void* state, int worker, const Block& block) {
      (*static_cast<const Body*>(state))(worker, block);
    });
  }

 private:
  struct Loop {
    Index size = 1;
    Index strides[kMostTensors] = {};
  };

  void lengthen_rows();
  // Workers take this many steps of a loop at a time, so that no two share a cache line.
  Index unit_of(int loop) const;
  int shared_loop(int workers) const;

  using Visit = void (*)(const void* state, int worker, const Block& block);
  void run(const sc_context& context, int workers, const void* state, Visit visit) const;
  template <class Body>
  void run_part(const sc_context& context, int shared, Range share, const Body& body) const;

  Loop loops_[kMaxRank];  // the fastest first
  int count_ = 0, tensors_;
  Index weight_;
  bool is_empty_ = false;
};

// Few elements are not worth waking other threads for.
inline int workers_for(std::int64_t elements, int threads) {
  constexpr std::int64_t kLeastElements = 8192, kElementsInBarrier = 2048;
  return elements >= kLeastElements ? workers_worth(elements, kElementsInBarrier, threads) : 1;
}
inline Team team_for(std::int64_t elements, const Frame& frame) {
  return Team(frame.context, workers_for(elements, frame.workers));
}

// An output follows the node's largest input or, of equals, the one that its readers would like.
int axis_to_follow(const Node& node, const Value& output);
// Passes an output's wish on to inputs that broadcast against it.
void request_alike(const Node& node, const Value& output);
// Gives the output the input's memory if nothing else reads that, which halves the lines that the
// caches hold.
void try_overwriting(const Value* input, Value& output, int fastest_axis);

struct MapTensors {
  Tensor out, a, b = {}, c = {};
};
void run_map(const Frame& frame, const Formula& formula, const Shape& shape,
             const MapTensors& tensors);
void run_copy(const Frame& frame, const Shape& shape, const Tensor& from, const Tensor& to);
void run_zero(const Frame& frame, const Shape& shape, const Tensor& to);

// A frame for work within one task of a parallel loop.
inline Frame alone(Frame frame) {
  frame.workers = 1;
  return frame;
}

}  // namespace specconv::ops
