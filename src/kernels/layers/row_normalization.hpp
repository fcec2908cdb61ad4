// Layer normalisation over the channels of each pixel. A row stays in L1 for all of its passes.
#pragma once

#include "kernels/layers/normalization.hpp"

namespace specconv::kernels::SPECCONV_ISA::layers {

// Of term(offset, access) over a row.
template <class T, class Term>
SPECCONV_INLINE T mean_of(Index count, const Term& term) {
  Vec<T> sum{};
  for_vectors<T>({0, count}, [&](Index i, auto access)
                                 SPECCONV_INLINE_LAMBDA { sum += access.keep(term(i, access)); });
  return sum_lanes<T>(sum) / static_cast<T>(count);
}

template <class T>
struct StandardRow {
  const T* x;
  T mean = 0, inverse_deviation = 1;

  SPECCONV_INLINE StandardRow(const RowNormalization<T>& norm, Index row)
      : x(norm.x + row * norm.channels) {
    mean = mean_of<T>(norm.channels, *this);
    const T variance = mean_of<T>(norm.channels, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      return (*this)(i, access) * (*this)(i, access);
    });
    inverse_deviation = 1 / square_root<T>(splat(variance + norm.epsilon))[0];
  }

  template <class Access>
  SPECCONV_INLINE Vec<T> operator()(Index i, Access access) const {
    return (access.get(x + i) - mean) * inverse_deviation;
  }
};

template <class T>
void row_norm(const RowNormalization<T>& norm, Range rows, T* y) {
  const RowNormalization<T> n = norm;
  for (Index row = rows.begin; row < rows.end; ++row) {
    const StandardRow<T> standard(n, row);
    for_vectors<T>({0, n.channels}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      access.put(y + row * n.channels + i,
                 standard(i, access) * access.get(n.scale + i) + access.get(n.bias + i));
    });
  }
}

template <class T>
void row_norm_grad(const RowNormalization<T>& norm, Range rows, const T* dy, T* dx, T* sums) {
  const RowNormalization<T> n = norm;
  for (Index row = rows.begin; row < rows.end; ++row) {
    const StandardRow<T> standard(n, row);
    const T* const given = dy + row * n.channels;
    const auto scaled = [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      return access.get(given + i) * access.get(n.scale + i);
    };
    const T offset = mean_of<T>(n.channels, scaled);
    const T slope = mean_of<T>(n.channels, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      return scaled(i, access) * standard(i, access);
    });
    for_vectors<T>({0, n.channels}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      const Vec<T> x = standard(i, access);
      add_to(sums + i, access.get(given + i) * x, access);
      add_to(sums + n.channels + i, access.get(given + i), access);
      if (dx == nullptr) return;
      access.put(dx + row * n.channels + i,
                 (scaled(i, access) - offset - slope * x) * standard.inverse_deviation);
    });
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::layers
