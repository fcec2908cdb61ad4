// Loops over tensors of one shape and different strides, down to the two axes that a kernel takes.
#pragma once

#include "ops/strided/operands.hpp"
#include "ops/strided/operators.hpp"

namespace specconv::ops::strided {

// Elements in memory, under a shape that is given apart.
struct Tensor {
  std::byte* data = nullptr;  // null for one that is absent
  Strides strides = {};
  bool is_narrow = false;

  Tensor moved(int axis, std::int64_t steps, sc_element_type type) const {
    return {data + steps * strides[axis] * (is_narrow ? 2 : element_bytes(type)), strides,
            is_narrow};
  }
};

template <class P>
Tensor tensor_of(const Frame<P>& frame, const Value& value) {
  return {frame.address(value), value.place.strides, value.is_narrow};
}

// An input that may be absent, as if it had the shape of the node's output.
template <class P>
Tensor broadcast_input(const Frame<P>& frame, const Node& node, int input) {
  if (!node.has_input(input)) return {};
  const Value& value = node.input(input);
  return {frame.address(value), broadcast_strides(value, node.output().shape), value.is_narrow};
}

inline bool wants_stop(const sc_context& context) {
  return context.should_stop != nullptr && context.should_stop(context.stop_argument) != 0;
}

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
    kernels::Extent extent;
    Index offsets[kMostTensors];
    const LoopNest& nest;

    template <class T>
    kernels::Matrix<T> matrix(int tensor, void* data) const {
      if (data == nullptr) return {};
      return {static_cast<T*>(data) + offsets[tensor], nest.row_stride(tensor),
              nest.column_stride(tensor)};
    }

    template <class T>
    Operand<T> operand(int tensor, const Tensor& given) const {
      kernels::Matrix<T> place = matrix<T>(tensor, given.data);
      if (given.is_narrow)
        place.data = advanced(reinterpret_cast<T*>(given.data), offsets[tensor], true);
      return {place, given.is_narrow};
    }
  };

  // The loops follow the first tensor through memory, and are merged where all tensors allow.
  LoopNest(const Shape& shape, std::span<const Strides> tensors);
  LoopNest(const Shape& shape, std::initializer_list<Strides> tensors)
      : LoopNest(shape, std::span(tensors)) {}

  // The same in every block.
  Index row_stride(int tensor) const { return loops_[1].strides[tensor]; }
  Index column_stride(int tensor) const { return loops_[0].strides[tensor]; }

  // Calls body(worker, block) until the shape is covered, or the context wants the run stopped.
  template <class Body>
  void run(const sc_context& context, int workers, const Body& body) const {
    const int shared = shared_loop(workers);
    if (shared < 0)
      return run_part(context, 0, {0, loops_[0].size}, [&](const Block& block) { body(0, block); });
    // No two workers share a cache line.
    const Index unit = shared == 0 ? kCacheLineBytes / Index{sizeof(float)} : 1;
    Team(context, workers).split(ceil_div(loops_[shared].size, unit), [&](int worker, Range share) {
      run_part(context, shared, {share.begin * unit, lesser(share.end * unit, loops_[shared].size)},
               [&](const Block& block) { body(worker, block); });
    });
  }

 private:
  struct Loop {
    Index size = 1;
    Index strides[kMostTensors] = {};
  };

  // Negative if the work is too little to share.
  int shared_loop(int workers) const;

  template <class Body>
  void run_part(const sc_context& context, int shared, Range share, const Body& body) const {
    const auto size_of = [&](int loop) {
      return loop == shared ? share.size() : loops_[loop].size;
    };
    Index blocks = is_empty_ ? 0 : 1;
    for (int loop = 2; loop < count_; ++loop) blocks *= size_of(loop);
    const kernels::Extent whole{size_of(1), size_of(0)};
    const kernels::Extent piece = whole.rows * whole.columns > StopCheck::kPieceElements
                                      ? block_of(whole, StopCheck::kPieceElements)
                                      : whole;
    StopCheck check(context);
    for (Index number = 0; number < blocks && !check.is_stopped(); ++number) {
      for_each_block(whole, piece, [&](Index row, Index column, kernels::Extent extent) {
        if (check.stops_before(extent.rows * extent.columns)) return;
        Block block{extent, {}, *this};
        const auto advance = [&](int loop, Index steps) {
          if (steps == 0) return;
          for (int t = 0; t < tensors_; ++t) block.offsets[t] += steps * loops_[loop].strides[t];
        };
        advance(shared, share.begin);
        advance(1, row);
        advance(0, column);
        Index rest = number;
        for (int loop = 2; loop < count_; rest /= size_of(loop++))
          advance(loop, rest % size_of(loop));
        body(block);
      });
    }
  }

  Loop loops_[kMaxRank];  // the fastest first
  int count_ = 0, tensors_;
  bool is_empty_ = false;
};

// Whether so many elements are worth waking other threads for.
inline bool is_worth_sharing(std::int64_t elements) { return elements >= 8192; }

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
template <class P>
void run_map(const Frame<P>& frame, const Formula& formula, const Shape& shape,
             const MapTensors& tensors);
template <class P>
void run_copy(const Frame<P>& frame, const Shape& shape, sc_element_type type, const Tensor& from,
              const Tensor& to);

template <class P>
void run_zero(const Frame<P>& frame, const Shape& shape, const Tensor& to) {
  typename P::Storage zero = 0;
  run_copy(frame, shape, kElementOf<P>, {reinterpret_cast<std::byte*>(&zero)}, to);
}

// A frame for work within one task of a parallel loop.
template <class P>
Frame<P> alone(Frame<P> frame) {
  frame.workers = 1;
  return frame;
}

}  // namespace specconv::ops::strided
