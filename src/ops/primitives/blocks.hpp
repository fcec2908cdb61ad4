// Cuts a kernel's work into blocks that fit the L1 cache. Formulas and sums take bfloat16 through
// such a block of float32.
#pragma once

#include "graph/frame.hpp"
#include "kernels/narrow.hpp"

namespace specconv::ops {

using kernels::AnyMatrix;
using kernels::Extent;

// Between two real types.
inline void copy_matrix(const graph::Frame& frame, Extent extent, AnyMatrix from, AnyMatrix to) {
  if (from.type != kBfloat16 && to.type != kBfloat16) return frame.kernels().copy(extent, from, to);
  frame.target.bfloat16_kernels->convert(
      extent, {from.data, dtype_of(from.type), from.row_stride, from.column_stride},
      {to.data, dtype_of(to.type), to.row_stride, to.column_stride});
}

inline AnyMatrix dense_matrix(void* block, sc_element_type type, Extent extent) {
  return {static_cast<std::byte*>(block), type, extent.columns, 1};
}

// The matrix itself or, if that is bfloat16, a copy in the block. What repeats is copied once.
inline AnyMatrix widened(const graph::Frame& frame, AnyMatrix matrix, Extent extent, float* block) {
  if (matrix.type != kBfloat16) return matrix;
  if (matrix.row_stride == 0) extent.rows = 1;
  if (matrix.column_stride == 0) extent.columns = 1;
  AnyMatrix copy = dense_matrix(block, SC_ELEMENT_FLOAT32, extent);
  copy_matrix(frame, extent, matrix, copy);
  if (matrix.row_stride == 0) copy.row_stride = 0;
  if (matrix.column_stride == 0) copy.column_stride = 0;
  return copy;
}

// Blocks of up to `elements`. Sums down the columns, and transposes, want several rows at a time.
inline Extent block_of(Extent whole, Index elements) {
  constexpr Index kLeastRows = 8;
  const Index columns = clamped<Index>(elements / lesser(whole.rows, kLeastRows), 1, whole.columns);
  return {elements / columns, columns};
}

// Calls body(row, column, extent).
template <class Body>
void for_each_block(Extent whole, Extent block, const Body& body) {
  for (Index row = 0; row < whole.rows; row += block.rows) {
    for (Index column = 0; column < whole.columns; column += block.columns) {
      body(row, column,
           Extent{lesser(block.rows, whole.rows - row),
                  lesser(block.columns, whole.columns - column)});
    }
  }
}

}  // namespace specconv::ops
