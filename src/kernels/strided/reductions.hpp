// Sums and extremes over axes.
#pragma once

#include "base/choice.hpp"
#include "kernels/strided/copy.hpp"
#include "kernels/strided/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

inline constexpr Index kShortSum = 16;  // terms that are added before they join a total

template <Reduction kKind, class T>
inline constexpr T kNeutral = kKind == Reduction::kMax   ? -kInfinity<T>
                              : kKind == Reduction::kMin ? kInfinity<T>
                                                         : 0;

// Calls body(the reduction, as a type).
template <class Body>
SPECCONV_INLINE void with_reduction(Reduction reduction, const Body& body) {
  static_for<4>([&](auto number) SPECCONV_INLINE_LAMBDA {
    constexpr auto kKind = static_cast<Reduction>(number());
    if (reduction == kKind) body(std::integral_constant<Reduction, kKind>{});
  });
}

template <Reduction kKind, class V>
SPECCONV_INLINE V term_for(V x, V centre) {
  return kKind == Reduction::kSquares ? (x - centre) * (x - centre) : x;
}

template <Reduction kKind, class V>
SPECCONV_INLINE V joined(V term, V total) {
  return kKind == Reduction::kMax   ? maximum(term, total)
         : kKind == Reduction::kMin ? minimum(term, total)
                                    : term + total;
}

SPECCONV_INLINE double joined(Reduction reduction, double total, double term) {
  const bool takes_greater = reduction == Reduction::kMax;
  return takes_greater || reduction == Reduction::kMin ? extreme_of(total, term, takes_greater)
                                                       : total + term;
}

// Lane i of the result joins the lanes of rows[i]. Overwrites the rows.
template <Reduction kKind, class T, int kBlock = kLanes<T> / 2>
SPECCONV_INLINE Vec<T> join_each(Vec<T> (&rows)[kLanes<T>]) {
  if constexpr (kBlock > 0) {
    SPECCONV_UNROLL
    for (int i = 0; i < kBlock; ++i) {
      exchange_blocks<T, kBlock>(rows[i], rows[i + kBlock]);
      rows[i] = joined<kKind>(rows[i], rows[i + kBlock]);
    }
    return join_each<kKind, T, kBlock / 2>(rows);
  } else {
    return rows[0];
  }
}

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
  static constexpr T kNothing = kNeutral<kKind, T>;

  SPECCONV_INLINE static void join_to(double& total, double x) { total = joined(kKind, total, x); }

  // An extreme is one of its terms, so T holds it exactly.
  SPECCONV_INLINE static void join_vector_to(double* totals, Vec<T> x) {
    if constexpr (kNothing == 0) return add_widened<T>(totals, x);
    using Doubles = typename Widened<kLanes<T>>::Type;
    Doubles wide;
    __builtin_memcpy(&wide, totals, sizeof wide);
    wide =
        __builtin_convertvector(joined<kKind>(x, __builtin_convertvector(wide, Vec<T>)), Doubles);
    __builtin_memcpy(totals, &wide, sizeof wide);
  }

  template <int kBlock = kLanes<T> / 2>
  SPECCONV_INLINE static T join_lanes(Vec<T> vector) {
    if constexpr (kBlock > 0) {
      Vec<T> other = vector;
      exchange_blocks<T, kBlock>(vector, other);
      return join_lanes<kBlock / 2>(joined<kKind>(vector, other));
    } else {
      return vector[0];
    }
  }

  static void along_row(Index columns, Matrix<const T> from, T centre, double& total) {
    for (Index first = 0; first < columns; first += kShortSum * kWidth<T>) {
      Vec<T> sums = splat(kNothing);
      for_lanes<T, kIsDense>({first, lesser(first + kShortSum * kWidth<T>, columns)},
                             [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
                               const Vec<T> x = lanes.get(from.at(0, i), from.column_stride);
                               sums = joined<kKind>(
                                   lanes.keep(term_for<kKind>(x, splat(centre)), kNothing), sums);
                             });
      join_to(total, join_lanes(sums));
    }
  }

  static void down_columns(Extent extent, Matrix<const T> from, Matrix<const T> centres,
                           Matrix<double> totals) {
    Index done = 0;
    if constexpr (kIsDense && kKind != Reduction::kSquares) {
      using Several = Abreast<T, kMostAbreast>;
      for (; done + kMostAbreast * kWidth<T> <= extent.columns; done += kMostAbreast * kWidth<T>) {
        Several sums = Several::of([](int) SPECCONV_INLINE_LAMBDA { return splat(kNothing); });
        for (Index row = 0; row < extent.rows; ++row) {
          const T* const terms = from.at(row, 0) + done;
          sums = Several::of([&](int v) SPECCONV_INLINE_LAMBDA {
            return joined<kKind>(load(terms + v * kWidth<T>), sums[v]);
          });
        }
        for (int v = 0; v < kMostAbreast; ++v)
          join_vector_to(totals.data + done + v * kWidth<T>, sums[v]);
      }
    }
    for_lanes<T, kIsDense>({done, extent.columns}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      Vec<T> centre{}, sums = splat(kNothing);
      if (kKind == Reduction::kSquares) centre = lanes.get(centres.at(0, i), centres.column_stride);
      for (Index row = 0; row < extent.rows; ++row) {
        const Vec<T> x = lanes.get(from.at(row, i), from.column_stride);
        sums = joined<kKind>(term_for<kKind>(x, centre), sums);
      }
      double* const first = totals.at(0, i);
      if (kIsDense && lanes.count == kWidth<T>) return join_vector_to(first, sums);
      for (Index l = 0; l < lanes.count; ++l) join_to(first[l * totals.column_stride], sums[l]);
    });
  }
};

