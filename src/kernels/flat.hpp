// Contract of the kernels whose lanes hold consecutive points of one array. They serve
// conv/solvers/flat.
#pragma once

#include <cstddef>
#include <limits>

#include "kernels/guards.hpp"

namespace specconv::kernels::flat {

// A block is a complex polynomial modulo x^points - c, where c is 1 turned back by some angle. A
// step of radix r splits it in place into its remainders modulo the r factors of that, of which
// number k has the angle (angle + k turns) / r. A leaf is split down to single values.
template <class T>
struct Block {
  T* re;
  T* im;

  SPECCONV_INLINE Block at(Index point) const { return {re + point, im + point}; }
};

inline constexpr int kLargestRadix = 8;  // every radix from 2 up has a step, but for 6
inline constexpr int kLeafVectors = 16;

// A step's roots are the powers of its angle / radix: kLargestRadix real parts, then the imaginary
// ones. A leaf has two such sets: kLeafVectors powers of its angle / kLeafVectors, then a vector of
// the powers of its angle / points.
inline constexpr Index kStepRoots = 2 * kLargestRadix;
SPECCONV_INLINE constexpr Index leaf_roots(Index lanes) { return 2 * (kLeafVectors + lanes); }

// Works on the first `count` points of each part. Both counts are multiples of a vector.
template <class T>
using Step = void (*)(Block<T> block, Index part_points, Index count, const T* roots);

template <class T>
struct Fft {
  // Writes `count` real parts, then as many imaginary ones. The angle is in turns.
  void (*powers)(double numerator, double denominator, Index count, T* roots);
  // By radix. A join undoes a split, but for a factor of the radix.
  Step<T> split[kLargestRadix + 1];
  Step<T> join[kLargestRadix + 1];
  // Likewise for consecutive leaves. The order of their values is the transform's own.
  void (*split_leaves)(Block<T> first, Index count, const T* roots);
  void (*join_leaves)(Block<T> first, Index count, const T* roots);
  // products = or += a * conjugate(b). They may be in the place of `a`.
  void (*multiply)(Block<T> a, Block<T> b, Block<T> products, Index points, bool accumulate);
};

template <class T>
inline constexpr T kLargest = std::numeric_limits<T>::max();

// The values v for which above < key <= up_to, where the key is v * sign or, for a sign of 0, |v|.
template <class T>
struct Selection {
  T above = -1;
  T up_to = kLargest<T>;
  int sign = 0;
  bool only_whole = false;   // numbers below kWholeLimit
  bool is_inverted = false;  // all the others, with NaN

  bool operator==(const Selection&) const = default;
};

// What a set of values holds. The extremes leave out NaN.
template <class T>
struct Survey {
  T lowest = std::numeric_limits<T>::infinity();
  T highest = -std::numeric_limits<T>::infinity();
  T peak = 0;  // the greatest magnitude of the selected values
  bool has_zero = false;
  bool has_nan = false;
  bool has_fraction = false;  // any finite value but a whole number below kWholeLimit
};

// What takes the place of a selected value. The others become 0.
template <class T>
struct View {
  enum Form {
    kScaled,     // value * scale
    kIndicator,  // 1
    kDigit,      // of a whole number, with its sign: floor(|value| * scale) modulo `base`
  };
  Selection<T> selection;
  Form form = kScaled;
  T scale = 1;
  T base = 0;  // a power of two, like a digit's scale

  bool operator==(const View&) const = default;
};

// The steps that turn a sum into a result, in their order.
template <class T>
struct Finish {
  T scale = 1;
  bool rounds = false;  // to a whole number, from below kWholeLimit / 4
  T second_scale = 1;
  T lowest = -std::numeric_limits<T>::infinity();
  T highest = std::numeric_limits<T>::infinity();
  T bias = 0;
};

// A mask is an array of words, and starts at the lowest bit of the first.
using Word = std::size_t;
inline constexpr Index kWordBits = std::numeric_limits<Word>::digits;

template <class T>
struct Rows {
  // Adds `rows` rows, which lie `distance` elements apart.
  void (*survey)(Row<T> first, Index rows, Index distance, const Selection<T>& selection,
                 Survey<T>& survey);
  // Sets a bit for each selected value, from `first_bit` on, and clears the rest of those words.
  void (*mark)(Row<T> row, const Selection<T>& selection, Word* mask, Index first_bit);
  void (*view)(Row<T> row, const View<T>& view, T* values);
  // The results may be in the place of the sums.
  void (*finish)(const T* sums, Index count, const Finish<T>& finish, T* results);
};

}  // namespace specconv::kernels::flat
