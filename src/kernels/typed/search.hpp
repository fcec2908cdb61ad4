// Finds the best elements of rows by their keys, which are integers that sort as a Ranking asks.
#pragma once

#include "kernels/typed/elements.hpp"

namespace specconv::kernels::SPECCONV_ISA::any_type {

template <class T>
class Search {
 public:
  explicit Search(Ranking ranking)
      : flip_(ranking.takes_greatest ? 0 : -1),
        nan_key_(ranking.takes_greatest || ranking.nan_wins ? kMost : kLeast) {}

  void find_best(Extent extent, const AnyMatrix& from, Matrix<std::int64_t> positions) {
    // A row of its own pays to join a vector's lanes, and rows in the lanes pay for a transpose.
    constexpr Index kLongRow = 64, kFewRows = 8;
    if (extent.columns >= kLongRow && (from.column_stride == 1 || extent.rows < kFewRows)) {
      for (Index row = 0; row < extent.rows; ++row)
        *positions.at(row) = best_of_row(extent.columns, from.from(row, 0));
      return;
    }
    const AnyMatrix columns{from.data, from.type, from.column_stride, from.row_stride};
    for (Index first = 0; first < extent.rows; first += kMostColumns) {
      best_of_columns({extent.columns, lesser(kMostColumns, extent.rows - first)},
                      columns.from(0, first), positions.from(first, 0));
    }
  }

  Index sift(Range positions, const AnyMatrix& row, std::int64_t bar, Candidate* passed) {
    // Short enough that, late in a long row, most have nothing to pass.
    constexpr Index kRun = lesser<Index>(64, kStageElements);
    Index count = 0;
    for (Index first = positions.begin; first < positions.end; first += kRun) {
      const Index length = lesser(kRun, positions.end - first);
      const T* const run = side_by_side({1, length}, row.from(0, first)).data;
      if (length == kRun && best_key(kRun, run) < bar) continue;
      Key keys[kRun];
      for (Index i = 0; i < length; ++i) keys[i] = key_of(run[i]);
      for (Index i = 0; i < length; ++i) {
        passed[count] = {keys[i], first + i};
        count += Index{keys[i] >= bar};
      }
    }
    return count;
  }

 private:
  // It also holds any position.
  using Key = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;
  static constexpr Key kLeast = std::numeric_limits<Key>::min(), kMost = ~kLeast;
  // The stage takes a square for a transpose, in a third of the L1 cache or a small device's stack.
  static constexpr Index kStageRows = 16;
  static constexpr Index kMostColumns = kVectorBytes > 0 ? 1024 / sizeof(Key) : 4;
  static constexpr Index kStageElements = kStageRows * kMostColumns;

  SPECCONV_INLINE Key key_of(T x) const {
    if constexpr (kIsReal<T>) {
      const auto bits = __builtin_bit_cast(Key, x);
      const Key key = (bits < 0 ? -(bits & kMost) : bits) ^ flip_, nan_key = nan_key_;
      return is_nan(x) ? nan_key : key;
    } else {
      return x ^ flip_;
    }
  }

  SPECCONV_INLINE Matrix<const T> side_by_side(Extent extent, const AnyMatrix& from) {
    if (from.column_stride == 1) return from.of<const T>();
    move_bits(extent, from, {reinterpret_cast<std::byte*>(stage_), from.type, extent.columns, 1});
    return {stage_, extent.columns, 1};
  }

  SPECCONV_INLINE Key best_key(Index length, const T* run) const {
    Key best = kLeast;
    for (Index i = 0; i < length; ++i) best = greater(best, key_of(run[i]));
    return best;
  }

  // Only a run that holds a new best is searched for its position.
  Index best_of_row(Index length, const AnyMatrix& row) {
    Key best = kLeast;
    Index position = 0;
    for (Index first = 0; first < length; first += kStageElements) {
      const auto count = static_cast<Key>(lesser(kStageElements, length - first));
      const T* const run = side_by_side({1, static_cast<Index>(count)}, row.from(0, first)).data;
      const Key key = best_key(static_cast<Index>(count), run);
      if (key <= best) continue;
      Key place = kMost;
      for (Key i = 0; i < count; ++i)  // with a mask, since GCC makes no vectors of a choice here
        place = lesser<Key>(place, i | (kMost & -Key{key_of(run[i]) != key}));
      best = key, position = first + static_cast<Index>(place);
    }
    return position;
  }

  void best_of_columns(Extent extent, const AnyMatrix& from, Matrix<std::int64_t> positions) {
    alignas(kCacheLineBytes) Key best[kMostColumns], rows[kMostColumns];
    for (Index i = 0; i < extent.columns; ++i) best[i] = kLeast, rows[i] = 0;
    for (Index first = 0; first < extent.rows; first += kStageRows) {
      const Index count = lesser(kStageRows, extent.rows - first);
      const Matrix<const T> block = side_by_side({count, extent.columns}, from.from(first, 0));
      for (Index row = 0; row < count; ++row) {
        const T* const elements = block.at(row);
        const auto number = static_cast<Key>(first + row);
        for (Index i = 0; i < extent.columns; ++i) {
          const Key key = key_of(elements[i]);
          rows[i] = greater<Key>(rows[i], key > best[i] ? number : 0);
          best[i] = greater(best[i], key);
        }
      }
    }
    for (Index i = 0; i < extent.columns; ++i) *positions.at(i) = rows[i];
  }

  Key flip_, nan_key_;
  alignas(kCacheLineBytes) T stage_[kStageElements];
};

}  // namespace specconv::kernels::SPECCONV_ISA::any_type
