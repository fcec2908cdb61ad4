// Contract of the kernels that look at values, and not only compute with them. They serve
// conv/guards. A mask array has one LaneMask for each vector.
#pragma once

#include "kernels/staging.hpp"

namespace specconv::kernels {

// What a value is, or what some of a set of values are.
using Kinds = unsigned;
namespace kind {
inline constexpr Kinds kZero = 1;
inline constexpr Kinds kNegative = 2;
inline constexpr Kinds kPositive = 4;
// Anything but a whole number below kWholeLimit.
inline constexpr Kinds kFractional = 8;
inline constexpr Kinds kNan = 16;
inline constexpr Kinds kMinusInf = 32;
inline constexpr Kinds kPlusInf = 64;
// Finite, and above some limit.
inline constexpr Kinds kHuge = 128;
inline constexpr Kinds kSigns = kNegative | kPositive;
inline constexpr Kinds kInf = kMinusInf | kPlusInf;
}  // namespace kind

// Below this, T holds every whole number.
template <class T>
inline constexpr T kWholeLimit = static_cast<T>(sizeof(T) == 4 ? 0x1p24 : 0x1p53);

struct Outliers {
  LaneMask lanes;
  Kinds kinds;  // of kNan, kMinusInf, kPlusInf and kHuge
};

// Vectors are sifted one after another, to find the points at which any of them is large.
template <class T>
struct Sift {
  LaneMask* nonzero;    // of this vector. NaN is nonzero, and -0 is not
  T* peaks;             // packed vectors: the greatest magnitude at each point, so far
  bool is_first;        // then the peaks hold nothing yet
  const T* thresholds;  // a vector. Given for the last only, which leaves the peaks as they are
  LaneMask* large;      // for the last: where a magnitude is at least its lane's threshold
};

// The pass that every loaded vector takes.
template <class T>
struct ScreenKernels {
  // Zeroes each value that is NaN or above `limit` in magnitude, and raises the vector `peaks` to
  // the magnitudes that are left. If there are outliers, it fills `nans`, which may be null.
  Outliers (*remove_outliers)(Vectors<T> vectors, T limit, T* peaks, LaneMask* nans);
  // Raises the packed vectors `point_peaks`, which hold nothing yet if `is_first`, to the
  // magnitudes. NaN is the greatest. Returns whether there is no outlier, and only then raises
  // `peaks` as above.
  bool (*raise_peaks)(Vectors<const T> vectors, T limit, T* peaks, T* point_peaks, bool is_first);
  void (*find_nonzero)(Vectors<T> vectors, LaneMask* masks);
  void (*sift)(Vectors<T> vectors, const Sift<T>& sift);
  // masks[i] = (masks[i] & near) | (masks[i + distance] & far), of the masks as they were. Those
  // past the end are 0.
  void (*merge_ahead)(LaneMask* masks, Index count, Index distance, LaneMask near, LaneMask far);
  // Zeroes the lanes that the masks lack.
  void (*keep_lanes)(Vectors<T> vectors, const LaneMask* masks);
  void (*scale)(Vectors<T> vectors, T factor);
  // totals[l] += the sum of lane l, for every lane.
  void (*add_up)(Vectors<const T> vectors, double* totals);
};

// What takes the place of each value.
template <class T>
struct View {
  enum Form {
    kBand,       // value * scale if low < |value| <= high, and otherwise 0
    kIndicator,  // 1 if the value is of a kind in `plus`, less 1 if it is of one in `minus`
    kDigit,      // of a whole number, with its sign: floor(|value| / low) modulo high / low
  };
  Form form;
  T low = 0;
  T high = 0;
  T scale = 1;
  Kinds plus = 0;
  Kinds minus = 0;
};

// How a new result joins an old one. An old NaN always stays.
template <class T>
struct Merge {
  enum Form {
    kReplace,      // term + bias
    kAdd,          // old + term + bias
    kAddWhereAny,  // old + scale where the result, a count, is not 0
  };
  Form form;
  // term = result * scale * second_scale, so that the two may pass the largest T together.
  T scale = 1;
  T second_scale = 1;
  bool rounds = false;  // the result, to a whole number
};

enum class Correction { kRaiseToZero, kLowerToZero, kRound, kSetNan };

// Sums of `terms` counts that lie `distance` vectors apart. Past the end, counts are 0.
struct CountWindow {
  Index distance;
  Index terms;
  LaneMask without_first;
  LaneMask without_last;
};

// Elements of a caller's tensor.
template <class T>
struct Row {
  const T* data;
  Index count;
  Index stride;
};

struct Magnitudes {
  double peak = 0;
  double total = 0;
};

// For data with outliers, whole numbers, one sign, or magnitudes that lie far apart.
template <class T>
struct GuardKernels {
  // Marks the values of any of these kinds, with kHuge above `limit`, and returns their lanes.
  LaneMask (*find_kinds)(Vectors<T> vectors, Kinds kinds, T limit, LaneMask* masks);
  // Marks and zeroes the magnitudes that are at least their lane's ceiling.
  void (*drop_large)(Vectors<T> vectors, const T* ceilings, LaneMask* masks);
  void (*view)(Vectors<T> vectors, const View<T>& view);

  void (*correct)(Vectors<T> results, Correction correction, const LaneMask* masks);
  // `old` holds packed vectors, and `bias` one.
  void (*merge)(Vectors<T> results, const T* old, const Merge<T>& merge, const T* bias);
  // Puts the old results back in the lanes that the masks lack.
  void (*restore)(Vectors<T> results, const T* old, const LaneMask* masks);

  // Counts are packed vectors of whole numbers. This adds 1 for each marked lane.
  void (*count_lanes)(const LaneMask* masks, Index count, T* counts);
  // counts[i] = the window's sum from i on.
  void (*sum_windows)(T* counts, Index count, const CountWindow& window);
  // totals += counts or, in every lane, their sum `across_lanes`.
  void (*add_counts)(const T* counts, Index count, bool across_lanes, T* totals);
  // Given the summed signs of `counts` infinite terms, writes their sum: Inf, NaN, or -0 for none.
  void (*sum_infinities)(Vectors<T> sign_sums, const T* counts);

  // The kinds that occur in the row. It never reports kHuge.
  Kinds (*kinds_in)(Row<T> row);
  // Adds the magnitudes of the row, which must be finite.
  void (*measure)(Row<T> row, Magnitudes& magnitudes);
};

}  // namespace specconv::kernels
