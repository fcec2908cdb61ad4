// The activation alone, on rows that have just been stored.
#pragma once

#include "kernels/epilogue/activation.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class S, int kRows, class T = Computed<S>>
void silu_rows(S* first, const Index* offsets, Index rows, Index columns) {
  for (; rows >= kRows; rows -= kRows, offsets += kRows) {
    S* starts[kRows];
    for (int r = 0; r < kRows; ++r) starts[r] = first + offsets[r];
    for_vectors<T>({0, columns}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      const auto results = silu(Abreast<T, kRows>::of(
          [&](int r) SPECCONV_INLINE_LAMBDA { return access.get(starts[r] + i); }));
      SPECCONV_UNROLL
      for (int r = 0; r < kRows; ++r) access.put(starts[r] + i, results[r]);
    });
  }
  if constexpr (kRows > 1) silu_rows<S, kRows - 1>(first, offsets, rows, columns);
}

template <class S>
void activate_rows(S* first, const Index* offsets, Index rows, Index columns,
                   const Epilogue<Computed<S>>& epilogue) {
  using T = Computed<S>;
  if (sizeof(T) == 4 && epilogue.activation == SC_ACTIVATION_SILU) {
    constexpr int kRows = sizeof(T) == 4 && kMostAbreast > 1 ? 6 : 1;  // as most blocks have
    return silu_rows<S, kRows>(first, offsets, rows, columns);
  }
  with_activation(epilogue, [&](const auto activate) SPECCONV_INLINE_LAMBDA {
    for (Index row = 0; row < rows; ++row) {
      S* const start = first + offsets[row];
      for_vectors<T>({0, columns}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
        access.put(start + i, activate(access.get(start + i)));
      });
    }
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA
