// The interpreter of instructions.hpp.
#pragma once

#include "kernels/strided/idioms.hpp"
#include "kernels/strided/map.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

template <class T>
class Interpreter {
 public:
  static void run(std::span<const Instruction> code, Extent extent,
                  std::span<const OperandRows> operands) {
    const Streams streams(operands, extent.columns);
    const Index whole_rows = extent.rows / kRowsAtOnce * kRowsAtOnce;
    Index row = 0;
    if constexpr (sizeof(T) == 4 && kVectorBytes >= 32) {
      if (whole_rows > 0 &&
          idioms::All::try_running(code, {whole_rows, extent.columns}, operands.data(), streams))
        row = whole_rows;
    }
    if (row == extent.rows) return;
    Interpreter self(code, extent.columns, operands);
    for (; row < whole_rows; row += kRowsAtOnce) self.template run_rows<kRowsAtOnce>(row, streams);
    for (; row < extent.rows; ++row) self.template run_rows<1>(row, streams);
  }

 private:
  struct Source {
    OperandRows rows;
    Index row_step;  // a temporary has the same rows each time

    SPECCONV_INLINE std::byte* at(Index row, Index column) const {
      return rows.data + row * row_step + column * rows.column_bytes;
    }
  };

  Interpreter(std::span<const Instruction> code, Index columns,
              std::span<const OperandRows> operands)
      : code_(code), columns_(columns) {
    Source* source = sources_;
    for (const OperandRows& rows : operands) *source++ = {rows, rows.row_bytes};
    for (int i = 0; i < kMostTemporaries; ++i) {
      sources_[kMostGivenOperands + i] = {
          {reinterpret_cast<std::byte*>(temporaries_[i]), sizeof(Vec<T>), 0}, 0};
    }
  }

  template <int kCount>
  void run_rows(Index row, const Streams& streams) const {
    for_vectors<T>({0, columns_}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
      if (kCount > 1) streams.prefetch<T>(row, column);
      Vec<T> x[kCount] = {};
      for (const Instruction& next : code_) execute(next, row, column, access, x);
    });
  }

  [[gnu::noinline]] void evaluate_apart(const Instruction& given, Index row, Index column,
                                        Index rows) const {
    const auto matrix = [&](std::uint8_t number) -> Matrix<T> {
      if (number == Instruction::kAbsent) return {};
      const Source& source = sources_[number];
      return {reinterpret_cast<T*>(source.at(row, column)),
              source.rows.row_bytes / Index{sizeof(T)}, 1};
    };
    map_block<T>(*given.formula, {rows, lesser(kWidth<T>, columns_ - column)},
                 {matrix(given.a), matrix(given.b), matrix(given.c), matrix(given.out)});
  }

  template <int kCount, class Access>
  SPECCONV_INLINE void execute(const Instruction& next, Index row, Index column, Access access,
                               Vec<T> (&x)[kCount]) const {
    const auto rows = [&](std::uint8_t number) SPECCONV_INLINE_LAMBDA {
      const Source& source = sources_[number];
      return RowsInMemory<T, Access>{source.at(row, column), source.rows.row_bytes, access};
    };
#define SPECCONV_NO_OPERAND(name) \
  case Action::k##name:           \
    return apply<Action::k##name, T>(x, next.formula);
#define SPECCONV_ONE_OPERAND(name) \
  case Action::k##name:            \
    return perform<Action::k##name, T>(x, rows(next.a));
#define SPECCONV_TWO_OPERANDS(name) \
  case Action::k##name:             \
    return perform<Action::k##name, T>(x, rows(next.a), rows(next.b));
    switch (next.action) {
      SPECCONV_ONE_OPERAND(Load)
      SPECCONV_ONE_OPERAND(LoadNarrow)
      SPECCONV_ONE_OPERAND(LoadRepeated)
      SPECCONV_ONE_OPERAND(Store)
      SPECCONV_ONE_OPERAND(StoreNarrow)
      SPECCONV_ONE_OPERAND(Sum)
      SPECCONV_ONE_OPERAND(Add)
      SPECCONV_ONE_OPERAND(Sub)
      SPECCONV_ONE_OPERAND(Mul)
      SPECCONV_ONE_OPERAND(Div)
      SPECCONV_ONE_OPERAND(Max)
      SPECCONV_ONE_OPERAND(Min)
      SPECCONV_ONE_OPERAND(Gate)
      SPECCONV_TWO_OPERANDS(MultiplyAdd)
      SPECCONV_TWO_OPERANDS(AddProduct)
      SPECCONV_NO_OPERAND(Square)
      SPECCONV_NO_OPERAND(Clip)
      SPECCONV_NO_OPERAND(Swish)
      SPECCONV_NO_OPERAND(SwishSlope)
      SPECCONV_NO_OPERAND(HardSwish)
      SPECCONV_NO_OPERAND(HardSwishSlope)
      SPECCONV_NO_OPERAND(Gelu)
      SPECCONV_NO_OPERAND(GeluSlope)
      case Action::kFunction: {
        T* const all = reinterpret_cast<T*>(sources_[next.out].rows.data);
        const Function& function = next.formula->function;
        for_rows<kCount>([&](int r) SPECCONV_INLINE_LAMBDA { store(all + r * kWidth<T>, x[r]); });
        kEvaluators<T>[static_cast<int>(function.kind)]({1, kCount * kWidth<T>},
                                                        {{all}, {}, {}, {all}}, function);
        return for_rows<kCount>([&](int r)
                                    SPECCONV_INLINE_LAMBDA { x[r] = load(all + r * kWidth<T>); });
      }
      case Action::kFormula:
        evaluate_apart(next, row, column, kCount);
        return perform<Action::kLoad, T>(x, rows(next.out));
    }
#undef SPECCONV_NO_OPERAND
#undef SPECCONV_ONE_OPERAND
#undef SPECCONV_TWO_OPERANDS
  }

  Vec<T> temporaries_[kMostTemporaries][kRowsAtOnce];
  Source sources_[kMostGivenOperands + kMostTemporaries];
  std::span<const Instruction> code_;
  Index columns_;
};

}  // namespace specconv::kernels::SPECCONV_ISA::strided
