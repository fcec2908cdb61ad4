// Max and average pooling, with samples or channels in the lanes.
#pragma once

#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA::layers {

// The taps of one output that lie inside the image. With kHalving they are always two by two.
template <bool kHalving>
struct Window {
  Index corner;  // the offset of tap (0, 0), which may lie in the padding
  Index row_stride, column_stride, width;
  Range rows, columns;

  // Calls body(offset, tap number) row by row.
  template <class Body>
  SPECCONV_INLINE void for_taps(const Body& body) const {
    if constexpr (kHalving) {
      static_for<4>([&](auto tap) SPECCONV_INLINE_LAMBDA {
        body(corner + tap / 2 * row_stride + tap % 2 * column_stride, Index{tap});
      });
    } else {
      for (Index y = rows.begin; y < rows.end; ++y) {
        for (Index x = columns.begin; x < columns.end; ++x) {
          body(corner + y * row_stride + x * column_stride, y * width + x);
        }
      }
    }
  }

  SPECCONV_INLINE Index first_tap() const {
    return kHalving ? 0 : rows.begin * width + columns.begin;
  }
};

// Calls body(output offset, window, access) for each vector of the output.
template <class T, bool kHalving, class Body>
SPECCONV_INLINE void for_windows(const Pooling& pooling, const Body& body) {
  const Pooling p = pooling;  // a copy, which stores cannot alias
  const Index row_stride = p.input[1] * p.inner;
  Index out = 0;
  for (Index plane = 0; plane < p.planes; ++plane) {
    for (Index y = 0; y < p.output[0]; ++y) {
      const Index top = y * p.stride[0] - p.padding[0];
      const Range rows{greater<Index>(-top, 0), lesser(p.kernel[0], p.input[0] - top)};
      for (Index x = 0; x < p.output[1]; ++x, out += p.inner) {
        const Index left = x * p.stride[1] - p.padding[1];
        const Range columns{greater<Index>(-left, 0), lesser(p.kernel[1], p.input[1] - left)};
        const Index corner = (plane * p.input[0] + top) * row_stride + left * p.inner;
        for_vectors<T>({0, p.inner}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
          body(out + i,
               Window<kHalving>{corner + i, row_stride, p.inner, p.kernel[1], rows, columns},
               access);
        });
      }
    }
  }
}

// Whether two-by-two windows tile the input exactly.
SPECCONV_INLINE bool is_halving(const Pooling& p) {
  bool halving = true;
  for (int axis = 0; axis < 2; ++axis) {
    halving = halving && p.kernel[axis] == 2 && p.stride[axis] == 2 && p.padding[axis] == 0 &&
              p.input[axis] == 2 * p.output[axis];
  }
  return halving;
}

template <class T, class Body>
SPECCONV_INLINE void gather_windows(const Pooling& p, const Body& body) {
  if (is_halving(p)) return for_windows<T, true>(p, body);
  for_windows<T, false>(p, body);
}

// share(output offset, tap number, access) is what one tap of one window adds to the gradient.
template <class T, class Share>
SPECCONV_INLINE void scatter_windows(const Pooling& p, T* in_grad, const Share& share) {
  if (is_halving(p)) {
    return for_windows<T, true>(p, [=](Index out, auto window, auto access) SPECCONV_INLINE_LAMBDA {
      window.for_taps([&](Index at, Index tap) SPECCONV_INLINE_LAMBDA {
        access.put(in_grad + at, share(out, tap, access));
      });
    });
  }
  __builtin_memset(in_grad, 0, sizeof(T) * p.planes * p.input[0] * p.input[1] * p.inner);
  for_windows<T, false>(p, [=](Index out, auto window, auto access) SPECCONV_INLINE_LAMBDA {
    window.for_taps([&](Index at, Index tap) SPECCONV_INLINE_LAMBDA {
      access.put(in_grad + at, access.get(in_grad + at) + share(out, tap, access));
    });
  });
}

template <class T>
void max_pool(const Pooling& p, const T* in, T* out, T* choice) {
  // ReLU is one more tap, of value zero, that comes first and takes no gradient.
  const bool relu = p.after_relu;
  const Vec<T> floor = splat(relu ? T(0) : -static_cast<T>(__builtin_inf()));
  gather_windows<T>(p, [=](Index to, auto window, auto access) SPECCONV_INLINE_LAMBDA {
    Vec<T> best = floor;
    Vec<T> winner = splat(static_cast<T>(relu ? -1 : window.first_tap()));
    window.for_taps([&](Index at, Index tap) SPECCONV_INLINE_LAMBDA {
      const Vec<T> value = access.get(in + at);
      winner = blend<T>(value > best, splat(static_cast<T>(tap)), winner);
      best = blend<T>(value > best, value, best);
      best = blend<T>(value != value, value, best);  // NOLINT(misc-redundant-expression): NaN
    });
    access.put(out + to, best);
    if (choice != nullptr) access.put(choice + to, winner);
  });
}

template <class T>
void max_pool_grad(const Pooling& p, const T* out_grad, const T* choice, T* in_grad) {
  scatter_windows(p, in_grad, [=](Index out, Index tap, auto access) SPECCONV_INLINE_LAMBDA {
    return blend<T>(access.get(choice + out) == static_cast<T>(tap), access.get(out_grad + out));
  });
}

template <class T>
void average_pool(const Pooling& p, const T* in, T* out) {
  const T scale = 1 / static_cast<T>(p.kernel[0] * p.kernel[1]);
  gather_windows<T>(p, [=](Index to, auto window, auto access) SPECCONV_INLINE_LAMBDA {
    Vec<T> sum{};
    window.for_taps([&](Index at, Index) SPECCONV_INLINE_LAMBDA { sum += access.get(in + at); });
    access.put(out + to, sum * scale);
  });
}

template <class T>
void average_pool_grad(const Pooling& p, const T* out_grad, T* in_grad) {
  const T scale = 1 / static_cast<T>(p.kernel[0] * p.kernel[1]);
  scatter_windows(p, in_grad, [=](Index out, Index, auto access) SPECCONV_INLINE_LAMBDA {
    return access.get(out_grad + out) * scale;
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA::layers
