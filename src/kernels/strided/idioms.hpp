// The lists of instructions that batch and group normalisation come to, compiled. On data in the
// cache they take a third of the interpreter's time. A list that is not here is only slower.
#pragma once

#include "kernels/strided/actions.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided::idioms {

// What an operand must be. The last two are temporaries, which stay in registers.
enum Kind : std::uint8_t { kNone, kAny, kSame, kFirst, kSecond };

struct Step {
  Action action;
  Kind a = kNone, b = kNone;
};

template <Step... kSteps>
class Idiom {
 public:
  // Does nothing unless this is the code. The rows are a multiple of kRowsAtOnce.
  static bool try_running(std::span<const Instruction> code, Extent extent,
                          const OperandRows* operands, const Streams& streams) {
    if (code.size() != kCount) return false;
    Bound bound;
    std::uint8_t temporaries[2] = {Instruction::kAbsent, Instruction::kAbsent};
    const auto bind = [&](Kind kind, std::uint8_t number, OperandRows& rows) {
      if (kind == kNone) return true;
      if (kind >= kFirst) {
        std::uint8_t& known = temporaries[kind - kFirst];
        if (known == Instruction::kAbsent) known = number;
        return number == known && number >= kMostGivenOperands;
      }
      if (number >= kMostGivenOperands) return false;
      rows = operands[number];
      return kind == kAny || rows.row_bytes == 0;
    };
    for (int i = 0; i < kCount; ++i) {
      if (code[i].action != kList[i].action || !bind(kList[i].a, code[i].a, bound.a[i]) ||
          !bind(kList[i].b, code[i].b, bound.b[i]))
        return false;
      if (code[i].action == Action::kClip) bound.clip = *code[i].formula;
    }
    run(bound, extent, streams);
    return true;
  }

 private:
  static constexpr int kCount = sizeof...(kSteps);
  static constexpr Step kList[] = {kSteps...};

  struct Bound {
    OperandRows a[kCount], b[kCount];
    Formula clip;
  };

  struct RowsInRegisters {
    Vec<float>* rows;

    SPECCONV_INLINE Vec<float> get(int r) const { return rows[r]; }
    SPECCONV_INLINE void put(int r, Vec<float> vector) const { rows[r] = vector; }
  };

  static void run(const Bound bound, Extent extent, const Streams& streams) {
    for (Index row = 0; row < extent.rows; row += kRowsAtOnce) {
      for_vectors<float>({0, extent.columns},
                         [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
                           streams.prefetch<float>(row, column);
                           execute(bound, row, column, access);
                         });
    }
  }

  template <class Access>
  SPECCONV_INLINE static void execute(const Bound& bound, Index row, Index column, Access access) {
    Vec<float> x[kRowsAtOnce] = {}, temporaries[2][kRowsAtOnce] = {};
    const auto operand = [&]<Kind kKind>(const OperandRows& given) SPECCONV_INLINE_LAMBDA {
      if constexpr (kKind >= kFirst) {
        return RowsInRegisters{temporaries[kKind - kFirst]};
      } else if constexpr (kKind == kAny) {
        return RowsInMemory<float, Access>{given.at(row, column), given.row_bytes, access};
      } else if constexpr (kKind == kSame) {
        return SameRows<float>{access.get(reinterpret_cast<const float*>(given.data) + column)};
      } else {
        return SameRows<float>{};
      }
    };
    static_for<kCount>([&](auto number) SPECCONV_INLINE_LAMBDA {
      constexpr Step kStep = kList[number()];
      if constexpr (kStep.a == kNone) {
        apply<kStep.action, float>(x, &bound.clip);
      } else {
        perform<kStep.action, float>(x, operand.template operator()<kStep.a>(bound.a[number()]),
                                     operand.template operator()<kStep.b>(bound.b[number()]));
      }
    });
  }
};

