// One long complex FFT. A step's twiddles are the same for its whole block, so lanes meet only in
// the leaves, which are four-step FFTs with a transpose in registers.
#include "kernels/flat.hpp"
#include "kernels/table.hpp"
#include "kernels/transforms/butterflies.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using flat::Block;
using flat::kLargestRadix;
using flat::kLeafVectors;

// The Taylor series of cos(x) or, from the first power on, of sin(x) / x.
template <int kPower, int kLastPower>
SPECCONV_INLINE Vec<double> series(Vec<double> square, double coefficient = 1) {
  if constexpr (kPower >= kLastPower) {
    return splat(coefficient);
  } else {
    const double next = -coefficient / ((kPower + 1) * (kPower + 2));
    return coefficient + square * series<kPower + 2, kLastPower>(square, next);
  }
}

// Whole quarter turns are taken off exactly, which leaves at most an eighth of a turn.
template <class T>
void powers(double numerator, double denominator, Index count, T* roots) {
  constexpr int kLastPower = sizeof(T) == 4 ? 10 : 16;
  constexpr double kRounder = 0x1.8p52;
  const double radians = static_cast<double>(kTurnInRadians / 4) / denominator;
  Vec<double> exponents{};
  SPECCONV_UNROLL
  for (int l = 0; l < kLanes<double>; ++l) exponents[l] = l;
  for (Index first = 0; first < count; first += kLanes<double>) {
    const Vec<double> parts = (exponents + static_cast<double>(first)) * (4 * numerator);
    const Vec<double> rounded = parts * (1 / denominator) + kRounder;
    const Vec<double> angle = (parts - (rounded - kRounder) * denominator) * radians;
    const Vec<double> cos = series<0, kLastPower>(angle * angle);
    const Vec<double> sin = series<1, kLastPower>(angle * angle) * angle;
    const Bits<double> quarters = to_bits<double>(rounded);
    const Vec<double> sign = (quarters & 2) != 0 ? splat(-1.0) : splat(1.0);
    const Vec<double> re = ((quarters & 1) != 0 ? -sin : cos) * sign;
    const Vec<double> im = ((quarters & 1) != 0 ? -cos : -sin) * sign;
    const auto write = [&](Index lanes) SPECCONV_INLINE_LAMBDA {
      for (Index l = 0; l < lanes; ++l) roots[first + l] = static_cast<T>(re[l]);
      for (Index l = 0; l < lanes; ++l) roots[count + first + l] = static_cast<T>(im[l]);
    };
    count - first >= kLanes<double> ? write(kLanes<double>) : write(count - first);
  }
}

template <class T>
SPECCONV_INLINE Complex<T> read(Block<T> block, Index point) {
  return {load(block.re + point), load(block.im + point)};
}

template <class T>
SPECCONV_INLINE void write(Block<T> block, Index point, Complex<T> value) {
  store(block.re + point, value.re);
  store(block.im + point, value.im);
}

