// The products of int16.hpp, blocked in registers.
#include "kernels/epilogue/block.hpp"
#include "kernels/epilogue/vectors.hpp"
#include "kernels/int16/rounding.hpp"
#include "kernels/products/integer_pairs.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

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

// Memory that is prefetched while a block is summed: a step further for each pair of terms.
struct Stream {
  const void* from;
  Index step_bytes;

  // For block `number` of those that share a span.
  static Stream part_of(const float* span, Index step_bytes, Index number, Index pairs) {
    return {reinterpret_cast<const char*>(span) + number * pairs * step_bytes, step_bytes};
  }
};

// A longer step would skip lines.
SPECCONV_INLINE Index step_bytes_over(Index floats, Index steps) {
  return clamped<Index>(ceil_div(floats * Index{sizeof(float)}, steps), 0, kCacheLineBytes);
}

// A panel of the right operand, and what to prefetch of later ones and of later rows.
struct Panel {
  const float* weights;
  const Int16Panel& layout;
  Stream upcoming_left, upcoming_right;
};

// `sums` has a row of the panel's width.
[[gnu::noinline]] void sum_in_float32(const PlacedProduct<float>& p, const Panel& panel, Index row,
                                      Index vectors, float* sums) {
  const Int16Panel& layout = panel.layout;
  const Index half = layout.run / 2, apart = layout.is_complex ? kWidth : half;
  const float* const left = typed<float>(p.left) + p.left_rows[row];
  for (Index column = 0; column < vectors * kWidth; column += kWidth) {
    const Floats scales = load(panel.weights + layout.scales() + column);
    Floats of_first{}, of_second{};
    for (Index t = 0; t < p.term_count; t += layout.run) {
      const float* const right = panel.weights + layout.pairs_of(p.terms[t].right) + column;
      for (Index i = 0; i < half; ++i) {
        const float* const first =
            left + p.terms[t].left + i + (layout.is_complex ? i / kWidth * kWidth : 0);
        const Floats pairs = load(right + i * layout.width);
        of_first += member_of(pairs, 0) * scales * first[0];
        of_second += member_of(pairs, 1) * scales * first[apart];
      }
    }
    store(sums + column, of_first + of_second);
  }
}

template <int kRows, int kVectors>
SPECCONV_INLINE void add_terms(const PlacedProduct<float>& p, const RoundedRows& left,
                               const Panel& panel, BlockSums<float, kRows, kVectors>& sums) {
  // One pointer reaches three rows, since there are too few registers for one each.
  constexpr int kPointers = (kRows + 2) / 3;
  const Index stride = left.row_stride, step = left.pair_stride;
  const float* rows[kPointers];
  unrolled<kPointers>([&](int i) SPECCONV_INLINE_LAMBDA { rows[i] = left.pairs + 3 * i * stride; });
  const Index width = panel.layout.width, run = panel.layout.run;
  const char* upcoming_left = static_cast<const char*>(panel.upcoming_left.from);
  const char* upcoming_right = static_cast<const char*>(panel.upcoming_right.from);
  for (Index t = 0; t < p.term_count; t += run) {
    const float* right = panel.weights + panel.layout.pairs_of(p.terms[t].right);
    for (const float* const end = right + run / 2 * width; right != end; right += width) {
      __builtin_prefetch(upcoming_left, 0, 2);
      __builtin_prefetch(upcoming_right, 0, 2);
      __builtin_prefetch(upcoming_right + kCacheLineBytes, 0, 2);
      upcoming_left += panel.upcoming_left.step_bytes;
      upcoming_right += panel.upcoming_right.step_bytes;
      const auto factors = Abreast<float, kVectors>::of(
          [&](int v) SPECCONV_INLINE_LAMBDA { return load(right + v * kWidth); });
      Floats pairs{};
      sums.each([&](Floats& sum, int r, int v) SPECCONV_INLINE_LAMBDA {
        if (v == 0) {
          unsigned pair;
          __builtin_memcpy(&pair, rows[r / 3] + r % 3 * stride, sizeof pair);
          pairs = floats_of(Words{} + pair);
        }
        add_integer_pairs(sum, pairs, factors[v]);
      });
      unrolled<kPointers>([&](int i) SPECCONV_INLINE_LAMBDA { rows[i] = opaque(rows[i] + step); });
    }
  }
}

