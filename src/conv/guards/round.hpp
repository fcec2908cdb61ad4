// A round is one run of a solver. Ordinary data takes a single one. What that cannot get right,
// further rounds add: each sees the operands through views, and merges its results with the old.
#pragma once

#include <limits>

#include "conv/solver.hpp"

namespace specconv::conv {

using kernels::Kinds;
using kernels::LaneMask;
namespace kind = kernels::kind;

enum class Purpose {
  kFirst,       // outliers are loaded as zeros and noted, and results overwrite
  kHugeSource,  // the source, scaled down, replaces the results that its huge values reach
  kDigits,      // a digit of each operand, for the results whose terms are all whole numbers
  kInfinities,  // the signs of the source's infinite terms, to be set against their number
  kPlain,       // only views and a merge: the one kind of later round that exact solvers run
};

template <class T>
struct Round {
  Purpose purpose = Purpose::kFirst;
  kernels::View<T> source{};
  kernels::View<T> factor{};  // of the weights, or of the cotangent
  kernels::Merge<T> merge{};
  bool adds_bias = false;
  bool only_marked_samples = false;  // the others' results would stay as they are
  bool screens_source = true;

  bool is_first() const { return purpose == Purpose::kFirst; }
  // Whether it sums the operands' own values, and not digits or counts.
  bool is_of_values() const { return is_first() || purpose == Purpose::kHugeSource; }
};

enum class Operand { kSource, kWeights, kCotangent };

// What the first round met. Several workers may note at once.
class Findings {
 public:
  void note_outliers(Operand operand, Kinds kinds) {
    Kinds& noted = outliers_[static_cast<int>(operand)];
    if ((__atomic_load_n(&noted, __ATOMIC_RELAXED) & kinds) == kinds) return;
    __atomic_fetch_or(&noted, kinds, __ATOMIC_RELAXED);
  }
  // Some sums of whole numbers below 2^bits had too much error to be rounded to the exact value.
  void note_rough_sums(int bits) { set(needs_bits_[lesser(bits, kMostBits)]); }
  void mark_sample(Index sample) { set(samples_[sample % kSampleMarks]); }

  Kinds outliers_of(Operand operand) const { return outliers_[static_cast<int>(operand)]; }
  // 0 if no sum was rough.
  int bits_of_rough_sums() const {
    int bits = kMostBits;
    while (bits > 0 && !needs_bits_[bits]) --bits;
    return bits;
  }
  bool is_marked(Index sample) const { return samples_[sample % kSampleMarks]; }

 private:
  // Samples share a mark, so that any batch size fits. A needless round changes no bit.
  static constexpr Index kSampleMarks = 1024;
  static constexpr int kMostBits = std::numeric_limits<double>::digits;

  static void set(bool& mark) { __atomic_store_n(&mark, true, __ATOMIC_RELAXED); }

  Kinds outliers_[3] = {};
  bool needs_bits_[kMostBits + 1] = {};
  bool samples_[kSampleMarks] = {};
};

// An outlier is NaN, or above this in magnitude. It would spoil a whole tile.
template <class T>
T outlier_limit(const SweepPlan& plan) {
  const auto largest = plan.solver->largest_operand;
  return largest != nullptr ? static_cast<T>(largest(plan.request)) : std::numeric_limits<T>::max();
}

template <class T>
bool is_outlier(T value, T limit) {
  return !((value < 0 ? -value : value) <= limit);
}

// The least n for which magnitude < 2^n.
constexpr int bits_of(double magnitude) {
  int bits = 0;
  for (; magnitude >= 1; magnitude /= 2) ++bits;
  return bits;
}

}  // namespace specconv::conv