template <class T>
void reduce_as_given(Reduction reduction, Extent extent, Matrix<const T> from, const T* centres,
                     Matrix<double> totals) {
  with_reduction(reduction, [&](auto kind) {
    const bool is_dense = !kIsScalar && from.column_stride == 1 && totals.column_stride <= 1;
    (is_dense ? Reducer<T, kind(), true>::run : Reducer<T, kind(), false>::run)(
        extent, from, {centres, totals.row_stride, totals.column_stride}, totals);
  });
}

// Short rows with totals of their own are transposed first, a block at a time.
template <class T>
void reduce_transposed(Reduction reduction, Extent extent, Matrix<const T> from, const T* centres,
                       Matrix<double> totals) {
  constexpr Index kRows = kShortSum * kWidth<T>;
  alignas(kCacheLineBytes) T stage[kShortRow<T> * kRows];
  for (Index row = 0; row < extent.rows; row += kRows) {
    const Extent block{extent.columns, lesser(kRows, extent.rows - row)};
    copy<T>(block, transposed(from.from(row, 0)), {stage, kRows, 1});
    reduce_as_given<T>(reduction, block, {stage, kRows, 1},
                       centres != nullptr ? centres + row * totals.row_stride : nullptr,
                       transposed(totals.from(row, 0)));
  }
}

// Short rows without gaps, all with the same totals, are taken as wide ones that each hold a
// vector's worth of them. Returns the rows that it did.
template <Reduction kKind, class T>
Index reduce_widened(Extent extent, const T* from, const T* centres, Matrix<double> totals) {
  const Extent wide{extent.rows / kWidth<T>, extent.columns * kWidth<T>};
  double own[kWidth<T> * kShortRow<T>];
  T own_centres[kWidth<T> * kShortRow<T>];
  for_vectors<double>({0, wide.columns}, [&](Index i, auto access) {
    access.put(own + i, splat(kNeutral<kKind, double>));
  });
  if constexpr (kKind == Reduction::kSquares)
    copy<T>({kWidth<T>, extent.columns}, {centres, 0, totals.column_stride},
            {own_centres, extent.columns, 1});
  Reducer<T, kKind, true>::run(wide, {from, wide.columns, 1}, {own_centres, 0, 1}, {own, 0, 1});
  static_assert(kShortRow<T> <= kWidth<double>);
  const PartVector<double> columns{bit_range(0, extent.columns)};
  Vec<double> total = columns.get(own);
  for (Index row = 1; row < kWidth<T>; ++row)
    total = joined<kKind>(columns.get(own + row * extent.columns), total);
  for (Index i = 0; i < extent.columns; ++i)
    *totals.at(0, i) = joined(kKind, *totals.at(0, i), total[i]);
  return wide.rows * kWidth<T>;
}

template <class T>
void reduce(Reduction reduction, Extent extent, Matrix<const T> from, const T* centres,
            Matrix<double> totals) {
  if constexpr (kCanPermute<T>) {
    const bool has_short_rows = extent.columns < kShortRow<T> && extent.rows >= 2 * kWidth<T>;
    if (has_short_rows && totals.row_stride != 0)
      return reduce_transposed(reduction, extent, from, centres, totals);
    if (has_short_rows && from.column_stride == 1 && from.row_stride == extent.columns) {
      with_reduction(reduction, [&](auto kind) {
        const Index done = reduce_widened<kind()>(extent, from.data, centres, totals);
        extent.rows -= done;
        from = from.from(done, 0);
      });
    }
  }
  if (extent.rows > 0) reduce_as_given(reduction, extent, from, centres, totals);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided
