// The loops along rows and through indices, and the table of all typed kernels.
#include "base/choice.hpp"
#include "kernels/typed/map.hpp"
#include "kernels/typed/search.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using namespace any_type;
using Offsets = Matrix<const std::int64_t>;

// Each sum or product waits for the one before it, so several rows go at once, transposed into the
// lanes. Spare lanes repeat the last row.
template <bool kMultiplies, class T>
void scan_transposed(Extent extent, Matrix<const T> from, Matrix<T> to) {
  for (Index first = 0; first < extent.rows; first += kLanes<T>) {
    const auto row = [&](Index i) { return lesser(first + i, extent.rows - 1); };
    Vec<T> totals = splat(kMultiplies ? T(1) : -T(0.0));
    for_vectors<T>({0, extent.columns}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
      Vec<T> square[kLanes<T>];
      SPECCONV_UNROLL
      for (int i = 0; i < kLanes<T>; ++i) square[i] = access.get(from.at(row(i)) + column);
      transpose<T>(square);
      SPECCONV_UNROLL
      for (int i = 0; i < kLanes<T>; ++i) {
        if (column + i < extent.columns)
          square[i] = totals = kMultiplies ? totals * square[i] : totals + square[i];
      }
      if (to.column_stride == 0) return;
      transpose<T>(square);
      SPECCONV_UNROLL
      for (int i = 0; i < kLanes<T>; ++i) access.put(to.at(row(i)) + column, square[i]);
    });
    for (int i = 0; to.column_stride == 0 && i < kLanes<T>; ++i) *to.at(row(i)) = totals[i];
  }
}

template <Exact kJoin, class T>
void scan_rows(Extent extent, Matrix<const T> from, Matrix<T> to) {
  constexpr Index kVectorsWorth = 8;
  if (from.row_stride == 1 && to.row_stride == 1 && extent.rows >= kVectorsWorth) {
    __builtin_memcpy(to.data, from.data, extent.rows * sizeof(T));
    for (Index i = 1; i < extent.columns; ++i)
      operate_on<kJoin, T>(extent.rows, to.at(0, i - 1), from.at(0, i), nullptr, to.at(0, i));
    return;
  }
  if constexpr ((kJoin == Exact::kAdd || kJoin == Exact::kMul) && kIsReal<T> && kLanes < T >> 2) {
    if (from.column_stride == 1 && (to.column_stride == 0 || to.column_stride == 1) &&
        extent.columns >= kLanes<T> && 2 * extent.rows >= kLanes<T>)
      return scan_transposed<kJoin == Exact::kMul>(extent, from, to);
  }
  for (Index row = 0; row < extent.rows; ++row) {
    const T* const terms = from.at(row);
    T total = *to.at(row) = *terms;
    if (to.column_stride == 0 && from.column_stride == 1) {
      for (Index i = 1; i < extent.columns; ++i) total = operate<kJoin>(total, terms[i]);
      *to.at(row) = total;
    } else {
      for (Index i = 1; i < extent.columns; ++i)
        *to.at(row, i) = total = operate<kJoin>(total, *from.at(row, i));
    }
  }
}

void scan(Exact join, Extent extent, const AnyMatrix& from, const AnyMatrix& to) {
  with_type(from.type, [&]<class T>(T) {
    with_operation<kJoins>(
        join, [&](auto known) { scan_rows<known(), T>(extent, from.of<T>(), to.of<T>()); });
  });
}

void find_best(Ranking ranking, Extent extent, const AnyMatrix& from,
               Matrix<std::int64_t> positions) {
  with_type(from.type, [&]<class T>(T) { Search<T>(ranking).find_best(extent, from, positions); });
}

Index sift(Ranking ranking, Range positions, const AnyMatrix& row, std::int64_t bar,
           Candidate* passed) {
  return with_type(
      row.type, [&]<class T>(T) { return Search<T>(ranking).sift(positions, row, bar, passed); });
}

bool locate(Index count, const std::int64_t* __restrict indices, std::int64_t size,
            std::int64_t stride, std::int64_t* __restrict offsets) {
  std::int64_t outside = 0;  // in its sign
  for (Index i = 0; i < count; ++i) {
    const std::int64_t index = indices[i] + (indices[i] < 0 ? size : 0);
    outside |= index | operate<Exact::kSub>(size - 1, index);
    offsets[i] += std::int64_t{static_cast<std::int32_t>(index)} * stride;
  }
  return outside >= 0;
}

// Calls body(an element of the table, the picked one).
template <class T, class Body>
void for_each_pick(Extent extent, Offsets offsets, Matrix<T> table, Matrix<T> picked,
                   const Body& body) {
  const bool picks_rows =
      offsets.column_stride == 0 && table.column_stride == 1 && picked.column_stride == 1;
  for (Index row = 0; row < extent.rows; ++row) {
    if (picks_rows) {
      T* __restrict const whole = table.at(row) + *offsets.at(row);
      T* __restrict const part = picked.at(row);
      for (Index i = 0; i < extent.columns; ++i) body(whole[i], part[i]);
    } else {
      for (Index i = 0; i < extent.columns; ++i)
        body(table.at(row, i)[*offsets.at(row, i)], *picked.at(row, i));
    }
  }
}

void gather(Extent extent, Offsets offsets, const AnyMatrix& table, const AnyMatrix& picked) {
  with_bits(table.type, [&]<class T>(T) {
    for_each_pick(extent, offsets, table.of<T>(), picked.of<T>(), [](T from, T& to) { to = from; });
  });
}

void scatter(Exact join, Extent extent, Offsets offsets, const AnyMatrix& table,
             const AnyMatrix& picked) {
  with_type(table.type, [&]<class T>(T) {
    const auto write = [&](const auto& body) {
      for_each_pick(extent, offsets, table.of<T>(), picked.of<T>(), body);
    };
    if (join == Exact::kCast) write([](T& to, T from) { to = from; });
    with_operation<kJoins>(join, [&]<Exact kJoin>(std::integral_constant<Exact, kJoin>) {
      if constexpr (std::is_floating_point_v<T> && (kJoin == Exact::kMax || kJoin == Exact::kMin)) {
        // For single elements, the compiler would skip the store with a branch on the data.
        if (offsets.column_stride != 0) {
          return write([](T& to, T from) {
            to = static_cast<T>(extreme_of(to, from, kJoin == Exact::kMax));
          });
        }
      }
      write([](T& to, T from) { to = operate<kJoin>(to, from); });
    });
  });
}

}  // namespace

constinit const TypedKernels kTypedKernels = {map, scan, find_best, sift, locate, gather, scatter};

}  // namespace specconv::kernels::SPECCONV_ISA
