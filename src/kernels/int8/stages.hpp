// What comes before and after a product of bytes.
#pragma once

#include "kernels/int8/wide.hpp"

namespace specconv::kernels::SPECCONV_ISA::int8 {

// Rows that follow each other on both sides are one long row.
SPECCONV_INLINE Extent joined(Extent extent, const ByteRows& rows, Index to_stride) {
  const bool is_dense =
      to_stride == extent.columns && rows.row_stride == extent.columns * rows.column_stride;
  return is_dense ? Extent{1, extent.rows * extent.columns} : extent;
}

inline void copy(Extent extent, const Byte* first, const ByteRows& rows, Byte* to,
                 Index to_stride) {
  const Matrix<const Byte> from{first, rows.row_stride, rows.column_stride};
  const auto flip = static_cast<Byte>(rows.flip);
  for_lanes<sizeof(Bytes)>(joined(extent, rows, to_stride), [&](Lanes at) SPECCONV_INLINE_LAMBDA {
    at.put(Matrix<Byte>{to, to_stride, 1},
           read<Bytes>(from.at(at.row, at.column), from.column_stride, at.count) ^ flip);
  });
}

inline void interleave(Extent extent, const Byte* const (&sources)[4], const ByteRows& given,
                       unsigned* to, Index to_stride) {
  const ByteRows rows = given;
  // A matrix of padding reads the first one that is there, and keeps none of its bits.
  const Byte* any = nullptr;
  unsigned kept = 0, toggled = 0;
  for (int k = 0; k < 4; ++k) {
    if (sources[k] != nullptr) any = sources[k], kept |= 0xFFU << 8 * k;
    toggled |= static_cast<unsigned>(sources[k] != nullptr ? rows.flip : rows.padding) << 8 * k;
  }
  const Byte* from[4];
  for (int k = 0; k < 4; ++k) from[k] = sources[k] != nullptr ? sources[k] : any;
  const Matrix<unsigned> out{to, to_stride, 1};
  extent = joined(extent, rows, to_stride);
  if (any == nullptr)
    return for_lanes(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA { at.put(out, splat(toggled)); });
  const auto with_stride = [&](Index stride) SPECCONV_INLINE_LAMBDA {
    for_lanes(extent, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
      Words quads{};
      SPECCONV_UNROLL
      for (int k = 0; k < 4; ++k) quads |= at.bytes({from[k], rows.row_stride, stride}) << 8 * k;
      at.put(out, (quads & kept) ^ toggled);
    });
  };
  kWidth > 1 && rows.column_stride == 1 ? with_stride(1) : with_stride(rows.column_stride);
}

SPECCONV_INLINE Floats reals_of(Words sums) {
  return __builtin_convertvector(__builtin_bit_cast(Bits<float>, sums), Floats);
}

inline void find_factors(const ColumnTerms& terms, ColumnFactors& factors) {
  constexpr float kLargestWhole = 0x1p22F, kRoundings = 0x1p-21F;
  for_lanes({1, terms.columns}, [&](Lanes at) SPECCONV_INLINE_LAMBDA {
    const auto given = [&](const Matrix<const float>& row, float otherwise) SPECCONV_INLINE_LAMBDA {
      return row.data != nullptr ? at.floats(row) : splat(otherwise);
    };
    const Floats step = given(terms.weight_scales, 1) * terms.source.scale;
    const Floats bias = given(terms.bias, 0), steps = bias / step, raised = steps + kRounder;
    const Floats size = absolute<float>(steps);
    const Bits<float> is_whole =
        (size < kLargestWhole) &
        (absolute<float>(steps - (raised - kRounder)) <= size * kRoundings);
    const Words whole =
        choose_words(is_whole, words_of(raised) - words_of(splat(kRounder)), Words{});
    store(factors.offsets + at.column,
          whole - load(terms.weight_sums + at.column) * static_cast<unsigned>(terms.source.zero));
    store(factors.scales + at.column, step / terms.out_scale);
    store(factors.biases + at.column,
          floats_of(choose_words(is_whole, Words{}, words_of(bias / terms.out_scale))));
  });
}

#if defined(__AVX512F__)
// Bytes, from a panel of so many vectors.
template <int kVectors>
void finish_by_rows(const SumRows& given, const ColumnFactors& factors, const Rounding& rounding) {
  const SumRows rows = given;
  const WideRounder round(rounding, flip_of(rows.type));
  Words offsets[kVectors];
  Floats scales[kVectors], biases[kVectors];
  SPECCONV_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    offsets[v] = load(factors.offsets + v * kWidth);
    scales[v] = load(factors.scales + v * kWidth), biases[v] = load(factors.biases + v * kWidth);
  }
  const auto store_all = [&](const auto& result) SPECCONV_INLINE_LAMBDA {
    for (Index r = 0; r < rows.extent.rows; ++r) {
      const Bytes bytes = round.of<kVectors>([&](int v) SPECCONV_INLINE_LAMBDA {
        return reals_of(load(rows.sums + r * rows.sum_stride + v * kWidth) + offsets[v]) *
                   scales[v] +
               biases[v];
      });
      write(typed<Byte>(rows.out) + rows.out_rows[r], 1, rows.extent.columns, result(bytes));
    }
  };
  rows.table != nullptr ? store_all(WideTable(rows.table))
                        : store_all([](Bytes bytes) { return bytes; });
}
#endif

inline void finish(const SumRows& given, const ColumnFactors& factors, const Rounding& rounding) {
#if defined(__AVX512F__)
  constexpr decltype(&finish) kByRows[] = {finish_by_rows<1>, finish_by_rows<2>, finish_by_rows<3>,
                                           finish_by_rows<4>};
  if (element_bytes(given.type) == 1 && (given.extent.columns > kWidth || given.table != nullptr))
    return kByRows[(given.extent.columns - 1) / kWidth](given, factors, rounding);
#endif
  const SumRows rows = given;
  const Rounder round(rounding);
  // Stores result(a vector of sums, the same as real numbers).
  const auto store_all = [&]<class T>(T* out, const auto& result) SPECCONV_INLINE_LAMBDA {
    for_lanes(rows.extent.columns, [&](Index c, Index count) SPECCONV_INLINE_LAMBDA {
      const Words offset = load(factors.offsets + c);
      const Floats scale = load(factors.scales + c), bias = load(factors.biases + c);
      for (Index r = 0; r < rows.extent.rows; ++r) {
        const Words sums = load(rows.sums + r * rows.sum_stride + c) + offset;
        write(out + rows.out_rows[r] + c, 1, count, result(sums, reals_of(sums) * scale + bias));
      }
    });
  };
  if (rows.type == SC_ELEMENT_INT32) {
    store_all(typed<unsigned>(rows.out), [](Words sums, Floats) { return sums; });
  } else if (rows.type == SC_ELEMENT_FLOAT32) {
    store_all(typed<float>(rows.out), [&](Words, Floats x) {
      return x < round.low ? round.low : x > round.high ? round.high : x;  // so NaN stays
    });
  } else {
    store_all(typed<Byte>(rows.out), [&](Words, Floats x) { return round(x); });
    for (Index r = 0; rows.table != nullptr && r < rows.extent.rows; ++r) {
      Byte* const row = typed<Byte>(rows.out) + rows.out_rows[r];
      for (Index c = 0; c < rows.extent.columns; ++c) row[c] = rows.table[row[c]];
    }
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::int8
