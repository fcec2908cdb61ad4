// Sums and extremes: over axes, and for a row's normalisation.
#pragma once

#include "kernels/strided/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

template <Reduction kKind, bool kIsDense>
class Reducer {
 public:
  static void run(Extent extent, Matrix<const float> from, Matrix<const float> centres,
                  Matrix<double> totals) {
    if (totals.column_stride == 0) {
      for (Index row = 0; row < extent.rows; ++row) {
        const float centre = kKind == Reduction::kSquares ? *centres.at(row) : 0;
        along_row(extent.columns, from.from(row, 0), centre, *totals.at(row));
      }
      return;
    }
    const Index run = totals.row_stride == 0 ? kShortSum : 1;
    for (Index row = 0; row < extent.rows; row += run) {
      down_columns({lesser(run, extent.rows - row), extent.columns}, from.from(row, 0),
                   centres.from(row, 0), totals.from(row, 0));
    }
  }

 private:
  static constexpr Index kShortSum = 16;  // terms that are added in float32
  static constexpr float kNeutral = kKind == Reduction::kMax   ? -kInfinity
                                    : kKind == Reduction::kMin ? kInfinity
                                                               : 0;

  SPECCONV_INLINE static Floats term(Floats x, Floats centre) {
    return kKind == Reduction::kSquares ? (x - centre) * (x - centre) : x;
  }
  SPECCONV_INLINE static Floats join(Floats a, Floats b) {
    return kKind == Reduction::kMax   ? maximum(a, b)
           : kKind == Reduction::kMin ? minimum(a, b)
                                      : a + b;
  }
  SPECCONV_INLINE static void join_to(double& total, double x) {
    if constexpr (kNeutral == 0) {
      total += x;
    } else if (__builtin_isnan(x) || (kKind == Reduction::kMax ? x > total : x < total)) {
      total = x;
    }
  }

  static void along_row(Index columns, Matrix<const float> from, float centre, double& total) {
    for (Index first = 0; first < columns; first += kShortSum * kWidth) {
      Floats sums = splat(kNeutral);
      for_lanes<kIsDense>({first, lesser(first + kShortSum * kWidth, columns)},
                          [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
                            const Floats x = lanes.get(from.at(0, i), from.column_stride);
                            sums = join(sums, lanes.keep(term(x, splat(centre)), kNeutral));
                          });
      if constexpr (kNeutral == 0) {
        total += sum_lanes<float>(sums);
      } else {
        for (Index i = 0; i < kWidth; ++i) join_to(total, sums[i]);
      }
    }
  }

  static void down_columns(Extent extent, Matrix<const float> from, Matrix<const float> centres,
                           Matrix<double> totals) {
    Index done = 0;
    if constexpr (kIsDense && kKind == Reduction::kSum) {
      using Several = Abreast<float, kMostAbreast>;
      for (; done + kMostAbreast * kWidth <= extent.columns; done += kMostAbreast * kWidth) {
        Several sums{};
        for (Index row = 0; row < extent.rows; ++row) {
          const float* const terms = from.at(row, 0) + done;
          sums = Several::of(
              [&](int v) SPECCONV_INLINE_LAMBDA { return sums[v] + load(terms + v * kWidth); });
        }
        for (int v = 0; v < kMostAbreast; ++v)
          add_widened(totals.data + done + v * kWidth, sums[v]);
      }
    }
    for_lanes<kIsDense>({done, extent.columns}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      Floats centre{}, sums = splat(kNeutral);
      if (kKind == Reduction::kSquares) centre = lanes.get(centres.at(0, i), centres.column_stride);
      for (Index row = 0; row < extent.rows; ++row) {
        sums = join(sums, term(lanes.get(from.at(row, i), from.column_stride), centre));
      }
      double* const first = totals.at(0, i);
      if (kIsDense && kNeutral == 0 && lanes.count == kWidth) return add_widened(first, sums);
      for (Index l = 0; l < lanes.count; ++l) join_to(first[l * totals.column_stride], sums[l]);
    });
  }

  SPECCONV_INLINE static void add_widened(double* totals, Floats sums) {
    using Doubles [[gnu::vector_size(2 * sizeof(Floats))]] = double;
    Doubles wide;
    __builtin_memcpy(&wide, totals, sizeof wide);
    wide += __builtin_convertvector(sums, Doubles);
    __builtin_memcpy(totals, &wide, sizeof wide);
  }
};

inline void reduce(Reduction reduction, Extent extent, Matrix<const float> from,
                   const float* centres, Matrix<double> totals) {
  static_for<4>([&](auto number) {
    constexpr auto kKind = static_cast<Reduction>(number());
    if (reduction != kKind) return;
    const bool is_dense = from.column_stride == 1 && totals.column_stride <= 1;
    (is_dense ? Reducer<kKind, true>::run : Reducer<kKind, false>::run)(
        extent, from, {centres, totals.row_stride, totals.column_stride}, totals);
  });
}

// A pass goes over a few rows at once, since each row's sum ends in a long chain of shuffles.
template <bool kIsDense>
void normalize(Extent extent, const MapOperands& operands, float epsilon) {
  constexpr Index kRows = kWidth;
  const Range columns{0, extent.columns};
  const auto get = [](auto lanes, Matrix<const float> matrix, Index row, Index column)
                       SPECCONV_INLINE_LAMBDA {
                         return lanes.get(matrix.at(row, column), matrix.column_stride);
                       };
  for (Index first = 0; first < extent.rows; first += kRows) {
    const Index rows = lesser(kRows, extent.rows - first);
    const auto mean_of_each_row = [&](const auto& term) SPECCONV_INLINE_LAMBDA {
      Floats sums[kRows] = {};
      for (Index r = 0; r < rows; ++r) {
        Floats sum{};
        for_lanes<kIsDense>(columns, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
          sum += lanes.keep(term(get(lanes, operands.a, first + r, i), r), 0);
        });
        sums[r] = sum;
      }
      return sum_each<float>(sums) / static_cast<float>(extent.columns);
    };
    const Floats means = mean_of_each_row([](Floats x, Index) { return x; });
    const Floats variances =
        mean_of_each_row([&](Floats x, Index r) { return (x - means[r]) * (x - means[r]); });
    const Floats factors = 1 / square_root<float>(variances + epsilon);
    for (Index r = 0; r < rows; ++r) {
      const float mean = means[r], factor = factors[r];
      for_lanes<kIsDense>(columns, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
        const Floats x = (get(lanes, operands.a, first + r, i) - mean) * factor;
        lanes.put(operands.out.at(first + r, i), operands.out.column_stride,
                  x * get(lanes, operands.b, first + r, i) + get(lanes, operands.c, first + r, i));
      });
    }
  }
}

inline void normalize_rows(Extent extent, const MapOperands& operands, float epsilon) {
  const bool is_dense = operands.a.column_stride == 1 && operands.b.column_stride == 1 &&
                        operands.c.column_stride == 1 && operands.out.column_stride == 1;
  (is_dense ? normalize<true> : normalize<false>)(extent, operands, epsilon);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided
