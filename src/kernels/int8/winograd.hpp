// Winograd's F(4,3) on the points 0, ±1 and ±2, in integers that wrap around.
#pragma once

#include "kernels/int8/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::int8 {

using Shorts [[gnu::vector_size(sizeof(Words))]] = std::uint16_t;
inline constexpr int kTileSize = ExactTile::kSize, kTileStep = ExactTile::kStep;

SPECCONV_INLINE Shorts widen(HalfBytes bytes) {
#if defined(__AVX512F__)
  return __builtin_bit_cast(Shorts, _mm512_cvtepu8_epi16(__builtin_bit_cast(__m256i, bytes)));
#elif defined(__AVX2__)
  return __builtin_bit_cast(Shorts, _mm256_cvtepu8_epi16(__builtin_bit_cast(__m128i, bytes)));
#else
  return __builtin_convertvector(bytes, Shorts);
#endif
}

// Calls put(frequency, its value).
template <class Put>
SPECCONV_INLINE void transform_line(const Shorts (&d)[kTileSize], const Put& put) {
  const Shorts even = d[4] - d[2], odd = d[3] - d[1];
  const Shorts first = d[4] - (d[2] << 2), second = d[3] - (d[1] << 2);
  put(0, ((d[0] - d[2]) << 2) + even);
  put(1, first + second);
  put(2, first - second);
  put(3, even + (odd + odd));
  put(4, even - (odd + odd));
  put(5, d[5] - d[3] - (odd << 2));
}

// The weights' last frequency is a quarter of what it should be, or it would not fit in 16 bits.
template <class Get, class Put>
SPECCONV_INLINE void invert_line(const Get& get, const Put& put) {
  const Words ones = get(1) + get(2), odd_ones = get(1) - get(2);
  const Words twos = get(3) + get(4), odd_twos = (get(3) - get(4)) << 1;
  put(0, get(0) + ones + twos);
  put(1, odd_ones + odd_twos);
  put(2, ones + (twos << 2));
  put(3, odd_ones + ((odd_twos + get(5)) << 2));
}

inline void transform(const ExactTile& given, const Byte* source, Index offset,
                      const ByteRows& layout, Index channels, unsigned* to,
                      Index frequency_stride) {
  // The transform of a tile of -128s, which has only this one frequency.
  constexpr auto kOfCentre = static_cast<std::uint16_t>(-128 * 6 * 6);
  const ExactTile tile = given;
  const ByteRows points = layout;
  const auto flip = static_cast<std::uint16_t>(points.flip);
  const Shorts padding = Shorts{} + static_cast<std::uint16_t>(points.padding);
  const bool is_whole = tile.rows.begin <= 0 && tile.rows.end >= kTileSize &&
                        tile.columns.begin <= 0 && tile.columns.end >= kTileSize;
  const auto transform_vector = [&](Index c, Index count, bool checks) SPECCONV_INLINE_LAMBDA {
    Shorts columns[kTileSize][kTileSize];
    for (int y = 0; y < kTileSize; ++y) {
      Shorts row[kTileSize];
      SPECCONV_UNROLL
      for (int x = 0; x < kTileSize; ++x) {
        const Index at = offset + y * points.row_stride + x * points.column_stride + c;
        const bool is_inside = !checks || (tile.rows.contains(y) && tile.columns.contains(x));
        row[x] = is_inside ? widen(read<HalfBytes>(source + at, 1, count)) ^ flip : padding;
      }
      transform_line(row,
                     [&](int x, Shorts value) SPECCONV_INLINE_LAMBDA { columns[x][y] = value; });
    }
    SPECCONV_UNROLL
    for (int x = 0; x < kTileSize; ++x) {
      transform_line(columns[x], [&](int y, Shorts value) SPECCONV_INLINE_LAMBDA {
        if (x == 1 && y == 1) value += kOfCentre;
        store(to + (y * kTileSize + x) * frequency_stride + c / 2,
              __builtin_bit_cast(Words, value));
      });
    }
  };
  Index c = 0;
  for (; is_whole && c + 2 * kWidth <= channels; c += 2 * kWidth)
    transform_vector(c, 2 * kWidth, false);
  for (; c < channels; c += 2 * kWidth) transform_vector(c, lesser(2 * kWidth, channels - c), true);
}

inline void invert(Extent results, const unsigned* from, Index width, Index columns,
                   bool accumulates, unsigned* to) {
  constexpr unsigned kInverseOfNine = 0x38E38E39;  // modulo 2^32. The rest of 576 is a shift
  const Words inverse = in_register<unsigned>(splat(kInverseOfNine));  // or it becomes many shifts
  const auto invert_all = [&](Extent extent, bool adds) SPECCONV_INLINE_LAMBDA {
    for (Index c = 0; c < columns; c += kWidth) {
      Words rows[kTileStep][kTileSize];
      SPECCONV_UNROLL
      for (int x = 0; x < kTileSize; ++x) {
        invert_line(
            [&](int y)
                SPECCONV_INLINE_LAMBDA { return load(from + (y * kTileSize + x) * width + c); },
            [&](int y, Words value)
                SPECCONV_INLINE_LAMBDA { rows[y][x] = in_register<unsigned>(value); });
      }
      unsigned* at = to + c;
      SPECCONV_UNROLL
      for (int y = 0; y < kTileStep; ++y) {
        if (y == extent.rows) break;
        invert_line([&](int x) SPECCONV_INLINE_LAMBDA { return rows[y][x]; },
                    [&](int x, Words value) SPECCONV_INLINE_LAMBDA {
                      if (x >= extent.columns) return;
                      const auto sum = __builtin_bit_cast(
                          Words, __builtin_bit_cast(Bits<float>, value * inverse) >> 6);
                      store(at, adds ? sum + load(at) : sum);
                      at += width;
                    });
      }
    }
  };
  const bool is_plain = results.rows == kTileStep && results.columns == kTileStep && !accumulates;
  is_plain ? invert_all({kTileStep, kTileStep}, false) : invert_all(results, accumulates);
}

}  // namespace specconv::kernels::SPECCONV_ISA::int8
