// What the solvers that work in place share when they cut a product into parts.
#pragma once

#include <limits>

#include "conv/solver.hpp"

namespace specconv::conv::in_place {

// A longer sum is made in chunks, which keeps its rounding error from growing.
inline constexpr Index kMostChunkTerms = 1024;

// A term's offsets have 32 bits, and reach a little past their tensor when they prefetch.
inline constexpr double kMostElements = 1 << 29;

inline bool has_short_offsets(const TensorLayout& layout) {
  double span = 0;
  for (int a = 0; a < kTensorAxes; ++a) {
    span += real(layout.size[a] - 1) * real(greater(layout.stride[a], -layout.stride[a]));
  }
  return span < kMostElements;
}

// The largest part, when `count` is cut evenly into parts of up to `most`.
inline Index even_part(Index count, Index most) {
  return ceil_div(count, ceil_div(count, greater<Index>(most, 1)));
}

// The vectors of a panel that take the fewest cycles, at two loads and two multiply-adds in each.
template <class T>
Index best_panel(const kernels::PlacedKernel<T>& kernel, kernels::Spread spread, Index columns,
                 Index lanes) {
  const Index vectors = ceil_div(columns, lanes);
  const Index widest = lesser<Index>(kernel.panel_vectors, vectors);
  if (spread != kernels::Spread::kScalar) return widest;  // limited by memory: use whole lines
  double least = std::numeric_limits<double>::infinity();
  Index best = 1;
  for (Index width = widest; width > 0; --width) {
    const double rows = kernel.block_rows[width];
    const auto cycles = [&](Index part) {
      const double sums = rows * real(part);
      const double loads = real(part) + rows;
      return part == 0 ? 0 : (greater(greater(sums, loads), 8.0) + loads / 4) / rows;
    };
    const double total = real(vectors / width) * cycles(width) + cycles(vectors % width);
    if (total < least) least = total, best = width;
  }
  return best;
}

// The part of all the work that the busiest worker does, or waits for.
inline double share_of_busiest(Index tasks, int workers) {
  const double own = real(ceil_div<Index>(tasks, workers));
  return own / real(tasks) * (workers > 1 ? straggler_factor(own) : 1);
}

// The busiest worker moves these lines of tensors that have `bytes` in all. The multiply-adds that
// have been counted hide some of the wait.
inline void add_tensor_lines(double lines, double bytes, const SweepPlan& plan,
                             WorkCounts& counts) {
  constexpr double kMultiplyAddsThatHideALine = 32;
  const sc_machine& machine = plan.request.machine;
  lines *= missing(2 * bytes / plan.schedule.workers, machine.l2_bytes);
  counts.add(kPlacedTensorLine, lines);
  counts.add(kPlacedTensorLinePastL3, lines * missing(2 * bytes, machine.l3_bytes));
  const double hidden = counts.of[kPlacedMultiplyAdd] / kMultiplyAddsThatHideALine;
  counts.add(kExposedTensorLine, greater(lines - hidden, 0.0));
}

}  // namespace specconv::conv::in_place
