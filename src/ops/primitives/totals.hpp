// The running results of a reduction, in float64 and in the order of its output. Each worker has
// its own, so that the input can be shared out as it was written.
#pragma once

#include "base/choice.hpp"
#include "ops/primitives/loops.hpp"

namespace specconv::ops {

class Totals {
 public:
  // With room for the zeros that a last, ragged vector adds.
  static std::int64_t bytes_for(const Value& output, int workers) {
    return workers * whole_lines((output.shape.elements() + kernels::kMaxLanes) *
                                 std::int64_t{sizeof(double)});
  }

  // The output, without the gaps that a piece of it may have.
  static Value laid_out(const Value& output) {
    return {output.shape, output.type, {dense_strides(output.shape, fastest_axis(output))}};
  }

  Totals() = default;
  Totals(const Value& output, Reduction reduction, int workers, std::byte* memory)
      : reduction_(reduction),
        workers_(workers),
        count_(static_cast<Index>(output.shape.elements())),
        stride_(static_cast<Index>(bytes_for(output, 1))),
        memory_(memory) {}

  void clear(const sc_context& context) const {
    const double neutral = reduction_ == Reduction::kMax   ? -__builtin_inf()
                           : reduction_ == Reduction::kMin ? __builtin_inf()
                                                           : 0;
    for_each_index(context, of(workers_) - of(0), [&](Index i) { of(0)[i] = neutral; });
  }

  double* of(int worker) const { return reinterpret_cast<double*>(memory_ + worker * stride_); }
  std::byte* end() const { return memory_ + workers_ * stride_; }

  // An output with gaps goes by way of `spare`, which has room for one worker's totals.
  void write(const Frame& frame, const Value& output, double factor, std::byte* spare) const {
    const Value dense = laid_out(output);
    if (have_same_strides(dense, output))
      return write(frame.context, tensor_of(frame, output), factor);
    const Tensor stage{spare, dense.place.strides, output.type};
    write(frame.context, stage, factor);
    run_copy(frame, output.shape, stage, tensor_of(frame, output));
  }

 private:
  void write(const sc_context& context, const Tensor& output, double factor) const {
    const auto write_as = [&](auto* results) {
      for_each_index(context, count_, [&](Index i) {
        double total = of(0)[i];
        for (int worker = 1; worker < workers_; ++worker) total = join(total, of(worker)[i]);
        results[i] = static_cast<std::remove_pointer_t<decltype(results)>>(total * factor);
      });
    };
    if (output.type == SC_ELEMENT_FLOAT32) return write_as(reinterpret_cast<float*>(output.data));
    write_as(reinterpret_cast<double*>(output.data));
  }

  template <class Body>
  static void for_each_index(const sc_context& context, Index count, const Body& body) {
    StopCheck check(context);
    for (Index number = 0; number * StopCheck::kPieceElements < count; ++number) {
      const Range piece = part_at(number, StopCheck::kPieceElements, count);
      if (check.stops_before(piece.size())) return;
      for (Index i = piece.begin; i < piece.end; ++i) body(i);
    }
  }

  double join(double a, double b) const {
    const bool takes_greater = reduction_ == Reduction::kMax;
    return takes_greater || reduction_ == Reduction::kMin ? extreme_of(a, b, takes_greater) : a + b;
  }

  Reduction reduction_ = Reduction::kSum;
  int workers_ = 0;
  Index count_ = 0, stride_ = 0;
  std::byte* memory_ = nullptr;
};

}  // namespace specconv::ops
