// Sets of values that the results of a job depend on, and powers of two.
#pragma once

#include <bit>
#include <cstdint>

#include "base/scalar.hpp"
#include "conv/solvers/flat/image.hpp"

namespace specconv::conv::flat {

// Every value is of exactly one kind.
enum Kind : unsigned {
  kNan = 1,
  kMinusInf = 2,
  kNegative = 4,
  kZero = 8,
  kPositive = 16,
  kPlusInf = 32,
  kAnyKind = 63,
};

// It may name kNegative or kPositive where there is only an infinity of that sign.
template <class T>
unsigned kinds_in(const Survey<T>& survey) {
  const auto kind_if = [](bool is_there, Kind kind) { return is_there ? kind : 0U; };
  return kind_if(survey.has_nan, kNan) | kind_if(survey.lowest < -kLargest<T>, kMinusInf) |
         kind_if(survey.lowest < 0, kNegative) | kind_if(survey.has_zero, kZero) |
         kind_if(survey.highest > 0, kPositive) | kind_if(survey.highest > kLargest<T>, kPlusInf);
}

template <class T>
void join(Survey<T>& survey, const Survey<T>& other) {
  survey = {lesser(survey.lowest, other.lowest), greater(survey.highest, other.highest),
            greater(survey.peak, other.peak),    survey.has_zero || other.has_zero,
            survey.has_nan || other.has_nan,     survey.has_fraction || other.has_fraction};
}

// All the values of some kinds.
template <class T>
struct Values {
  static constexpr T kInf = std::numeric_limits<T>::infinity();

  unsigned kinds;
  Selection<T> selection;

  static Values any() { return {kAnyKind, {.up_to = -1, .is_inverted = true}}; }
  static Values nan() { return {kNan, {.up_to = kInf, .is_inverted = true}}; }
  static Values zero() { return {kZero, {.up_to = 0}}; }
  static Values nonzero() { return {kAnyKind ^ kZero, {.up_to = 0, .is_inverted = true}}; }
  // A sign of 0 stands for both.
  static Values infinite(int sign) {
    return {(sign <= 0 ? kMinusInf : 0U) | (sign >= 0 ? kPlusInf : 0U), {kLargest<T>, kInf, sign}};
  }
  static Values of_sign(int sign) {
    return {sign < 0 ? kMinusInf | kNegative : kPositive | kPlusInf, {0, kInf, sign}};
  }
};

// The least n for which magnitude < 2^n, and -1022 for 0.
inline int bits_of(double magnitude) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1022;
}

}  // namespace specconv::conv::flat
