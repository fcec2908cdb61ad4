// The epilogue on its own, for results that are already in memory.
#include "kernels/epilogue/vectors.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

// A sum of this many terms keeps nearly all of its bits.
constexpr Index kMomentRun = 64;

// Each lane sums the distances of its values from its first one, and their squares.
template <class T>
struct Moments {
  Vec<T> origin, sum{}, squares{};

  SPECCONV_INLINE explicit Moments(Vec<T> first) {
    // An infinite origin would make NaN of an infinite sum.
    origin = blend<T>(first * 0 == 0, first);
  }

  SPECCONV_INLINE void add(Vec<T> distance) {
    sum += distance;
    squares += distance * distance;
  }

  // With `step` 0, all lanes are of one channel.
  SPECCONV_INLINE void add_to(Index count, Index lanes, Index step, double* to_sums,
                              double* to_squares) const {
    T own[3][kLanes<T>];
    store(own[0], origin);
    store(own[1], sum);
    store(own[2], squares);
    for (Index l = 0; l < lanes; ++l) {
      const double start = own[0][l];
      const double total = start * static_cast<double>(count) + own[1][l];
      to_sums[l * step] += total;
      to_squares[l * step] += own[2][l] + start * (total + own[1][l]);
    }
  }
};

// Adds the moments of `count` vectors, `stride` apart, whose lanes are channels if `step` is 1.
template <class T>
SPECCONV_INLINE void add_strip(const T* first, Index count, Index stride, Index lanes, Index step,
                               double* sums, double* squares) {
  const unsigned bits = bit_range(0, lanes);
  Moments<T> moments(load_lanes(first, bits));
  for (Index i = 0; i < count; ++i)
    moments.add(load_lanes(first + i * stride, bits) - moments.origin);
  moments.add_to(count, lanes, step, sums, squares);
}

template <class T>
void add_moments(const ResultRows<const T>& results, double* sums, double* squares) {
  const auto [data, rows, row_stride, columns, columns_are_channels] = results;
  constexpr Index kWidth = kLanes<T>;
  if (columns_are_channels) {
    for (Index row = 0; row < rows; row += kMomentRun) {
      for (Index c = 0; c < columns; c += kWidth) {
        add_strip(data + row * row_stride + c, lesser(kMomentRun, rows - row), row_stride,
                  lesser(kWidth, columns - c), 1, sums + c, squares + c);
      }
    }
    return;
  }
  const Index vectors = columns / kWidth;
  for (Index row = 0; row < rows; ++row) {
    const T* first = data + row * row_stride;
    for (Index v = 0; v < vectors; v += kMomentRun) {
      add_strip(first + v * kWidth, lesser(kMomentRun, vectors - v), kWidth, kWidth, 0, sums,
                squares);
    }
    if (const Index rest = columns % kWidth; rest > 0) {
      add_strip(first + vectors * kWidth, 1, 0, rest, 0, sums, squares);
    }
  }
}

template <class T>
void finish_rows(const ResultRows<T>& results, const Epilogue<T>& epilogue) {
  const ResultRows<T> r = results;  // copies, which stores cannot alias
  const Epilogue<T> e = epilogue;
  with_activation(e, [&](const auto activate) SPECCONV_INLINE_LAMBDA {
    for (Index row = 0; row < r.rows; ++row) {
      const Index start = row * r.row_stride;
      for_vectors<T>({0, r.columns}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
        const auto of_channel = [&](const T* values, T otherwise) SPECCONV_INLINE_LAMBDA {
          if (values == nullptr) return splat(otherwise);
          return r.columns_are_channels ? access.get(values + i) : splat(*values);
        };
        Vec<T> x = access.get(r.data + start + i) * of_channel(e.scale, 1) + of_channel(e.bias, 0);
        if (e.residual != nullptr) x += access.get(typed<T>(e.residual) + start + i);
        access.put(r.data + start + i, activate(x));
      });
    }
  });
}

}  // namespace

SPECCONV_INSTANTIATE(activate_vectors);

template <class T>
constinit const EpilogueKernels<T> Kernels<T>::epilogue = {finish_rows<T>, finish_and_scatter<T>,
                                                           add_moments<T>};
SPECCONV_INSTANTIATE_PART(epilogue);

}  // namespace specconv::kernels::SPECCONV_ISA
