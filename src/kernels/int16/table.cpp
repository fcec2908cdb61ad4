// The products of int16.hpp, blocked in registers.
#include "kernels/epilogue/block.hpp"
#include "kernels/epilogue/vectors.hpp"
#include "kernels/int16/rounding.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
constexpr bool kHasVnni = true;
#else
constexpr bool kHasVnni = false;
#endif

// In assembly, since GCC 12 copies each sum to another register around the intrinsic.
SPECCONV_INLINE void add_pair_products(Floats& sums, Floats a, Floats b) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
  Floats products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
#endif
}

constexpr Index kLineFloats = kCacheLineBytes / sizeof(float);
constexpr int kWidestPanel = kRegisters == 32 ? 4 : 3;

constexpr int rows_for(Index vectors) {
  const Index spare = kRegisters - vectors - (kHasVnni ? 1 : 2);
  return static_cast<int>(lesser(Int16Kernels::kMostBlockRows, spare / vectors));
}

// A block of rows of the left operand, rounded.
struct RoundedRows {
  const float* pairs;
  Index row_stride, pair_stride;
  const float* scales;
  unsigned strange;  // a bit for each row that is summed in float32
};

// A panel of the right operand.
struct Panel {
  const float* pairs;
  Index width;
  Index run, run_pairs;
  const float* upcoming;  // null, or two lines of each of its rows are prefetched
};

// `sums` has a row of the panel's width.
[[gnu::noinline]] void sum_in_float32(const PlacedProduct<float>& p, const Panel& panel, Index row,
                                      Index vectors, float* sums) {
  const float* const left = typed<float>(p.left) + p.left_rows[row];
  for (Index column = 0; column < vectors * kWidth; column += kWidth) {
    const Floats scales = load(panel.pairs + panel.run_pairs * panel.width + column);
    Floats of_first{}, of_second{};
    for (Index t = 0; t < p.term_count; t += panel.run) {
      const float* const terms = left + p.terms[t].left;
      for (Index i = 0; i < panel.run_pairs; ++i) {
        const Floats pairs = load(panel.pairs + p.terms[t].right + i * panel.width + column);
        of_first += member_of(pairs, 0) * scales * terms[i];
        of_second += member_of(pairs, 1) * scales * terms[panel.run_pairs + i];
      }
    }
    store(sums + column, of_first + of_second);
  }
}

template <bool kPrefetches, int kRows, int kVectors>
SPECCONV_INLINE void add_terms(const PlacedProduct<float>& p, const RoundedRows& left,
                               const Panel& panel, BlockSums<float, kRows, kVectors>& sums) {
  const float* rows[kRows];
  unrolled<kRows>(
      [&](int r) SPECCONV_INLINE_LAMBDA { rows[r] = opaque(left.pairs + r * left.row_stride); });
  const Index step = left.pair_stride, width = panel.width;
  const Index ahead = kPrefetches ? panel.upcoming - panel.pairs : 0;
  Index along = 0;
  for (Index t = 0; t < p.term_count; t += panel.run) {
    const float* right = panel.pairs + p.terms[t].right;
    for (const float* const end = right + panel.run_pairs * width; right != end;
         right += width, along += step) {
      if constexpr (kPrefetches) {
        __builtin_prefetch(right + ahead, 0, 2);
        __builtin_prefetch(right + ahead + kLineFloats, 0, 2);
      }
      const auto factors = Abreast<float, kVectors>::of(
          [&](int v) SPECCONV_INLINE_LAMBDA { return load(right + v * kWidth); });
      Floats pairs{};
      sums.each([&](Floats& sum, int r, int v) SPECCONV_INLINE_LAMBDA {
        if (v == 0) {
          unsigned pair;
          __builtin_memcpy(&pair, rows[r] + along, sizeof pair);
          pairs = floats_of(Words{} + pair);
        }
        add_pair_products(sum, pairs, factors[v]);
      });
    }
  }
}

// The rows beyond those in use hold anything, and their sums are dropped.
template <int kRows, int kVectors>
void run_block(const Finishing<float>& p, const RoundedRows& left, const Panel& panel,
               BlockPlace at) {
  BlockSums<float, kRows, kVectors> sums;
  sums.template prefetch<float>(p, at);
  sums.clear();
  panel.upcoming != nullptr ? add_terms<true>(p, left, panel, sums)
                            : add_terms<false>(p, left, panel, sums);
  const float* const scales = panel.pairs + panel.run_pairs * panel.width;
  sums.each([&](Floats& sum, int r, int v) SPECCONV_INLINE_LAMBDA {
    const Floats whole = __builtin_convertvector(to_bits<float>(sum), Floats);
    sum = whole * left.scales[r] * load(scales + v * kWidth);
  });
  if (left.strange != 0) [[unlikely]] {
    float spilled[kRows][kVectors * kWidth];
    sums.each([&](Floats& sum, int r, int v)
                  SPECCONV_INLINE_LAMBDA { store(spilled[r] + v * kWidth, sum); });
    for (Index r = 0; r < at.rows; ++r) {
      if ((left.strange >> r & 1) != 0) sum_in_float32(p, panel, at.row + r, kVectors, spilled[r]);
    }
    sums.each([&](Floats& sum, int r, int v)
                  SPECCONV_INLINE_LAMBDA { sum = load(spilled[r] + v * kWidth); });
  }
  const Index last = p.columns - at.column - (kVectors - 1) * kWidth;
  if (last >= kWidth) return sums.template finish<float>(p, at, RowAccess<float, kVectors>{});
  sums.template finish<float>(p, at, RowAccess<float, kVectors - 1>{{bit_range(0, last)}});
}

