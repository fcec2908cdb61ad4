// Copies that change the type.
#pragma once

#include "kernels/narrow.hpp"
#include "kernels/strided/copy.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <bool kTransposes>
void convert_matrix(Extent extent, TypedMatrix from, TypedMatrix to) {
  const auto copy = [&]<class From, class To>(From, To) {
    const Matrix<const From> source{static_cast<From*>(from.data), from.row_stride,
                                    from.column_stride};
    const Matrix<To> target{static_cast<To*>(to.data), to.row_stride, to.column_stride};
    constexpr bool kIsFloat16 = std::is_same_v<From, Float16> || std::is_same_v<To, Float16>;
    strided::copy<From, To, kTransposes && !kIsFloat16>(extent, source, target);
  };
  if (from.type == SC_FLOAT16) return copy(Float16{}, float{});
  if (to.type == SC_FLOAT16) return copy(float{}, Float16{});
  if (from.type == SC_FLOAT32) {
    return to.type == SC_FLOAT32 ? copy(float{}, float{}) : copy(float{}, Bfloat16{});
  }
  to.type == SC_FLOAT32 ? copy(Bfloat16{}, float{}) : copy(Bfloat16{}, Bfloat16{});
}

}  // namespace specconv::kernels::SPECCONV_ISA
