// A formula on each element. It goes a block at a time, so that its stages meet in the L1 cache.
#pragma once

#include "kernels/strided/copy.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// The rows of an operand whose column stride is 1 or, if it repeats, 0.
template <class T, bool kRepeats>
struct Rows {
  const T* row;
  Index stride, column_stride;

  template <class Access>
  SPECCONV_INLINE Vec<T> get(Index column, Access access) const {
    if constexpr (kIsScalar) column *= column_stride;
    return kRepeats ? splat(*row) : access.get(row + column);
  }
};

template <class T, Binary kKind, bool kRepeatsB, bool kRepeatsC>
void combine_rows(Extent extent, const MapOperands<T>& operands, T low, T high) {
  Rows<T, false> a{operands.a.data, operands.a.row_stride, 1};
  Rows<T, kRepeatsB> b{operands.b.data, operands.b.row_stride, operands.b.column_stride};
  Rows<T, kRepeatsC> c{operands.c.data, operands.c.row_stride, operands.c.column_stride};
  const Matrix<T> out = operands.out;
  for (Index row = 0; row < extent.rows; ++row) {
    T* const to = out.at(row);
    for_vectors<T>({0, extent.columns}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      const Vec<T> sum = combine<kKind>(a.get(i, access), b.get(i, access)) + c.get(i, access);
      access.put(to + i, clip_to(sum, low, high));
    });
    a.row += a.stride, b.row += b.stride, c.row += c.stride;
  }
}

template <class T, Binary kKind>
void combine_block(Extent extent, const MapOperands<T>& operands, T low, T high) {
  if constexpr (kIsScalar) return combine_rows<T, kKind, false, false>(extent, operands, low, high);
  static constexpr decltype(&combine_block<T, kKind>) kForms[2][2] = {
      {combine_rows<T, kKind, false, false>, combine_rows<T, kKind, false, true>},
      {combine_rows<T, kKind, true, false>, combine_rows<T, kKind, true, true>}};
  kForms[operands.b.column_stride == 0][operands.c.column_stride == 0](extent, operands, low, high);
}

template <class T, Unary kKind>
void evaluate_block(Extent extent, const MapOperands<T>& operands, Function function) {
  for (Index row = 0; row < extent.rows; ++row) {
    const T* const source = operands.a.at(row);
    T* const out = operands.out.at(row);
    Index done = 0;
    if constexpr (!kIsScalar &&
                  (kKind == Unary::kSwish || kKind == Unary::kSwishSlope || kKind == Unary::kGelu ||
                   kKind == Unary::kGeluSlope || kKind == Unary::kTanhGelu)) {
      using Several = Abreast<T, kMostAbreast>;
      for (; done + kMostAbreast * kWidth<T> <= extent.columns; done += kMostAbreast * kWidth<T>) {
        const Several x = Several::of(
            [&](int i) SPECCONV_INLINE_LAMBDA { return load(source + done + i * kWidth<T>); });
        const Several y = evaluate_all<kKind>(x, function);
        for (int i = 0; i < kMostAbreast; ++i) store(out + done + i * kWidth<T>, y[i]);
      }
    }
    for_vectors<T>({done, extent.columns}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      access.put(out + i, evaluate_all<kKind, T, 1>({access.get(source + i)}, function)[0]);
    });
  }
}

#define SPECCONV_COMBINER(name) combine_block<T, Binary::k##name>,
#define SPECCONV_EVALUATOR(name) evaluate_block<T, Unary::k##name>,
template <class T>
inline constexpr decltype(&combine_block<T, Binary::kNone>) kCombiners[] = {
    combine_block<T, Binary::kNone>, SPECCONV_FOR_EACH_BINARY(SPECCONV_COMBINER)};
template <class T>
inline constexpr decltype(&evaluate_block<T, Unary::kNone>) kEvaluators[] = {
    evaluate_block<T, Unary::kNone>, SPECCONV_FOR_EACH_UNARY(SPECCONV_EVALUATOR)};
