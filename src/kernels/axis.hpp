// Contract of the kernels that work along one axis of a tensor. Each kind of job has a source file
// of its own, so a program links only those that its primitives name. None branches on an element's
// value, or uses one as an index.
#pragma once

#include "kernels/strided.hpp"

namespace specconv::kernels {

// A line is the elements along the axis, `step` apart. One starts at each element of the matrix.
struct Lines {
  AnyMatrix starts = {};
  Index step = 0;
};

// Work that takes each line through a few passes while it is in the cache. All operands hold
// float32, or all float64. `out` may be exactly `a`.
struct LineJob {
  enum class Kind {
    kSoftmax,
    kLogSoftmax,
    kNormalize,  // out = (a, brought to mean 0 and variance 1) * b + c
    kReduce      // to one element of `out`. Squares are of the distance from b
  };

  Kind kind;
  Reduction reduction = Reduction::kSum;
  double epsilon = 0, factor = 1;  // on the variance, and on a reduction's result
  Extent extent = {};
  Index length = 0;
  Lines a = {}, b = {}, c = {}, out = {};
};

// The gradients of a kNormalize whose b and c are the same for all lines. Here `lines.c` is the
// gradient of the result, and `lines.out` becomes that of a; it may be exactly `lines.c`. Those of
// b and c are added to totals, which have a number for each place in a line and a vector to spare.
struct NormalizationGradientJob {
  LineJob lines;
  double *b_totals, *c_totals;
};

// Along each line, to[i] = sum over t of weights[i * taps + t] * from[indices[i * taps + t]]. A tap
// whose weight is 0 is left out, or its Inf would give NaN. Both have one type, except that
// bfloat16 may become float32.
struct ResampleJob {
  Extent extent;
  Index positions, taps;
  const std::int32_t* indices;
  const double* weights;  // null to copy elements of any type, with a single tap
  Lines from, to;
};

// The maximum or the mean of windows, with vectors along the rows of an image. The taps in other
// rows are joined first, and then those along the row, so their costs add and do not multiply.
// Places in a row count from the start of its first window, which may lie in the padding.
struct PoolRowsJob {
  // A column is a place, with `channels` elements side by side. `from` starts at `inside`.
  AnyMatrix from, to;
  Extent extent;  // of `to`
  Index channels;
  Index row_taps[2], row_tap_strides[2];
  Index taps, stride, dilation;  // along a row
  Range inside;                  // the places that the windows span and the image has
  Range counted;                 // those that count towards a mean
  bool takes_maximum;
  double factor;  // on a mean, for the taps in other rows

  // Each buffer holds the span of one row's windows at least, in the type that computes.
  static constexpr int kBuffers = 3;
  void* buffers;
  Index buffer_elements;
};

#define SPECCONV_DECLARE_JOBS(isa, constant)             \
  namespace isa {                                        \
  void perform_job(const LineJob& job);                  \
  void perform_job(const NormalizationGradientJob& job); \
  void perform_job(const ResampleJob& job);              \
  void perform_job(const PoolRowsJob& job);              \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_JOBS)
#undef SPECCONV_DECLARE_JOBS

// For a set that is_built().
template <class Job>
void perform_on(sc_isa isa, const Job& job) {
#define SPECCONV_PERFORM(name, constant) \
  if (isa == (constant)) return name::perform_job(job);
  SPECCONV_FOR_EACH_ISA(SPECCONV_PERFORM)
#undef SPECCONV_PERFORM
}

}  // namespace specconv::kernels
