// Real FFTs of tiles. A real line becomes its two real frequencies (zero and Nyquist) and then the
// complex ones; along the next axis, the real ones get a real FFT again, so nothing is redundant.
#include "kernels/table.hpp"
#include "kernels/transforms/butterflies.hpp"
#include "kernels/transforms/separable.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

// Values that are `step` apart, of which `extent` exist.
template <class T>
struct ComplexLine {
  T* re;
  T* im;
  Index step;
  Index extent;

  SPECCONV_INLINE ComplexLine swapped() const { return {im, re, step, extent}; }
  SPECCONV_INLINE ComplexLine shifted(Index by) const { return {re + by, im + by, step, extent}; }

  // Values first, first + every, ...
  SPECCONV_INLINE ComplexLine subsequence(Index first, Index every) const {
    return {re + first * step, im + first * step, step * every, ceil_div(extent - first, every)};
  }

  SPECCONV_INLINE Complex<T> get(Index i) const {
    if (i >= extent) return {Vec<T>{}, Vec<T>{}};
    return {load(re + i * step), load(im + i * step)};
  }

  SPECCONV_INLINE void set(Index i, Complex<T> value) const {
    if (i >= extent) return;
    store(re + i * step, value.re);
    store(im + i * step, value.im);
  }
};

template <class T>
SPECCONV_INLINE ComplexLine<T> interleaved(T* data, Index step, Index extent) {
  return {data, data + kLanes<T>, step, extent};
}

// A codelet's line, of which the first `extent` vectors exist. Hiding its numbers from the
// optimiser keeps that from tabulating every address on the stack, and from making a copy of the
// whole transform for each extent.
template <class T>
class Points {
 public:
  SPECCONV_INLINE Points(T* first, Index step, Index extent)
      : first_(first), step_(step), extent_(extent) {}

  SPECCONV_INLINE Vec<T> read(int n) { return exists(n) ? load(first_ + n * step_) : Vec<T>{}; }

  SPECCONV_INLINE Complex<T> read_pair(int n, Index imag) {
    if (!exists(n)) return {Vec<T>{}, Vec<T>{}};
    const T* at = first_ + n * step_;
    return {load(at), load(at + imag)};
  }

  SPECCONV_INLINE void write(int n, Vec<T> value) {
    if (exists(n)) store(first_ + n * step_, value);
  }

  SPECCONV_INLINE void write_pair(int n, Complex<T> value, Index imag) {
    if (!exists(n)) return;
    T* at = first_ + n * step_;
    store(at, value.re);
    store(at + imag, value.im);
  }

 private:
  SPECCONV_INLINE bool exists(int n) {
    asm volatile("" : "+r"(step_), "+r"(extent_));
    return __builtin_expect(n < extent_, 1);
  }

  T* first_;
  Index step_;
  Index extent_;
};

template <class T>
struct ComplexLines {
  ComplexLine<T> in;
  ComplexLine<T> out;
  Index in_next = 0;
  Index out_next = 0;
  Index count = 1;
};

template <class T, int kSize>
void complex_codelet(const ComplexLines<T>& given) {
  const ComplexLines<T> lines = given;
  const Index in_imag = lines.in.im - lines.in.re;
  const Index out_imag = lines.out.im - lines.out.re;
  for (Index line = 0; line < lines.count; ++line) {
    Points<T> in(lines.in.re + line * lines.in_next, lines.in.step, lines.in.extent);
    Points<T> out(lines.out.re + line * lines.out_next, lines.out.step, lines.out.extent);
    dft<kSize, T>([&](int n) SPECCONV_INLINE_LAMBDA { return in.read_pair(n, in_imag); },
                  [&](int k, Complex<T> x)
                      SPECCONV_INLINE_LAMBDA { out.write_pair(k, x, out_imag); });
  }
}

template <class T, int kSize>
void real_codelet(const Lines<T>& given) {
  constexpr int kHalf = kSize / 2;
  const Lines<T> lines = given;
  for (Index line = 0; line < lines.count; ++line) {
    Points<T> in(lines.points + line * lines.point_next, lines.point_step, lines.extent);
    const auto out = interleaved(lines.frequencies + line * lines.frequency_next,
                                 lines.frequency_step, kHalf + 1);
    Complex<T> z[kHalf];
    dft<kHalf, T>(
        [&](int n) SPECCONV_INLINE_LAMBDA {
          return Complex<T>{in.read(2 * n), in.read(2 * n + 1)};
        },
        [&](int k, Complex<T> x) SPECCONV_INLINE_LAMBDA { z[k] = x; });
    out.set(0, {z[0].re + z[0].im, Vec<T>{}});
    out.set(1, {z[0].re - z[0].im, Vec<T>{}});
    SPECCONV_UNROLL
    for (int k = 1; k < (kHalf + 1) / 2; ++k) {
      separate_pair(z[k], z[kHalf - k], kRoots<T, kSize>.re[k], kRoots<T, kSize>.im[k]);
      out.set(k + 1, z[k]);
      out.set(kHalf - k + 1, z[kHalf - k]);
    }
    if constexpr (kHalf % 2 == 0) out.set(kHalf / 2 + 1, z[kHalf / 2].conjugate());
  }
}

template <class T, int kSize>
void inverse_real_codelet(const Lines<T>& given) {
  constexpr int kHalf = kSize / 2;
  const Lines<T> lines = given;
  for (Index line = 0; line < lines.count; ++line) {
    const auto in = interleaved(lines.frequencies + line * lines.frequency_next,
                                lines.frequency_step, kHalf + 1);
    Points<T> out(lines.points + line * lines.point_next, lines.point_step, lines.extent);
    Complex<T> z[kHalf];
    z[0] = {in.get(0).re - in.get(1).re, in.get(0).re + in.get(1).re};
    SPECCONV_UNROLL
    for (int k = 1; k < (kHalf + 1) / 2; ++k) {
      Complex<T> low = in.get(k + 1);
      Complex<T> high = in.get(kHalf - k + 1);
      join_pair(low, high, kRoots<T, kSize>.re[k], kRoots<T, kSize>.im[k]);
      z[k] = low.swapped();
      z[kHalf - k] = high.swapped();
    }
    if constexpr (kHalf % 2 == 0) z[kHalf / 2] = (in.get(kHalf / 2 + 1).conjugate() * 2).swapped();
    dft<kHalf, T>([&](int k) SPECCONV_INLINE_LAMBDA { return z[k]; },
                  [&](int n, Complex<T> x) SPECCONV_INLINE_LAMBDA {
                    out.write(2 * n, x.im);
                    out.write(2 * n + 1, x.re);
                  });
  }
}

template <class T>
struct TwiddleTable {
  const T* data;
  Index step;  // in elements, between successive roots of the size in hand
};

// The first pass of a large FFT: row k of `rows` gets frequency k of each column, twiddled.
template <class T, int kRadix>
void radix_pass(const ComplexLine<T> in, Index columns, TwiddleTable<T> twiddles, T* rows) {
  constexpr Index kSlot = 2 * kLanes<T>;
  for (Index column = 0; column < columns; ++column) {
    const auto out = interleaved(rows + column * kSlot, columns * kSlot, kRadix);
    dft<kRadix, T>([&](int n) SPECCONV_INLINE_LAMBDA { return in.get(n * columns + column); },
                   [&](int k, Complex<T> x) SPECCONV_INLINE_LAMBDA {
                     const T* root = twiddles.data + k * column * twiddles.step;
                     out.set(k, k == 0 ? x : x.times(root[0], root[1]));
                   });
  }
}

// The codelets, at the index of half their size.
template <class T>
struct Codelets {
  static constexpr int kEntries = kLargestFftCodelet / 2 + 1;
  void (*complex[kEntries])(const ComplexLines<T>&) = {};
  void (*real[kEntries])(const Lines<T>&) = {};
  void (*inverse_real[kEntries])(const Lines<T>&) = {};
  void (*radix[kEntries])(ComplexLine<T>, Index, TwiddleTable<T>, T*) = {};

  constexpr Codelets() { add<kLargestFftCodelet>(); }

  template <int kSize>
  constexpr void add() {
    if constexpr (is_fft_codelet(kSize)) {
      complex[kSize / 2] = complex_codelet<T, kSize>;
      real[kSize / 2] = real_codelet<T, kSize>;
      inverse_real[kSize / 2] = inverse_real_codelet<T, kSize>;
    }
    if constexpr (kSize == kFftRadices[0] || kSize == kFftRadices[1] || kSize == kFftRadices[2]) {
      radix[kSize / 2] = radix_pass<T, kSize>;
    }
    if constexpr (kSize > 2) add<kSize - 2>();
  }
};

template <class T>
constexpr Codelets<T> kCodelets;

// Any size. `in` and `out` may be the same. Each level takes two vectors of scratch per point.
template <class T>
void complex_fft(Index size, const ComplexLine<T>& in, const ComplexLine<T>& out,
                 TwiddleTable<T> twiddles, T* scratch) {
  constexpr Index kSlot = 2 * kLanes<T>;
  if (size <= kLargestFftCodelet) return kCodelets<T>.complex[size / 2]({in, out});
  const int radix = first_radix(size);
  const Index rest = size / radix;
  kCodelets<T>.radix[radix / 2](in, rest, twiddles, scratch);
  for (int k = 0; k < radix; ++k) {
    complex_fft(rest, interleaved(scratch + k * rest * kSlot, kSlot, rest),
                out.subsequence(k, radix), {twiddles.data, twiddles.step * radix},
                scratch + size * kSlot);
  }
}

// One real line larger than a codelet. Its points are copied, since their count may be odd.
template <class T, bool kInverse>
void large_real_fft(Index size, const Lines<T>& line, const T* twiddles, T* scratch) {
  const Index half = size / 2;
  const auto z = interleaved(scratch, 2 * kLanes<T>, half);
  const auto bins = interleaved(line.frequencies, line.frequency_step, half + 1);
  T* const deeper = scratch + size * kLanes<T>;
  const TwiddleTable<T> half_twiddles{twiddles, 4};
  if constexpr (kInverse) {
    z.set(0, {bins.get(0).re + bins.get(1).re, bins.get(0).re - bins.get(1).re});
    for (Index k = 1; 2 * k <= half; ++k) {
      Complex<T> low = bins.get(k + 1);
      Complex<T> high = bins.get(half - k + 1);
      join_pair(low, high, twiddles[2 * k], twiddles[2 * k + 1]);
      z.set(k, low);
      z.set(half - k, high);
    }
    complex_fft(half, z.swapped(), z.swapped(), half_twiddles, deeper);
    for (Index n = 0; n < line.extent; ++n) {
      store(line.points + n * line.point_step, load(scratch + n * kLanes<T>));
    }
  } else {
    ComplexLine<T> in{line.points, line.points + line.point_step, 2 * line.point_step,
                      (line.extent + 1) / 2};
    if (line.extent % 2 != 0) {
      for (Index n = 0; n < line.extent; ++n) {
        store(scratch + n * kLanes<T>, load(line.points + n * line.point_step));
      }
      store(scratch + line.extent * kLanes<T>, Vec<T>{});
      in = interleaved(scratch, z.step, in.extent);
    }
    complex_fft(half, in, z, half_twiddles, deeper);
    bins.set(0, {z.get(0).re + z.get(0).im, Vec<T>{}});
    bins.set(1, {z.get(0).re - z.get(0).im, Vec<T>{}});
    for (Index k = 1; 2 * k <= half; ++k) {
      Complex<T> low = z.get(k);
      Complex<T> high = z.get(half - k);
      separate_pair(low, high, twiddles[2 * k], twiddles[2 * k + 1]);
      bins.set(k + 1, low);
      bins.set(half - k + 1, high);
    }
  }
}

template <class T, bool kInverse>
struct Method {
  static constexpr int kParts = 2;
  const Basis<T>& basis;
  T* line_scratch;

  static Slots grow(Slots slots, Index size) {
    return {2 * slots.real, slots.real * (size / 2 - 1) + slots.complex * size};
  }

  void real(int axis, const Lines<T>& lines) const {
    const Index size = basis.size[axis];
    if (size <= kLargestFftCodelet) {
      return (kInverse ? kCodelets<T>.inverse_real : kCodelets<T>.real)[size / 2](lines);
    }
    for (Index i = 0; i < lines.count; ++i) {
      Lines<T> line = lines;
      line.points += i * lines.point_next;
      line.frequencies += i * lines.frequency_next;
      large_real_fft<T, kInverse>(size, line, basis.twiddles[axis], line_scratch);
    }
  }

  void complex(int axis, const Lines<T>& lines) const {
    const Index size = basis.size[axis];
    const auto points = interleaved(lines.points, lines.point_step, lines.extent);
    const auto bins = interleaved(lines.frequencies, lines.frequency_step, size);
    const ComplexLines<T> all =
        kInverse
            ? ComplexLines<T>{bins.swapped(), points.swapped(), lines.frequency_next,
                              lines.point_next, lines.count}
            : ComplexLines<T>{points, bins, lines.point_next, lines.frequency_next, lines.count};
    if (size <= kLargestFftCodelet) return kCodelets<T>.complex[size / 2](all);
    for (Index i = 0; i < all.count; ++i) {
      complex_fft(size, all.in.shifted(i * all.in_next), all.out.shifted(i * all.out_next),
                  {basis.twiddles[axis], 2}, line_scratch);
    }
  }
};

template <class T, bool kInverse>
void transform(const Basis<T>& basis, const Tile<T>& tile, Spectrum<T> spectrum, T* scratch) {
  Index points = 1;
  for (int a = kAxes - basis.rank; a < kAxes; ++a) points *= basis.size[a];
  T* line_scratch = scratch + transform_scratch_vectors(points, basis.rank, 0) * kLanes<T>;
  run_passes<kInverse>(basis, tile, spectrum, scratch, Method<T, kInverse>{basis, line_scratch});
}

}  // namespace

template <class T>
constinit const FftKernels<T> Kernels<T>::fft = {transform<T, false>, transform<T, true>};
SPECCONV_INSTANTIATE_PART(fft);

}  // namespace specconv::kernels::SPECCONV_ISA
