// Contract of the products that read and write a caller's tensors where they lie. Tables of
// offsets stand in for strides, so one product serves any window, stride and pass.
#pragma once

#include <cstdint>

#include "base/isa.hpp"
#include "kernels/epilogue.hpp"

namespace specconv::kernels {

// What the left operand gives to the lanes of a vector of columns.
enum class Spread {
  kScalar,  // one element for all columns: a matrix product
  kVector,  // each column its own element: depthwise
  kMember,  // each group of columns one element of its own group: small groups
};

// One term of every sum. Offsets are in elements.
struct Term {
  std::int32_t left;
  std::int32_t right;
  std::int32_t member;  // for Spread::kMember
};

// What to prefetch, as distances in elements from what a block of sums reads or writes.
struct Ahead {
  static constexpr int kMostLeft = 4;

  // From each row. Spread::kScalar reads only the first, from each term of a window that slides.
  Index left[kMostLeft];
  int left_count;
  // 0 for none. It costs a matrix product a tenth of its speed, and the CPU finds long runs itself.
  Index right;
  Index out;       // and the residual
  bool skips_out;  // for results that are likely to be in L2 already
};

// Columns come in panels of `panel_vectors` vectors. For column c, which is number i of panel p:
//
//   out[out_rows[r] + p * out_panel_stride + i] = sum over terms t of
//       left[left_rows[r] + t.left + s] * right[t.right + p * right_panel_stride + i]
//
// where s is 0, or c, or c - c % group_size + t.member, as the spread says. Nothing is read or
// written past the last column. A sum's bits depend only on its own terms and their order.
// All three tensors hold T, except for the kernels of narrow.hpp.
template <class T>
struct PlacedProduct {
  Index rows, columns, panel_vectors;
  const Term* terms;
  Index term_count;  // may be 0
  const void* left;
  const Index* left_rows;
  const void* right;
  Index right_panel_stride;
  void* out;
  const Index* out_rows;
  Index out_panel_stride;
  int group_size;   // a power of two below the lanes, for Spread::kMember
  bool accumulate;  // add the sums to `out`, before any epilogue
  Ahead ahead;
  // May be null. With one, the panels of `out` must follow each other without a gap.
  const Epilogue<T>* epilogue;
  bool rows_are_channels;  // else the epilogue's channels are columns; needs Spread::kScalar
  sc_dtype out_type;       // only the kernels of narrow.hpp read it
};

// With this, each row of a product stands for a line of positions, and each term for a row of a
// window's taps. The window slides along the line, so one load of the left operand serves every tap
// that meets it. For position x and tap j, let i = x * stride + j. Then
//
//   out gains x * out_step, left gains i * left_step, and right gains j * right_step
//
// and the sum runs over the terms, and within each over the taps whose i is `inside`. The others
// meet padding, and are not read.
struct Slide {
  Index positions;
  Index taps, stride;
  Range inside;
  Index out_step, left_step, right_step;

  // Scalar kernels never slide, and a small device has no flash to spare for an empty table.
  static constexpr Index kMostTaps = kBaselineIsa != SC_ISA_SCALAR ? 7 : 0, kMostStride = 2;
};

// to[c / width * strip_stride + r * width + c % width] = from[rows[r] + c]
template <class T>
struct StripCopy {
  const void* from;
  const Index* rows;
  Index count, columns;
  Index width;  // whole vectors
  T* to;
  Index strip_stride;
  sc_dtype from_type = SC_FLOAT32;  // only the kernels of narrow.hpp read it
};

inline constexpr int kMostPanelVectors = 4;

template <class T>
struct PlacedKernel {
  void (*multiply)(const PlacedProduct<T>&);  // null where the instruction set is too narrow
  void (*copy)(const StripCopy<T>&);          // of the dense kernel alone
  int panel_vectors;                          // the most
  int block_rows[kMostPanelVectors + 1];      // held in registers, by a panel's vectors
  // By taps and stride, and null for most. Its channels are columns, the panels of `out` follow
  // each other without a gap, and it ignores `ahead.right`.
  void (*slide[Slide::kMostTaps + 1][Slide::kMostStride + 1])(const PlacedProduct<T>&,
                                                              const Slide&);
  int slide_positions;  // held in registers
};

}  // namespace specconv::kernels
