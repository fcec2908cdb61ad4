// Sums and extremes: over axes, and for a row's normalisation.
#pragma once

#include "base/choice.hpp"
#include "kernels/strided/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

template <int kCount>
struct Widened {
  using Type [[gnu::vector_size(kCount * sizeof(double))]] = double;
};

template <class T>
SPECCONV_INLINE void add_widened(double* totals, Vec<T> sums) {
  using Doubles = typename Widened<kLanes<T>>::Type;
  Doubles wide;
  __builtin_memcpy(&wide, totals, sizeof wide);
  wide += __builtin_convertvector(sums, Doubles);
  __builtin_memcpy(totals, &wide, sizeof wide);
}

template <class T, Reduction kKind, bool kIsDense>
class Reducer {
 public:
  static void run(Extent extent, Matrix<const T> from, Matrix<const T> centres,
                  Matrix<double> totals) {
    if (totals.column_stride == 0) {
      for (Index row = 0; row < extent.rows; ++row) {
        const T centre = kKind == Reduction::kSquares ? *centres.at(row) : 0;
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
  static constexpr Index kShortSum = 16;  // terms that are added before they join a total
  static constexpr T kNeutral = kKind == Reduction::kMax   ? -kInfinity<T>
                                : kKind == Reduction::kMin ? kInfinity<T>
                                                           : 0;

  SPECCONV_INLINE static Vec<T> term(Vec<T> x, Vec<T> centre) {
    return kKind == Reduction::kSquares ? (x - centre) * (x - centre) : x;
  }
  SPECCONV_INLINE static Vec<T> join(Vec<T> a, Vec<T> b) {
    return kKind == Reduction::kMax   ? maximum(a, b)
           : kKind == Reduction::kMin ? minimum(a, b)
                                      : a + b;
  }
  SPECCONV_INLINE static void join_to(double& total, double x) {
    if constexpr (kNeutral == 0) {
      total += x;
    } else {
      total = extreme_of(total, x, kKind == Reduction::kMax);
    }
  }

  template <int kBlock = kLanes<T> / 2>
  SPECCONV_INLINE static T join_lanes(Vec<T> vector) {
    if constexpr (kBlock > 0) {
      Vec<T> other = vector;
      exchange_blocks<T, kBlock>(vector, other);
      return join_lanes<kBlock / 2>(join(vector, other));
    } else {
      return vector[0];
    }
  }

  static void along_row(Index columns, Matrix<const T> from, T centre, double& total) {
    for (Index first = 0; first < columns; first += kShortSum * kWidth<T>) {
      Vec<T> sums = splat(kNeutral);
      for_lanes<T, kIsDense>({first, lesser(first + kShortSum * kWidth<T>, columns)},
                             [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
                               const Vec<T> x = lanes.get(from.at(0, i), from.column_stride);
                               sums = join(sums, lanes.keep(term(x, splat(centre)), kNeutral));
                             });
      join_to(total, join_lanes(sums));
    }
  }

  static void down_columns(Extent extent, Matrix<const T> from, Matrix<const T> centres,
                           Matrix<double> totals) {
    Index done = 0;
    if constexpr (kIsDense && kKind == Reduction::kSum) {
      using Several = Abreast<T, kMostAbreast>;
      for (; done + kMostAbreast * kWidth<T> <= extent.columns; done += kMostAbreast * kWidth<T>) {
        Several sums{};
        for (Index row = 0; row < extent.rows; ++row) {
          const T* const terms = from.at(row, 0) + done;
          sums = Several::of(
              [&](int v) SPECCONV_INLINE_LAMBDA { return sums[v] + load(terms + v * kWidth<T>); });
        }
        for (int v = 0; v < kMostAbreast; ++v)
          add_widened<T>(totals.data + done + v * kWidth<T>, sums[v]);
      }
    }
    for_lanes<T, kIsDense>({done, extent.columns}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      Vec<T> centre{}, sums = splat(kNeutral);
      if (kKind == Reduction::kSquares) centre = lanes.get(centres.at(0, i), centres.column_stride);
      for (Index row = 0; row < extent.rows; ++row) {
        sums = join(sums, term(lanes.get(from.at(row, i), from.column_stride), centre));
      }
      double* const first = totals.at(0, i);
      if (kIsDense && kNeutral == 0 && lanes.count == kWidth<T>) return add_widened<T>(first, sums);
      for (Index l = 0; l < lanes.count; ++l) join_to(first[l * totals.column_stride], sums[l]);
    });
  }
};

template <class T>
void reduce(Reduction reduction, Extent extent, Matrix<const T> from, const T* centres,
            Matrix<double> totals) {
  static_for<4>([&](auto number) {
    constexpr auto kKind = static_cast<Reduction>(number());
    if (reduction != kKind) return;
    const bool is_dense = !kIsScalar && from.column_stride == 1 && totals.column_stride <= 1;
    (is_dense ? Reducer<T, kKind, true>::run : Reducer<T, kKind, false>::run)(
        extent, from, {centres, totals.row_stride, totals.column_stride}, totals);
  });
}

// A pass goes over a few rows at once, since each row's sum ends in a long chain of shuffles.
template <class T, bool kIsDense>
void normalize(Extent extent, const MapOperands<T>& operands, T epsilon) {
  constexpr Index kRows = kWidth<T>;
  const Range columns{0, extent.columns};
  const auto get = [](auto lanes, Matrix<const T> matrix, Index row, Index column)
                       SPECCONV_INLINE_LAMBDA {
                         return lanes.get(matrix.at(row, column), matrix.column_stride);
                       };
  for (Index first = 0; first < extent.rows; first += kRows) {
    const Index rows = lesser(kRows, extent.rows - first);
    const auto mean_of_each_row = [&](const auto& term) SPECCONV_INLINE_LAMBDA {
      Vec<T> sums[kRows] = {};
      for (Index r = 0; r < rows; ++r) {
        Vec<T> sum{};
        for_lanes<T, kIsDense>(columns, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
          sum += lanes.keep(term(get(lanes, operands.a, first + r, i), r), 0);
        });
        sums[r] = sum;
      }
      return sum_each<T>(sums) / static_cast<T>(extent.columns);
    };
    const Vec<T> means = mean_of_each_row([](Vec<T> x, Index) { return x; });
    const Vec<T> variances =
        mean_of_each_row([&](Vec<T> x, Index r) { return (x - means[r]) * (x - means[r]); });
    const Vec<T> factors = 1 / square_root<T>(variances + epsilon);
    for (Index r = 0; r < rows; ++r) {
      const T mean = means[r], factor = factors[r];
      for_lanes<T, kIsDense>(columns, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
        const Vec<T> x = (get(lanes, operands.a, first + r, i) - mean) * factor;
        lanes.put(operands.out.at(first + r, i), operands.out.column_stride,
                  x * get(lanes, operands.b, first + r, i) + get(lanes, operands.c, first + r, i));
      });
    }
  }
}

template <class T>
void normalize_rows(Extent extent, const MapOperands<T>& operands, T epsilon) {
  const bool is_dense = !kIsScalar && operands.a.column_stride == 1 &&
                        operands.b.column_stride == 1 && operands.c.column_stride == 1 &&
                        operands.out.column_stride == 1;
  (is_dense ? normalize<T, true> : normalize<T, false>)(extent, operands, epsilon);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided
