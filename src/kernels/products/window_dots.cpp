#include "kernels/window_dots.hpp"

#include "kernels/products/dots.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

template <class T>
struct Windows {
  WindowDots<T> p;

  SPECCONV_INLINE Index rows() const { return p.rows; }
  SPECCONV_INLINE Index columns() const { return p.filters; }
  SPECCONV_INLINE const T* row(Index r) const { return p.source + p.source_rows[r]; }
  SPECCONV_INLINE const T* column(Index f) const { return p.weights + f * p.filter_stride; }

  template <class Body>
  SPECCONV_INLINE void for_each_run(const Body& body) const {
    for (Index i = 0; i < p.run_count; ++i)
      body(p.runs[i].source, p.runs[i].filter, p.runs[i].terms);
  }

  SPECCONV_INLINE void put(Index f, Index first, const T* sums, Index count) const {
    const T bias = p.bias != nullptr ? p.bias[f] : 0;
    for (Index i = 0; i < count; ++i)
      p.out[p.out_rows[first + i] + f * p.out_stride] = sums[i] + bias;
  }
};

}  // namespace

template <class T>
void multiply_windows(const WindowDots<T>& dots) {
  DotBlocks<T, Windows<T>>::multiply({dots});
}
template void multiply_windows(const WindowDots<float>&);
template void multiply_windows(const WindowDots<double>&);

}  // namespace specconv::kernels::SPECCONV_ISA
