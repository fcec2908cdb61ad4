// The layers that have no product: formulas, tables and pooling.
#pragma once

#include "kernels/int8/wide.hpp"

namespace specconv::kernels::SPECCONV_ISA::int8 {

inline void quantize(Extent extent, const MapMatrices& operands) {
  const auto x = operands.a.of<const float>(), scale = operands.b.of<const float>();
  const auto zero = operands.c.of<const Byte>();
  const auto out = operands.out.of<Byte>();
  const int flip = flip_of(operands.out.type);
  const auto rounded = [flip](Floats steps, Floats raised_zero) SPECCONV_INLINE_LAMBDA {
    const Floats low = kRounder - raised_zero;
    return low_bytes((words_of(within(steps, low, low + 255) + kRounder) + words_of(raised_zero)) ^
                     flip);
  };
  if (kWidth == 1 || scale.column_stride != 0 || zero.column_stride != 0 || x.column_stride != 1 ||
      out.column_stride != 1) {
    return for_lanes(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
      at.put(out, rounded(at.floats(x) / at.floats(scale), at.raised(zero, flip)));
    });
  }
  // The usual case. A store of bytes may alias anything, so only locals stay in registers.
  for (Index row = 0; row < extent.rows; ++row) {
    const Lanes first{row, 0, 1};
    const Floats step = first.floats(scale), raised_zero = first.raised(zero, flip);
    const float* const from = x.at(row, 0);
    Byte* const to = out.at(row, 0);
    for_lanes(extent.columns, [&](Index i, Index count) SPECCONV_INLINE_LAMBDA {
      write(to + i, 1, count, rounded(read<Floats>(from + i, 1, count) / step, raised_zero));
    });
  }
}

inline void dequantize(Extent extent, const MapMatrices& operands) {
  const auto x = operands.a.of<const Byte>(), zero = operands.c.of<const Byte>();
  const auto scale = operands.b.of<const float>();
  const auto out = operands.out.of<float>();
  const int flip = flip_of(operands.a.type);
  for_lanes(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
    at.put(out, (at.raised(x, flip) - at.raised(zero, flip)) * at.floats(scale));
  });
}

inline void combine(const ByteFormula& formula, Extent extent, const MapMatrices& operands) {
  const auto centred = [](const AnyMatrix& matrix, Steps steps) SPECCONV_INLINE_LAMBDA {
    const int flip = flip_of(matrix.type);
    const float raised_zero = kRounder + static_cast<float>(steps.zero + flip);
    return [=, from = matrix.of<const Byte>()](Lanes at)
               SPECCONV_INLINE_LAMBDA { return at.raised(from, flip) - raised_zero; };
  };
  const auto a = centred(operands.a, formula.a), b = centred(operands.b, formula.b);
  const auto out = operands.out.of<Byte>();
  const Rounder round(formula.out);
  const float of_a = formula.a.scale / formula.out.scale;
  if (formula.multiplies) {
    const float of_both = of_a * formula.b.scale;
    return for_lanes(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
      at.put(out, round(a(at) * b(at) * of_both));
    });
  }
  const float of_b = formula.b.scale / formula.out.scale;
  for_lanes(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
    at.put(out, round(a(at) * of_a + b(at) * of_b));
  });
}

inline void look_up(const Byte* entries, Extent extent, const AnyMatrix& given,
                    const AnyMatrix& result) {
  const auto from = given.of<const Byte>();
  const auto to = result.of<Byte>();
#if defined(__AVX512F__)
  const WideTable table(entries);
  for_lanes<sizeof(Bytes)>(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
    at.put(to, table(read<Bytes>(from.at(at.row, at.column), from.column_stride, at.count)));
  });
#else
  for_lanes<1>(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
    *to.at(at.row, at.column) = entries[*from.at(at.row, at.column)];
  });
#endif
}

template <Byte kFlip>
void pool(const WindowRun& given) {
  const WindowRun run = given;
  for (Index row = 0; row < run.rows; ++row) {
    for (Index x = 0; x < run.positions; ++x) {
      const Byte* const from = typed<Byte>(run.from) + row * run.from_row_step + x * run.from_step;
      Byte* const to = typed<Byte>(run.to) + row * run.to_row_step + x * run.to_step;
      for_lanes<sizeof(Bytes)>(run.channels, [&](Index c, Index count) SPECCONV_INLINE_LAMBDA {
        Bytes most{};
        for (Index i = 0; i < run.taps[0]; ++i) {
          for (Index j = 0; j < run.taps[1]; ++j) {
            const Byte* tap =
                from + c * run.channel_stride + i * run.tap_strides[0] + j * run.tap_strides[1];
            for (Index k = 0; k < run.taps[2]; ++k, tap += run.tap_strides[2]) {
              const Bytes next = read<Bytes>(tap, run.channel_stride, count) ^ kFlip;
              most = next > most ? next : most;
            }
          }
        }
        write(to + c, 1, count, most ^ kFlip);
      });
    }
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::int8