inline constexpr Step kLoad{Action::kLoad, kAny}, kStore{Action::kStore, kAny},
    kSum{Action::kSum, kAny}, kAdd{Action::kAdd, kAny}, kTimes{Action::kMul, kAny},
    kGate{Action::kGate, kAny}, kCentre{Action::kSub, kSame},
    kScaleAndShift{Action::kMultiplyAdd, kSame, kSame}, kKeep{Action::kStore, kFirst},
    kKeepToo{Action::kStore, kSecond}, kTimesKept{Action::kMul, kFirst},
    kTimesSecond{Action::kMul, kSecond}, kClip{Action::kClip}, kSwish{Action::kSwish},
    kHardSwish{Action::kHardSwish}, kSwishSlope{Action::kSwishSlope},
    kHardSwishSlope{Action::kHardSwishSlope};

using Moments = Idiom<kLoad, kSum, kCentre, Step{Action::kSquare}, kSum>;

template <Step... kThen>
using Normalize = Idiom<kLoad, kCentre, kScaleAndShift, kThen...>;

// The gradient before an activation, its sum, and the sum of its products with the centred input.
template <Step... kThrough>
using GradientSums =
    Idiom<kLoad, kCentre, kKeep, kScaleAndShift, kThrough..., kStore, kSum, kTimesKept, kSum>;

// The same behind squeeze-and-excitation, which scales and shifts the gradient first.
template <Step... kThrough>
using ExcitedSums = Idiom<kLoad, kScaleAndShift, kKeepToo, kLoad, kCentre, kKeep, kScaleAndShift,
                          kThrough..., kStore, kSum, kTimesKept, kSum>;

// The same in a dense block, where the scaled gradient joins those from later layers.
using JoinedSums =
    Idiom<kLoad, kCentre, kKeep, kScaleAndShift, kGate, kKeepToo, kSum, kTimesKept, kSum,
          Step{Action::kLoad, kSecond}, Step{Action::kMultiplyAdd, kSame, kAny}, kStore>;

// The same at the end of a residual block, where two gradients meet and the result tells the gate.
template <Step... kSums>
using ResidualSums = Idiom<kLoad, kAdd, kKeep, kLoad, Step{Action::kGate, kFirst}, kKeepToo, kStore,
                           kSums..., kLoad, kCentre, kTimesSecond, kSum>;

// What a gradient gains through the moments, where the rest has been added to it before.
using MomentsGradient = Idiom<kLoad, kCentre, Step{Action::kMultiplyAdd, kSame, kAny},
                              Step{Action::kAdd, kSame}, kStore>;

template <Step... kThen>
using InputGradient =
    Idiom<kLoad, kCentre, Step{Action::kMul, kSame}, Step{Action::kAddProduct, kAny, kSame},
          Step{Action::kAdd, kSame}, kThen...>;

template <class... Idioms>
struct Table {
  static bool try_running(std::span<const Instruction> code, Extent extent,
                          const OperandRows* operands, const Streams& streams) {
    return (Idioms::try_running(code, extent, operands, streams) || ...);
  }
};

using All =
    Table<Moments, Normalize<kClip, kStore>, Normalize<kSwish, kStore>,
          Normalize<kHardSwish, kStore>, Normalize<kSwish, kStore, kSum>, Normalize<kAdd, kStore>,
          Normalize<kAdd, kClip, kStore>, GradientSums<kGate>, GradientSums<kSwishSlope, kTimes>,
          GradientSums<kHardSwishSlope, kTimes>, ExcitedSums<kSwishSlope, kTimesSecond>,
          ExcitedSums<kHardSwishSlope, kTimesSecond>, JoinedSums, ResidualSums<kSum>,
          ResidualSums<kSum, kSum>, MomentsGradient, Idiom<kLoad, kTimes, kSum>,
          InputGradient<kStore>, InputGradient<kStore, kSum>>;

}  // namespace specconv::kernels::SPECCONV_ISA::strided::idioms
