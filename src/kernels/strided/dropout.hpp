// Dropout, by a hash of each element's number.
#pragma once

#include "kernels/strided.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// Two rounds of multiplying and folding, with half of the key entering before each.
SPECCONV_INLINE std::uint32_t hash(std::uint32_t number, std::uint64_t key) {
  std::uint32_t x = (number + static_cast<std::uint32_t>(key)) * 0x9E3779B1U;
  x = (x ^ x >> 16 ^ static_cast<std::uint32_t>(key >> 32)) * 0x85EBCA6BU;
  x = (x ^ x >> 13) * 0xC2B2AE35U;
  return x ^ x >> 16;
}

template <class T>
void drop(const Dropping& dropping, Extent extent, Matrix<const T> from, Matrix<T> to) {
  const Dropping d = dropping;  // a copy, which stores cannot alias
  const auto scale = static_cast<T>(1 / (1 - d.rate));
  const auto threshold = static_cast<std::uint32_t>(d.rate * 0x1p32);
  for (Index row = 0; row < extent.rows; ++row) {
    std::uint32_t number = d.first + static_cast<std::uint32_t>(row) * d.row_step;
    for (Index i = 0; i < extent.columns; ++i, number += d.column_step)
      *to.at(row, i) =
          *from.at(row, i) * (scale * static_cast<T>(hash(number, d.key) >= threshold));
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided
