// A kernel's operand that may be narrow. Formulas and sums take it through a block of float32 in
// the L1 cache.
#pragma once

#include "graph/frame.hpp"

namespace specconv::ops::strided {

template <class T>
struct Operand {
  kernels::Matrix<T> matrix;
  bool is_narrow = false;

  Operand from(Index row, Index column) const {
    if (matrix.data == nullptr) return *this;
    const auto [data, row_stride, column_stride] = matrix;
    return {{advanced(data, row * row_stride + column * column_stride, is_narrow), row_stride,
             column_stride},
            is_narrow};
  }

  kernels::TypedMatrix typed() const {
    return {matrix.data, is_narrow ? sc_dtype{SC_BFLOAT16} : sc_dtype{SC_FLOAT32},
            matrix.row_stride, matrix.column_stride};
  }

  // Itself, or a copy in the block. What repeats is copied once.
  kernels::Matrix<const T> read(const kernels::NarrowKernels* narrow, kernels::Extent extent,
                                T* block) const {
    if (!is_narrow) return matrix;
    if (matrix.row_stride == 0) extent.rows = 1;
    if (matrix.column_stride == 0) extent.columns = 1;
    narrow->convert(extent, typed(), Operand{{block, extent.columns, 1}}.typed());
    return {block, matrix.row_stride != 0 ? extent.columns : 0, matrix.column_stride != 0 ? 1 : 0};
  }

  // Where a kernel should write its results, which finish() then takes from there.
  kernels::Matrix<T> target(kernels::Extent extent, T* block) const {
    return is_narrow ? kernels::Matrix<T>{block, extent.columns, 1} : matrix;
  }
  void finish(const kernels::NarrowKernels* narrow, kernels::Extent extent, T* block) const {
    if (is_narrow) narrow->convert(extent, Operand{target(extent, block)}.typed(), typed());
  }
};

// Blocks of up to `elements`. Sums down the columns, and transposes, want several rows at a time.
inline kernels::Extent block_of(kernels::Extent whole, Index elements) {
  constexpr Index kLeastRows = 8;
  const Index columns = lesser(whole.columns, elements / lesser(whole.rows, kLeastRows));
  return {elements / columns, columns};
}

// Calls body(row, column, extent).
template <class Body>
void for_each_block(kernels::Extent whole, kernels::Extent block, const Body& body) {
  for (Index row = 0; row < whole.rows; row += block.rows) {
    for (Index column = 0; column < whole.columns; column += block.columns) {
      body(row, column,
           kernels::Extent{lesser(block.rows, whole.rows - row),
                           lesser(block.columns, whole.columns - column)});
    }
  }
}

}  // namespace specconv::ops::strided