#undef SPECCONV_COMBINER
#undef SPECCONV_EVALUATOR

// No column stride is past 1, and those of `a` and `out` are 1.
template <class T>
void map_block(const Formula& formula, Extent extent, MapOperands<T> operands) {
  static constexpr T kNothing = -T(0.0);  // adding it changes no number, not even zero's sign
  const Function& function = formula.function;
  const bool combines = formula.binary != Binary::kNone || operands.c.data != nullptr;
  if (combines) {
    if (operands.b.data == nullptr) operands.b = {&kNothing};
    if (operands.c.data == nullptr) operands.c = {&kNothing};
    const bool clips = function.kind == Unary::kClip;
    kCombiners<T>[static_cast<int>(formula.binary)](extent, operands,
                                                    clips ? T(function.alpha) : -kInfinity<T>,
                                                    clips ? T(function.beta) : kInfinity<T>);
    if (clips || function.kind == Unary::kNone) return;
    operands.a = operands.out;
  }
  kEvaluators<T>[static_cast<int>(function.kind)](extent, operands, function);
}

template <class T>
void map(const Formula& formula, Extent extent, MapOperands<T> all) {
  const bool commutes = formula.binary == Binary::kAdd || formula.binary == Binary::kMul;
  if (commutes && all.a.column_stride == 0) all = {all.b, all.a, all.c, all.out};
  constexpr Index kBlockElements = (kIsScalar ? 256 : 4096) / sizeof(T);  // or a small stack
  const auto is_one_row = [&](Matrix<const T> matrix) {
    return matrix.row_stride == extent.columns * matrix.column_stride;
  };
  if (is_one_row(all.a) && is_one_row(all.b) && is_one_row(all.c) && is_one_row(all.out)) {
    extent = {1, extent.rows * extent.columns};
  }
  const auto is_scattered = [](Matrix<const T> matrix) {
    return matrix.column_stride != 0 && matrix.column_stride != 1;
  };
  const bool stages = all.a.column_stride != 1 || is_scattered(all.b) || is_scattered(all.c) ||
                      all.out.column_stride != 1;
  // Short rows become one, once the operands that broadcast are spread out.
  const bool joins_rows = !kIsScalar && extent.columns <= kShortRow<T> && extent.rows > 1 &&
                          all.out.column_stride == 1 && is_one_row(all.out);
  // A transpose needs a vector's worth of rows.
  const Index columns =
      lesser(extent.columns, kBlockElements / (stages ? lesser(kWidth<T>, extent.rows) : 1));
  const Index rows = kBlockElements / columns;
  alignas(kCacheLineBytes) T stage[4][kBlockElements];
  for (Index row = 0; row < extent.rows; row += rows) {
    for (Index column = 0; column < extent.columns; column += columns) {
      const Extent block{lesser(rows, extent.rows - row), lesser(columns, extent.columns - column)};
      const auto gathered = [&](Matrix<const T> matrix, T* to,
                                bool must_spread = false) -> Matrix<const T> {
        const bool must_join = joins_rows && !is_one_row(matrix);
        if (!is_scattered(matrix) && !(must_spread && matrix.column_stride == 0) && !must_join)
          return matrix.from(row, column);
        const bool is_staged = must_join && matrix.row_stride == 0 && row > 0;
        if (!is_staged) copy<T>(block, matrix.from(row, column), {to, columns, 1});
        return {to, columns, 1};
      };
      const Matrix<T> out = all.out.from(row, column), staged{stage[3], columns, 1};
      map_block<T>(formula, joins_rows ? Extent{1, block.rows * columns} : block,
                   {gathered(all.a, stage[0], true), gathered(all.b, stage[1]),
                    gathered(all.c, stage[2]), out.column_stride == 1 ? out : staged});
      if (out.column_stride != 1) copy<T>(block, staged, out);
    }
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided
