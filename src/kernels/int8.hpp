// Contract of the kernels for quantised tensors. A byte q, signed or not, stands for the real
// number (q - zero) * scale. Rounding goes to the nearest, and a tie to the even.
#pragma once

#include "kernels/int8_products.hpp"
#include "kernels/strided.hpp"

namespace specconv::kernels {

// A signed byte with these bits flipped is the unsigned one that is 128 greater.
SPECCONV_INLINE constexpr int flip_of(sc_element_type type) {
  return type == SC_ELEMENT_INT8 ? 0x80 : 0;
}

struct Steps {
  float scale = 1;
  int zero = 0;

  bool operator==(const Steps&) const = default;
};

// x becomes round(x / scale, brought within the bounds) + zero. The bounds keep that in its type.
struct Rounding : Steps {
  float low = -__builtin_inff(), high = __builtin_inff();
};

// out = a + b or a * b, in the real numbers that they stand for.
struct ByteFormula {
  bool multiplies;
  Steps a, b;
  Rounding out;
};

// Bytes of a source, which reach a product as unsigned.
struct ByteRows {
  Index row_stride, column_stride;
  int flip;
  int padding;  // the unsigned byte that stands for zero
};

// What a panel's columns need to turn sums into results. A real bias that is a whole number of the
// sums' steps is added to them, so that the result is rounded only once on every instruction set.
struct ColumnFactors {
  static constexpr Index kMost = kMostPanelVectors * kMaxLanes;

  alignas(kCacheLineBytes) unsigned offsets[kMost];
  float scales[kMost], biases[kMost];
};

struct ColumnTerms {
  Index columns;
  const unsigned* weight_sums;
  Steps source;
  Matrix<const float> weight_scales, bias;  // a row each, or null for 1 and 0
  float out_scale;
};

// out[out_rows[r] + c] = sums[r * sum_stride + c] + offsets[c], for int32. For float32, that is
// times scales[c] plus biases[c], within the bounds. A byte is then rounded, and gains the zero.
struct SumRows {
  Extent extent;
  const unsigned* sums;
  Index sum_stride;
  void* out;
  const Index* out_rows;
  sc_element_type type;
  const std::uint8_t* table;  // or null. Each byte is then replaced by its entry
};

// Winograd's F(4,3), in whole numbers. Its results are 576 times the sums modulo 2^32, which tells
// any sum below 2^25 in size. A source is centred on 128, so a filter whose magnitudes add up to
// less than kWeightLimit cannot reach that. No filter of kSafeChannels does.
struct ExactTile {
  static constexpr Index kSize = 6, kStep = 4, kPoints = kSize * kSize;
  static constexpr Index kWeightLimit = 1 << 18, kSafeChannels = 224;

  Range rows, columns;  // of the points that lie in the tensor
};

struct Int8Kernels {
  Index lanes;
  const Int8Products& products;

  // Matrices may have any strides. In the first two, a is the data, b the scale and c the zero.
  // Quantising divides by the scale, and gives NaN the least byte.
  void (*quantize)(Extent extent, const MapMatrices& operands);
  void (*dequantize)(Extent extent, const MapMatrices& operands);
  void (*combine)(const ByteFormula& formula, Extent extent, const MapMatrices& operands);
  // The table has an entry for each pattern of bits.
  void (*look_up)(const std::uint8_t* table, Extent extent, const AnyMatrix& from,
                  const AnyMatrix& to);
  // Only maxima, of uint8 and of int8. Scalar code lacks them.
  void (*pool[2])(const WindowRun& run);

  // Both write dense rows. The second makes quads of four matrices, and takes a null one as
  // padding.
  void (*copy)(Extent extent, const std::uint8_t* from, const ByteRows& rows, std::uint8_t* to,
               Index to_stride);
  void (*interleave)(Extent extent, const std::uint8_t* const (&from)[4], const ByteRows& rows,
                     unsigned* to, Index to_stride);

  void (*find_factors)(const ColumnTerms& terms, ColumnFactors& factors);
  void (*finish)(const SumRows& rows, const ColumnFactors& factors, const Rounding& rounding);

  // These two are null where products.pairs is. The first reads points whose channels lie side by
  // side, from `offset` on, and writes whole vectors of pairs at each frequency.
  void (*transform)(const ExactTile& tile, const std::uint8_t* source, Index offset,
                    const ByteRows& points, Index channels, unsigned* to, Index frequency_stride);
  // From kPoints rows of `width` sums to kStep * kStep of them, or fewer if the tile has.
  void (*invert)(Extent results, const unsigned* from, Index width, Index columns, bool accumulates,
                 unsigned* to);
};

const Int8Kernels& int8_kernels_for(const sc_machine& machine);

// X(namespace, constant) for the sets that have a table of their own under SC_FEATURE_VNNI.
#if defined(__x86_64__)
#define SPECCONV_FOR_EACH_VNNI_ISA(X) X(avx2_vnni, SC_ISA_AVX2) X(avx512_vnni, SC_ISA_AVX512)
#else
#define SPECCONV_FOR_EACH_VNNI_ISA(X)
#endif

#define SPECCONV_DECLARE_TABLES(isa, constant) \
  namespace isa {                              \
  extern const Int8Products kInt8Products;     \
  extern const Int8Kernels kInt8Kernels;       \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_TABLES)
SPECCONV_FOR_EACH_VNNI_ISA(SPECCONV_DECLARE_TABLES)
#undef SPECCONV_DECLARE_TABLES

}  // namespace specconv::kernels