// Takes the lowest of three heights that holds the rows.
template <int kVectors = kWidestPanel>
SPECCONV_INLINE void run_fitting_block(Index vectors, const Finishing<float>& p,
                                       const RoundedRows& left, const Panel& panel, BlockPlace at) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_fitting_block<kVectors - 1>(vectors, p, left, panel, at);
  }
  constexpr int kRows = rows_for(kVectors);
  if (at.rows <= 2) return run_block<2, kVectors>(p, left, panel, at);
  if (at.rows < kRows) return run_block<kRows - 1, kVectors>(p, left, panel, at);
  run_block<kRows, kVectors>(p, left, panel, at);
}

// rounded(range of rows) gives each block of the left operand.
template <class Rounded>
SPECCONV_INLINE void run_blocks(const PlacedProduct<float>& product, Index run,
                                const Rounded& rounded) {
  const Finishing<float> p(product);
  const Index width = p.panel_vectors * kWidth;
  const Index blocks = ceil_div<Index>(p.rows, rows_for(p.panel_vectors));
  if (blocks == 0) return;
  const Index short_rows = p.rows / blocks, tall_blocks = p.rows % blocks;
  Range rows;
  for (Index block = 0; block < blocks; ++block) {
    rows = {rows.end, rows.end + short_rows + (block < tall_blocks ? 1 : 0)};
    const RoundedRows left = rounded(rows);
    const Index fetched = block * 2 * kLineFloats;
    const bool fetches = p.ahead.right != 0 && fetched < width;
    for (Index number = 0, column = 0; column < p.columns; ++number, column += width) {
      const float* const pairs = typed<float>(p.right) + number * p.right_panel_stride;
      const Panel panel{pairs, width, run, ceil_div<Index>(run, 2),
                        fetches ? pairs + p.ahead.right + fetched : nullptr};
      run_fitting_block(ceil_div(lesser(width, p.columns - column), kWidth), p, left, panel,
                        {rows.begin, column, number * p.out_panel_stride, rows.size()});
    }
  }
}

void multiply(const PlacedProduct<float>& p, Index run, float* scratch) {
  const Index stride = Int16Kernels::padded(p.term_count / 2);
  const float limit = norm_limit(p.term_count);
  float scales[kWidth];
  run_blocks(p, run, [&](Range rows) SPECCONV_INLINE_LAMBDA {
    return RoundedRows{scratch, stride, 1, scales,
                       RowRounder(p, run, rows).round(limit, scratch, stride, scales)};
  });
}

bool correlate(const Int16Correlation& c, float* scratch) {
  if (are_whole(c.right, c.right_terms, c.terms, c.columns) &&
      are_whole(c.left, c.left_terms, c.terms, c.rows))
    return false;
  const Index pairs = ceil_div<Index>(c.terms, 2), stride = Int16Kernels::padded(c.rows);
  if (!round_columns(c.left, c.left_terms, c.terms, c.rows, scratch, stride)) return false;
  float* const panels = scratch + (pairs + 1) * stride;
  const Index width = c.panel_vectors * kWidth;
  for (Index column = 0; column < c.columns; column += width) {
    if (!round_columns(c.right + column, c.right_terms, c.terms, lesser(width, c.columns - column),
                       panels + column * (pairs + 1), width))
      return false;
  }
  constexpr Term kFirst{};
  PlacedProduct<float> product{};
  product.rows = c.rows;
  product.columns = c.columns;
  product.panel_vectors = c.panel_vectors;
  product.terms = &kFirst;
  product.term_count = c.terms;
  product.right = panels;
  product.right_panel_stride = (pairs + 1) * width;
  product.out = c.out;
  product.out_rows = c.out_rows;
  product.out_panel_stride = c.out_panel_stride;
  product.accumulate = c.accumulate;
  run_blocks(product, c.terms, [&](Range rows) SPECCONV_INLINE_LAMBDA {
    return RoundedRows{scratch + rows.begin, 1, stride, scratch + pairs * stride + rows.begin, 0};
  });
  return true;
}

}  // namespace

constinit const Int16Kernels kInt16Kernels = {round_panel, multiply, correlate,
                                              kHasVnni ? 0.5 : 0.65};

}  // namespace specconv::kernels::SPECCONV_ISA
