// An operation on each element. Its loops take elements that lie side by side, and any others come
// through a block in the L1 cache.
#pragma once

#include "kernels/strided/copy.hpp"
#include "kernels/typed/elements.hpp"

namespace specconv::kernels::SPECCONV_ISA::any_type {

using Loop = void (*)(Index count, const void* a, const void* b, const void* c, void* out);

template <Exact kOperation, class T>
void operate_on(Index count, const void* first, const void* second, const void* third, void* out) {
  const T *const a = typed<T>(first), *const b = typed<T>(second != nullptr ? second : first);
  for (Index i = 0; i < count; ++i) {
    const T x = a[i], y = b[i];
    if constexpr (kOperation == Exact::kWhere) {
      typed<T>(out)[i] = typed<std::uint8_t>(third)[i] != 0 ? x : y;
    } else {
      typed<decltype(operate<kOperation>(x, y))>(out)[i] = operate<kOperation>(x, y);
    }
  }
}

template <class From, class To>
void cast_all(Index count, const void* from, const void*, const void*, void* to) {
  if constexpr (sizeof(From) == 2 || sizeof(To) == 2) {
    strided::copy<From, To, false>({1, count}, {typed<From>(from), 0, 1}, {typed<To>(to), 0, 1});
  } else {
    for (Index i = 0; i < count; ++i) typed<To>(to)[i] = cast<To>(typed<From>(from)[i]);
  }
}

inline Loop loop_for(Exact operation, sc_element_type from, sc_element_type to) {
  if (from == SC_ELEMENT_FLOAT16) return cast_all<Float16, float>;
  if (from == SC_ELEMENT_BFLOAT16) return cast_all<Bfloat16, float>;
  if (to == SC_ELEMENT_FLOAT16) return cast_all<float, Float16>;
  if (to == SC_ELEMENT_BFLOAT16) return cast_all<float, Bfloat16>;
  return with_type(from, [&]<class T>(T) {
    Loop loop = with_type(to, []<class To>(To) { return Loop{cast_all<T, To>}; });
    if (to == SC_ELEMENT_BOOL) loop = cast_all<T, bool>;
    with_operation<static_cast<int>(Exact::kCast)>(
        operation, [&](auto known) { loop = operate_on<known(), T>; });
    return loop;
  });
}

inline void map(Exact operation, Extent whole, const MapMatrices& operands) {
  constexpr int kOut = 3;
  constexpr Index kBlockBytes = kVectorBytes > 0 ? 4096 : 256, kLongRow = 64, kSquare = 16;
  const AnyMatrix* const all[] = {&operands.a, &operands.b, &operands.c, &operands.out};
  const Loop loop = loop_for(operation, operands.a.type, operands.out.type);
  Index widest = 1;
  bool repeats = false, is_scattered = false;
  for (const AnyMatrix* matrix : all) {
    if (matrix->data == nullptr) continue;
    widest = greater(widest, element_bytes(matrix->type));
    repeats |= matrix->column_stride == 0;
    is_scattered |= matrix->column_stride != 0 && matrix->column_stride != 1;
  }
  const Index room = kBlockBytes / widest;
  Extent block{1, repeats ? lesser(whole.columns, room) : whole.columns};
  if (is_scattered || whole.columns < kLongRow) {
    block.columns = lesser(whole.columns, room / lesser(whole.rows, kSquare));
    block.rows = room / block.columns;
  }

  alignas(kCacheLineBytes) std::byte stage[4][kBlockBytes];
  struct {
    const std::byte* source;
    Extent extent;
  } held[4] = {};  // so that what repeats is staged once
  for (Index row = 0; row < whole.rows; row += block.rows) {
    for (Index column = 0; column < whole.columns; column += block.columns) {
      const Extent extent{lesser(block.rows, whole.rows - row),
                          lesser(block.columns, whole.columns - column)};
      const auto staged = [&](int i) {
        return AnyMatrix{stage[i], all[i]->type, extent.columns, 1};
      };
      const auto dense = [&](int i) -> std::byte* {
        if (all[i]->data == nullptr) return nullptr;
        const AnyMatrix part = all[i]->from(row, column);
        if (part.column_stride == 1 && (extent.rows == 1 || part.row_stride == extent.columns))
          return part.data;
        if (i != kOut && (held[i].source != part.data || held[i].extent.rows < extent.rows ||
                          held[i].extent.columns != extent.columns)) {
          move_bits(extent, part, staged(i));
          held[i] = {part.data, extent};
        }
        return stage[i];
      };
      std::byte* const out = dense(kOut);
      loop(extent.rows * extent.columns, dense(0), dense(1), dense(2), out);
      if (out == stage[kOut]) move_bits(extent, staged(kOut), operands.out.from(row, column));
    }
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::any_type
