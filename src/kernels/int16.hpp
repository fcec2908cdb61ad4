// Contract of the products that round float32 operands to 16-bit integers.
//
// An instruction multiplies a *pair* of such integers by another, and adds both products to 32
// bits. Each row of the left operand and each column of the right one has a scale of its own, which
// keeps the product of their Euclidean norms under 2^31. By Cauchy and Schwarz, no sum then
// overflows.
#pragma once

#include <cstdint>

#include "base/isa.hpp"
#include "kernels/in_place.hpp"

namespace specconv::kernels {

// Rounding error grows with the root of a sum's terms, and would pass 1e-3 of its norm beyond this.
inline constexpr Index kMostInt16Terms = 8192;

// Packed weights: for each of some runs of terms, and each term, a row of `width` floats. Rounding
// pairs each term of a run's first half with one of its second, and moves the pairs to the first
// half of all the rows. The next row has the scales, and the one after a mark.
//
// A complex number is two terms, whose pair is its real and imaginary part. Those take one row, as
// in products.hpp, so the panel needs two more. It has one run, of whole vectors of such numbers.
struct Int16Panel {
  static constexpr std::uint32_t kMark = 0x7FA5C316;  // a NaN that no arithmetic makes
  static constexpr Index kExtraComplexRows = 2;

  Index width;
  Index runs, run;  // a run is even, and at least 4
  Index start = 0;  // in floats: a longer panel is rounded in chunks, each with scales of its own
  bool is_complex = false;

  // Only a real panel with one run can have several.
  Int16Panel chunk(Index number, Index count) const {
    const Index begin = run / 2 * number / count * 2, end = run / 2 * (number + 1) / count * 2;
    return {width, runs, end - begin, begin * width, is_complex};
  }
  Index first_term() const { return start / width; }

  // Where the pairs lie of the run whose weights lay at this offset.
  Index pairs_of(Index offset) const { return (start + offset) / 2; }
  Index scales() const { return start + runs * run / 2 * width; }
  Index mark() const { return scales() + width; }
  void leave_in_float32(float* panel) const {
    if (is_rounded(panel)) panel[mark()] = __builtin_nanf("");
  }
  bool is_rounded(const float* panel) const {
    return __builtin_bit_cast(std::uint32_t, panel[mark()]) == kMark;
  }

  // Calls body(range, whether they are rounded) for neighbouring panels that are alike in that.
  template <class Body>
  void for_each_span(const float* panels, Index count, Index stride, const Body& body) const {
    for (Index begin = 0, end = 0; begin < count; begin = end) {
      const bool rounded = is_rounded(panels + begin * stride);
      while (end < count && is_rounded(panels + end * stride) == rounded) ++end;
      body(Range{begin, end}, rounded);
    }
  }
};

// For column c, which is number i of panel p, and row r, which is number j of run k:
//
//   out[out_rows[r] + p * out_panel_stride + i] (+)=
//     sum over t of left[left_terms[t] + left_runs[k] + j] * right[right_terms[t] + c]
//
// If it is complex, as in products.hpp, rows count numbers and columns their parts.
struct Int16Correlation {
  const float *left, *right;
  const Index *left_terms, *right_terms, *left_runs;
  Index terms, runs, run, columns;
  float* out;
  const Index* out_rows;
  Index panel_vectors, out_panel_stride;
  bool accumulate;
  bool is_complex = false;
};

struct Int16Kernels {
  static constexpr Index kMostBlockRows = 8, kMostHeldRows = 48;

  // Of its first so many columns. The panel stays in float32 if it has NaN, Inf, huge values, only
  // tiny ones or a column of whole numbers, or if a few large weights would leave the others too
  // few bits.
  void (*round_panel)(float* panel, const Int16Panel& layout, Index columns);
  // The right operand's panels are rounded. Terms come in runs, each of which is adjacent in the
  // left operand, and only the first of each run is read. Rows with NaN, Inf or an extreme norm
  // meet the rounded weights in float32.
  void (*multiply)(const PlacedProduct<float>& product, const Int16Panel& layout, float* scratch);
  // Returns false and writes nothing if it meets NaN, Inf or huge values, or only tiny or whole
  // ones.
  bool (*correlate)(const Int16Correlation& correlation, float* scratch);
  double cost;  // of a term, beside one in float32

  // The rounded rows that meet a panel before the next panel does stay in L2. So many floats hold
  // them, for a product of these terms or fewer, and a block more that may be read.
  static Index scratch_to_multiply(Index terms) {
    constexpr Index kUsualMost = 1 << 15;
    const Index row = padded(terms / 2);
    return clamped(kUsualMost, 2 * kMostBlockRows * row, kMostHeldRows * row) +
           kMostBlockRows * row;
  }
  static Index scratch_to_correlate(Index terms, Index rows, Index columns) {
    return (terms / 2 + 2) * (padded(rows) + columns + kMostPanelVectors * kMaxLanes);
  }
  // With room for a vector beyond the end, and off a power of two.
  static Index padded(Index floats) { return round_up<Index>(floats, 2 * kMaxLanes) + kMaxLanes; }
};

// Null where they would gain nothing.
const Int16Kernels* int16_kernels_for(const sc_machine& machine);

#define SPECCONV_DECLARE_TABLE(isa, constant, features) \
  namespace isa {                                       \
  extern const Int16Kernels kInt16Kernels;              \
  }
SPECCONV_FOR_EACH_INT16_ISA(SPECCONV_DECLARE_TABLE)
#undef SPECCONV_DECLARE_TABLE

}  // namespace specconv::kernels