// The rows beyond those in use hold anything, and their sums are dropped. A copy of `at` would wait
// for the last block's stores.
template <int kRows, int kVectors>
[[gnu::noinline]] void run_block(const Finishing<float>& p, const RoundedRows& left,
                                 const Panel& panel, const BlockPlace& at) {
  BlockSums<float, kRows, kVectors> sums;
  sums.template prefetch<float>(p, at);
  sums.clear();
  add_terms(p, left, panel, sums);
  const float* const scales = panel.weights + panel.layout.scales();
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
                                       const RoundedRows& left, const Panel& panel,
                                       const BlockPlace& at) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_fitting_block<kVectors - 1>(vectors, p, left, panel, at);
  }
  constexpr int kRows = rows_for(kVectors);
  if (at.rows <= 2) return run_block<2, kVectors>(p, left, panel, at);
  if (at.rows < kRows) return run_block<kRows - 1, kVectors>(p, left, panel, at);
  run_block<kRows, kVectors>(p, left, panel, at);
}

// Rows that are dealt evenly to blocks, since one with few sums waits for each product.
struct RowBlocks {
  Index count, short_rows, tall_blocks;

  explicit RowBlocks(const PlacedProduct<float>& p)
      : count(ceil_div<Index>(p.rows, rows_for(p.panel_vectors))),
        short_rows(p.rows / count),
        tall_blocks(p.rows % count) {}

  Index first_row(Index block) const { return block * short_rows + lesser(block, tall_blocks); }
  Range rows(Index block) const { return {first_row(block), first_row(block + 1)}; }
};

SPECCONV_INLINE void run_block_at(const Finishing<float>& p, const RoundedRows& left,
                                  const Panel& panel, Range rows, Index number) {
  const Index width = panel.layout.width, column = number * width;
  run_fitting_block(ceil_div(lesser(width, p.columns - column), kWidth), p, left, panel,
                    {rows.begin, column, number * p.out_panel_stride, rows.size()});
}

// Some blocks of rows meet one panel after another, so there is time to prefetch the next. While
// they meet the first, each is rounded a block early, and prefetched a block before that.
void multiply(const PlacedProduct<float>& product, const Int16Panel& layout, float* scratch) {
  if (product.rows == 0) return;
  const Finishing<float> p(product);
  const RowBlocks blocks(p);
  const Index pairs = p.term_count / 2, stride = Int16Kernels::padded(pairs);
  const Index height = rows_for(p.panel_vectors), panels = ceil_div(p.columns, layout.width);
  const Index most_held =
      (Int16Kernels::scratch_to_multiply(p.term_count) / stride - Int16Kernels::kMostBlockRows) /
      height;
  const Index held = ceil_div(blocks.count, ceil_div(blocks.count, most_held));
  const float limit = norm_limit(p.term_count);
  constexpr Index kMostHeldBlocks = Int16Kernels::kMostHeldRows / rows_for(kWidestPanel);
  float scales[kMostHeldBlocks][kWidth];
  RoundedRows left[kMostHeldBlocks];

  // Later rows are taken to follow at the same distance. A window's mostly overlap earlier ones.
  const bool fetches_rows = p.rows > 1 && p.term_count == layout.run;
  const Index row_step = fetches_rows ? p.left_rows[1] - p.left_rows[0] : 0;
  const float* const run = typed<float>(p.left) + (fetches_rows ? p.terms->left : 0);
  const Index left_step = step_bytes_over(height * row_step, pairs + 1);
  const Index right_step = ceil_div(layout.width * Index{sizeof(float)}, held);

  for (Index first = 0; first < blocks.count; first += held) {
    const Index count = lesser(held, blocks.count - first);
    for (Index number = 0; number < panels; ++number) {
      const float* const weights = typed<float>(p.right) + number * p.right_panel_stride;
      const float* const next = number + 1 < panels ? weights + p.right_panel_stride
                                                    : typed<float>(p.right) + p.ahead.right;
      for (Index block = 0, rounded = number == 0 ? 0 : count; block < count; ++block) {
        for (; rounded < lesser(block + 2, count); ++rounded) {
          float* const to = scratch + rounded * height * stride;
          const RowRounder rounder(p, layout, blocks.rows(first + rounded));
          left[rounded] = {to, stride, 1, scales[rounded],
                           rounder.round(limit, to, stride, scales[rounded])};
        }
        const Range rows = blocks.rows(first + block);
        const Stream later_rows{run + p.left_rows[rows.begin] + 2 * rows.size() * row_step,
                                number == 0 ? left_step : 0};
        run_block_at(p, left[block],
                     {weights, layout, later_rows,
                      Stream::part_of(next + layout.start, right_step, block, pairs)},
                     rows, number);
      }
    }
  }
}

// Meanwhile it prefetches the terms that follow, if each operand's are evenly spaced and dense.
void multiply_rounded(const Int16Correlation& c, const PlacedProduct<float>& product,
                      const Int16Panel& layout, RoundedRows left) {
  const Finishing<float> p(product);
  const RowBlocks blocks(p);
  const Index panels = ceil_div(p.columns, layout.width), pairs = layout.run / 2;
  const auto step_bytes = [&](const Index* terms, Index used) {
    const Index span = terms[c.terms - 1] + used - terms[0];
    return span <= 2 * c.terms * used ? step_bytes_over(span, panels * blocks.count * pairs) : 0;
  };
  const Index left_step = step_bytes(c.left_terms, c.run);
  const Index right_step = step_bytes(c.right_terms, c.columns);
  for (Index number = 0, done = 0; number < panels; ++number) {
    for (Index block = 0; block < blocks.count; ++block, ++done) {
      const Range rows = blocks.rows(block);
      run_block_at(p, {left.pairs + rows.begin, 1, left.pair_stride, left.scales + rows.begin, 0},
                   {typed<float>(p.right) + number * p.right_panel_stride, layout,
                    Stream::part_of(c.left + c.left_terms[c.terms - 1], left_step, done, pairs),
                    Stream::part_of(c.right + c.right_terms[c.terms - 1], right_step, done, pairs)},
                   rows, number);
    }
  }
}

bool correlate(const Int16Correlation& c, float* scratch) {
  const auto left_run = [&](Index k) {
    return Columns{c.left + c.left_runs[k], c.left_terms, c.terms, c.run, c.is_complex};
  };
  const auto right = [&](Index first, Index floats) {
    return Columns{c.right + first, c.right_terms, c.terms, floats / (c.is_complex ? 2 : 1),
                   c.is_complex};
  };
  bool are_whole = right(0, c.columns).are_whole();
  for (Index k = 0; k < c.runs && are_whole; ++k) are_whole = left_run(k).are_whole();
  if (are_whole) return false;

  const Index rows = c.runs * c.run, stride = Int16Kernels::padded(rows);
  const Index pairs = left_run(0).pairs(), width = c.panel_vectors * kWidth;
  for (Index k = 0; k < c.runs; ++k) {
    if (!left_run(k).round(scratch + k * c.run, stride, /*is_right=*/false)) return false;
  }
  float* const panels = scratch + (pairs + 1) * stride;
  for (Index column = 0; column < c.columns; column += width) {
    if (!right(column, lesser(width, c.columns - column))
             .round(panels + column * (pairs + 1), width, /*is_right=*/true))
      return false;
  }
  constexpr Term kFirst{};
  PlacedProduct<float> product{};
  product.rows = rows;
  product.columns = c.columns;
  product.panel_vectors = c.panel_vectors;
  product.terms = &kFirst;
  product.term_count = 2 * pairs;
  product.right = panels;
  product.right_panel_stride = (pairs + 1) * width;
  product.out = c.out;
  product.out_rows = c.out_rows;
  product.out_panel_stride = c.out_panel_stride;
  product.accumulate = c.accumulate;
  multiply_rounded(c, product, {width, 1, 2 * pairs},
                   {scratch, 1, stride, scratch + pairs * stride, 0});
  return true;
}

}  // namespace

constinit const Int16Kernels kInt16Kernels = {round_panel, multiply, correlate,
                                              kHasVnni ? 0.5 : 0.65};

}  // namespace specconv::kernels::SPECCONV_ISA