template <class T>
SPECCONV_INLINE Complex<T> times(Complex<T> a, Complex<T> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Twiddles, then a DFT. With the parts of each number swapped, the other order undoes them.
template <int kSize, bool kJoins, class T, class Get, class Twiddle, class Set>
SPECCONV_INLINE void butterfly(const Get& get, const Twiddle& twiddle, const Set& set) {
  dft<kSize, T>([&](int n) SPECCONV_INLINE_LAMBDA { return kJoins ? get(n) : twiddle(n, get(n)); },
                [&](int k, Complex<T> x)
                    SPECCONV_INLINE_LAMBDA { set(k, kJoins ? twiddle(k, x) : x); });
}

template <class T, int kRadix, bool kJoins>
void step(Block<T> block, Index part_points, Index count, const T* roots) {
  if (kJoins) block = {block.im, block.re};
  for (Index i = 0; i < count; i += kLanes<T>) {
    const Block<T> column = block.at(i);
    butterfly<kRadix, kJoins, T>(
        [&](int n) SPECCONV_INLINE_LAMBDA { return read(column, n * part_points); },
        [&](int n, Complex<T> x) SPECCONV_INLINE_LAMBDA {
          return n == 0 ? x : x.times(roots[n], roots[kLargestRadix + n]);
        },
        [&](int k, Complex<T> x) SPECCONV_INLINE_LAMBDA { write(column, k * part_points, x); });
  }
}

// The part of a leaf's twiddles that is the same for every leaf, in the transposed order.
template <class T>
struct CrossTwiddles {
  static constexpr int kPoints = kLeafVectors * kLanes<T>;
  alignas(kCacheLineBytes) T re[kPoints] = {};
  alignas(kCacheLineBytes) T im[kPoints] = {};

  constexpr CrossTwiddles() {
    for (int i = 0; i < kPoints; ++i) {
      const int row = i / kLanes<T>;
      const int part = row - row % kLanes<T> + i % kLanes<T>;
      const CosSin root = cos_sin_of_turns(part * (row % kLanes<T>), kPoints);
      re[i] = static_cast<T>(root.cos);
      im[i] = static_cast<T>(-root.sin);
    }
  }
};

template <class T>
constexpr CrossTwiddles<T> kCrossTwiddles;

// Between a leaf and its vectors.
template <class T, bool kJoins>
SPECCONV_INLINE void step_across_vectors(Block<T> leaf, const T* roots) {
  butterfly<kLeafVectors, kJoins, T>(
      [&](int n) SPECCONV_INLINE_LAMBDA { return read(leaf, n * kLanes<T>); },
      [&](int n, Complex<T> x) SPECCONV_INLINE_LAMBDA {
        return n == 0 ? x : x.times(roots[n], roots[kLeafVectors + n]);
      },
      [&](int k, Complex<T> x) SPECCONV_INLINE_LAMBDA { write(leaf, k * kLanes<T>, x); });
}

// Between a square of vectors and their single values, with a vector to a lane.
template <class T, bool kJoins>
SPECCONV_INLINE void step_across_lanes(Block<T> leaf, int first, const T* roots) {
  constexpr int kSide = kLanes<T>;
  const Block<T> square = leaf.at(first);
  const auto twiddle = [&](int n, Complex<T> x) SPECCONV_INLINE_LAMBDA {
    if (n == 0) return x;
    const int at = first + n * kSide;
    const Complex<T> cross{load(kCrossTwiddles<T>.re + at), load(kCrossTwiddles<T>.im + at)};
    return times(x, cross).times(roots[n], roots[kSide + n]);
  };
  const auto transpose_part = [&](T* part) SPECCONV_INLINE_LAMBDA {
    Vec<T> rows[kSide];
    SPECCONV_UNROLL
    for (int n = 0; n < kSide; ++n) rows[n] = load(part + n * kSide);
    transpose<T>(rows);
    SPECCONV_UNROLL
    for (int n = 0; n < kSide; ++n) store(part + n * kSide, rows[n]);
  };
  if (!kJoins) transpose_part(square.re), transpose_part(square.im);
  butterfly<kSide, kJoins, T>(
      [&](int n) SPECCONV_INLINE_LAMBDA { return read(square, n * kSide); }, twiddle,
      [&](int k, Complex<T> x) SPECCONV_INLINE_LAMBDA { write(square, k * kSide, x); });
  if (kJoins) transpose_part(square.re), transpose_part(square.im);
}

template <class T, bool kJoins>
void leaves(Block<T> leaf, Index count, const T* roots) {
  constexpr int kPoints = kLeafVectors * kLanes<T>;
  if (kJoins) leaf = {leaf.im, leaf.re};
  for (Index i = 0; i < count; ++i) {
    if (!kJoins) step_across_vectors<T, false>(leaf, roots);
    for (int first = 0; first < kPoints; first += kLanes<T> * kLanes<T>) {
      step_across_lanes<T, kJoins>(leaf, first, roots + 2 * kLeafVectors);
    }
    if (kJoins) step_across_vectors<T, true>(leaf, roots);
    leaf = leaf.at(kPoints);
    roots += flat::leaf_roots(kLanes<T>);
  }
}

template <class T>
void multiply(Block<T> a, Block<T> b, Block<T> products, Index points, bool accumulate) {
  for (Index i = 0; i < points; i += kLanes<T>) {
    const Complex<T> product = times(read(a, i), read(b, i).conjugate());
    write(products, i, accumulate ? read(products, i) + product : product);
  }
}

}  // namespace

template <class T>
constinit const flat::Fft<T> Kernels<T>::flat_fft = {
    powers<T>,
    {nullptr, nullptr, step<T, 2, false>, step<T, 3, false>, step<T, 4, false>, step<T, 5, false>,
     nullptr, step<T, 7, false>, step<T, 8, false>},
    {nullptr, nullptr, step<T, 2, true>, step<T, 3, true>, step<T, 4, true>, step<T, 5, true>,
     nullptr, step<T, 7, true>, step<T, 8, true>},
    leaves<T, false>,
    leaves<T, true>,
    multiply<T>};
SPECCONV_INSTANTIATE_PART(flat_fft);

}  // namespace specconv::kernels::SPECCONV_ISA
