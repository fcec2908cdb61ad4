// Winograd's minimal filtering, as Toom-Cook: both factors (the kernel, and the outputs or their
// gradient) are polynomials evaluated at 0, at pairs of points +a and -a, and at infinity. The
// data meets the Lagrange polynomials of those points, so its transform depends on the tile's
// size alone, and one tile serves F(m, r) for every m + r - 1 = size.
#pragma once

#include "kernels/simd.hpp"

namespace specconv::kernels::SPECCONV_ISA::winograd {

template <int kSize>
struct Points {
  static constexpr int kPairs = kSize / 2 - 1;
  double power[kPairs][kSize] = {};     // of each +a
  double lagrange[kPairs][kSize] = {};  // coefficients, for each +a
  double vanishing[kSize] = {};         // of the product of all x^2 - a^2

  constexpr Points() {
    // At size 6, points nearer to 1 than the usual 1 and 2 halve the rounding error.
    constexpr double kChoices[3][3] = {{1}, {0.625, 1.5}, {1, 2, 0.5}};
    const double* point = kChoices[kPairs - 1];
    vanishing[0] = 1;
    for (int p = 0; p < kPairs; ++p) {
      multiply_by_root(vanishing, point[p]);
      multiply_by_root(vanishing, -point[p]);
      double* polynomial = lagrange[p];
      polynomial[1] = 1;
      for (int q = 0; q < kPairs; ++q) {
        multiply_by_root(polynomial, -point[q]);
        if (q != p) multiply_by_root(polynomial, point[q]);
      }
      double value = 0;
      for (int n = 0; n < kSize; ++n) {
        power[p][n] = n == 0 ? 1 : power[p][n - 1] * point[p];
        value += polynomial[n] * power[p][n];
      }
      for (int n = 0; n < kSize; ++n) polynomial[n] /= value;
    }
  }

  static constexpr void multiply_by_root(double* polynomial, double root) {
    for (int n = kSize - 1; n >= 0; --n) {
      polynomial[n] = (n > 0 ? polynomial[n - 1] : 0) - root * polynomial[n];
    }
  }
};

template <int kSize>
SPECCONV_TABLE Points<kSize> kPoints;

// The sum of factor[n] * values[n] over n = kFirst, kFirst + 2, ... below kEnd.
template <class T, int kFirst, int kEnd>
SPECCONV_INLINE Vec<T> alternate_sum(const double* factor, const Vec<T>* values, double scale = 1) {
  if constexpr (kFirst >= kEnd) {
    return Vec<T>{};
  } else {
    Vec<T> sum = values[kFirst] * static_cast<T>(factor[kFirst] / scale);
    SPECCONV_UNROLL
    for (int n = kFirst + 2; n < kEnd; n += 2) sum += values[n] * static_cast<T>(factor[n] / scale);
    return sum;
  }
}

// Calls put(frequency, value). Frequencies are in the order 0, +a, -a, +b, -b, ..., infinity.
template <class T, int kSize, bool kIsData, int kExtent, class Put>
SPECCONV_INLINE void forward_line(const Vec<T> (&x)[kExtent], const Put& put) {
  constexpr const Points<kSize>& kAt = kPoints<kSize>;
  Vec<T> at_zero = x[0];
  Vec<T> at_infinity = x[kExtent - 1];
  if constexpr (kIsData) {
    at_zero = alternate_sum<T, 0, kSize - 1>(kAt.vanishing, x, kAt.vanishing[0]);
    at_infinity = alternate_sum<T, 0, kSize - 1>(kAt.vanishing, x + 1);
  }
  put(0, at_zero);
  SPECCONV_UNROLL
  for (int p = 0; p < kAt.kPairs; ++p) {
    const double* factor = kIsData ? kAt.lagrange[p] : kAt.power[p];
    const Vec<T> even = alternate_sum<T, (kIsData ? 2 : 0), kExtent>(factor, x);
    const Vec<T> odd = alternate_sum<T, 1, kExtent - (kIsData ? 1 : 0)>(factor, x);
    put(2 * p + 1, even + odd);
    put(2 * p + 2, even - odd);
  }
  put(kSize - 1, at_infinity);
}

// The transpose of a factor's transform. Calls get(frequency), and put(point, value).
template <class T, int kSize, int kExtent, class Get, class Put>
SPECCONV_INLINE void inverse_line(const Get& get, const Put& put) {
  constexpr const Points<kSize>& kAt = kPoints<kSize>;
  Vec<T> folded[2][kAt.kPairs];  // sums for the even powers, differences for the odd
  SPECCONV_UNROLL
  for (int p = 0; p < kAt.kPairs; ++p) {
    const Vec<T> plus = get(2 * p + 1);
    const Vec<T> minus = get(2 * p + 2);
    folded[0][p] = plus + minus;
    folded[1][p] = plus - minus;
  }
  SPECCONV_UNROLL
  for (int n = 0; n < kExtent; ++n) {
    Vec<T> sum = folded[n % 2][0] * static_cast<T>(kAt.power[0][n]);
    SPECCONV_UNROLL
    for (int p = 1; p < kAt.kPairs; ++p) sum += folded[n % 2][p] * static_cast<T>(kAt.power[p][n]);
    if (n == 0) sum += get(0);
    if (n == kExtent - 1) sum += get(kSize - 1);
    put(n, sum);
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::winograd
