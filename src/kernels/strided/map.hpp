// A formula on each element. It goes a block at a time, so that its stages meet in the L1 cache.
#pragma once

#include "kernels/strided/copy.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// The rows of an operand whose column stride is 1 or, if it repeats, 0.
template <bool kRepeats>
struct Rows {
  const float* row;
  Index stride;

  template <class Access>
  SPECCONV_INLINE Floats get(Index column, Access access) const {
    return kRepeats ? splat(*row) : access.get(row + column);
  }
};

template <Binary kKind, bool kRepeatsB, bool kRepeatsC>
void combine_rows(Extent extent, const MapOperands& operands, float low, float high) {
  Rows<false> a{operands.a.data, operands.a.row_stride};
  Rows<kRepeatsB> b{operands.b.data, operands.b.row_stride};
  Rows<kRepeatsC> c{operands.c.data, operands.c.row_stride};
  const Matrix<float> out = operands.out;
  for (Index row = 0; row < extent.rows; ++row) {
    float* const to = out.at(row);
    layers::for_vectors<float>(
        {0, extent.columns}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
          const Floats sum = combine<kKind>(a.get(i, access), b.get(i, access)) + c.get(i, access);
          access.put(to + i, clip_to(sum, low, high));
        });
    a.row += a.stride, b.row += b.stride, c.row += c.stride;
  }
}

template <Binary kKind>
void combine_block(Extent extent, const MapOperands& operands, float low, float high) {
  static constexpr decltype(&combine_block<kKind>) kForms[2][2] = {
      {combine_rows<kKind, false, false>, combine_rows<kKind, false, true>},
      {combine_rows<kKind, true, false>, combine_rows<kKind, true, true>}};
  kForms[operands.b.column_stride == 0][operands.c.column_stride == 0](extent, operands, low, high);
}

template <Unary kKind>
void evaluate_block(Extent extent, Matrix<const float> from, Matrix<float> to, Function function) {
  for (Index row = 0; row < extent.rows; ++row) {
    const float* const source = from.at(row);
    float* const out = to.at(row);
    Index done = 0;
    if constexpr (kKind == Unary::kSwish || kKind == Unary::kSwishSlope || kKind == Unary::kGelu) {
      using Several = Abreast<float, kMostAbreast>;
      for (; done + kMostAbreast * kWidth <= extent.columns; done += kMostAbreast * kWidth) {
        const Several x = Several::of(
            [&](int i) SPECCONV_INLINE_LAMBDA { return load(source + done + i * kWidth); });
        const Several y = evaluate<kKind>(x, function);
        for (int i = 0; i < kMostAbreast; ++i) store(out + done + i * kWidth, y[i]);
      }
    }
    layers::for_vectors<float>(
        {done, extent.columns}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
          access.put(out + i, evaluate<kKind, 1>({access.get(source + i)}, function)[0]);
        });
  }
}

#define SPECCONV_COMBINER(name) combine_block<Binary::k##name>,
#define SPECCONV_EVALUATOR(name) evaluate_block<Unary::k##name>,
inline constexpr decltype(&combine_block<Binary::kNone>) kCombiners[] = {
    combine_block<Binary::kNone>, SPECCONV_FOR_EACH_BINARY(SPECCONV_COMBINER)};
inline constexpr decltype(&evaluate_block<Unary::kNone>) kEvaluators[] = {
    evaluate_block<Unary::kNone>, SPECCONV_FOR_EACH_UNARY(SPECCONV_EVALUATOR)};
#undef SPECCONV_COMBINER
#undef SPECCONV_EVALUATOR

// No column stride is past 1, and those of `a` and `out` are 1.
inline void map_block(const Formula& formula, Extent extent, MapOperands operands) {
  static constexpr float kNothing = -0.0F;  // adding it changes no number, not even zero's sign
  const Function& function = formula.function;
  const bool combines = formula.binary != Binary::kNone || operands.c.data != nullptr;
  if (combines) {
    if (operands.b.data == nullptr) operands.b = {&kNothing};
    if (operands.c.data == nullptr) operands.c = {&kNothing};
    const bool clips = function.kind == Unary::kClip;
    kCombiners[static_cast<int>(formula.binary)](
        extent, operands, clips ? function.alpha : -kInfinity, clips ? function.beta : kInfinity);
    if (clips || function.kind == Unary::kNone) return;
    operands.a = operands.out;
  }
  kEvaluators[static_cast<int>(function.kind)](extent, operands.a, operands.out, function);
}

inline void map(const Formula& formula, Extent extent, MapOperands all) {
  const bool commutes = formula.binary == Binary::kAdd || formula.binary == Binary::kMul;
  if (commutes && all.a.column_stride == 0) all = {all.b, all.a, all.c, all.out};
  constexpr Index kBlockElements = 1024;
  const auto is_one_row = [&](Matrix<const float> matrix) {
    return matrix.row_stride == extent.columns * matrix.column_stride;
  };
  if (is_one_row(all.a) && is_one_row(all.b) && is_one_row(all.c) && is_one_row(all.out)) {
    extent = {1, extent.rows * extent.columns};
  }
  const auto is_scattered = [](Matrix<const float> matrix) {
    return matrix.column_stride != 0 && matrix.column_stride != 1;
  };
  const bool stages = all.a.column_stride != 1 || is_scattered(all.b) || is_scattered(all.c) ||
                      all.out.column_stride != 1;
  // A transpose needs a vector's worth of rows.
  const Index columns =
      lesser(extent.columns, kBlockElements / (stages ? lesser(kWidth, extent.rows) : 1));
  const Index rows = kBlockElements / columns;
  alignas(kCacheLineBytes) float stage[4][kBlockElements];
  for (Index row = 0; row < extent.rows; row += rows) {
    for (Index column = 0; column < extent.columns; column += columns) {
      const Extent block{lesser(rows, extent.rows - row), lesser(columns, extent.columns - column)};
      const auto gathered = [&](Matrix<const float> matrix, float* to,
                                bool must_spread = false) -> Matrix<const float> {
        if (!is_scattered(matrix) && !(must_spread && matrix.column_stride == 0))
          return matrix.from(row, column);
        copy(block, matrix.from(row, column), {to, columns, 1});
        return {to, columns, 1};
      };
      const Matrix<float> out = all.out.from(row, column), staged{stage[3], columns, 1};
      map_block(formula, block,
                {gathered(all.a, stage[0], true), gathered(all.b, stage[1]),
                 gathered(all.c, stage[2]), out.column_stride == 1 ? out : staged});
      if (out.column_stride != 1) copy(block, staged, out);
    }
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided
