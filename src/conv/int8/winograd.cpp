// 3x3 layers by F(4,3), with a quarter of the products and the very same sums.
#include "conv/int8/worker.hpp"

namespace specconv::conv::int8 {
namespace {

constexpr Index kStep = ExactTile::kStep, kPoints = ExactTile::kPoints;

// A block is a run of tiles, which may span samples.
class WinogradWorker : public Worker {
 public:
  static constexpr int kCentre = 128;

  WinogradWorker(const Plan& plan, const Tensors& tensors, std::byte* memory)
      : Worker(plan, tensors, memory) {
    for (Index pair = 0; pair < plan.pairs(); ++pair) {
      terms_[pair] = {static_cast<std::int32_t>(pair), static_cast<std::int32_t>(pair * plan.width),
                      0};
    }
    for (Index row = 0; row < plan.block_rows; ++row) {
      left_rows_[row] = row * plan.tile_stride();
      sum_rows_[row] = row * kPoints * plan.width;
    }
  }

  void start(Index block) {
    tiles_ = spread_share_of(all_tiles_, block, plan_.blocks);
    const Index *const from = plan_.source.stride, *const to = plan_.destination.stride;
    const Axis &rows = plan_.axis[1], &columns = plan_.axis[2];
    Index* out = out_rows_;
    for_each_tile([&](Index number, const Tile& tile) {
      const Index y = tile.y - rows.padding, x = tile.x - columns.padding;
      kernels_.transform({{-y, rows.input - y}, {-x, columns.input - x}}, tensors_.source,
                         tile.sample * from[0] + y * from[3] + x * from[4],
                         {from[3], from[4], flip_, padding_}, plan_.channels,
                         transformed_ + left_rows_[number], frequency_stride_);
      for (Index i = 0; i < tile.results.rows; ++i) {
        const Index line = tile.sample * to[0] + (tile.y + i) * to[3];
        for (Index j = 0; j < tile.results.columns; ++j) *out++ = line + (tile.x + j) * to[4];
      }
    });
    results_ = out - out_rows_;
  }

  void compute() const {
    const Index pairs = plan_.pairs(), width = plan_.width, chunks = count_chunks();
    auto* const spectra = buffer<unsigned>(plan_.buffers.spectra);
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const Range terms = share_of(pairs, chunk, chunks);
      kernels::PlacedProduct<unsigned> product = start_product(terms.size());
      product.rows = tiles_.size();
      product.terms += terms.begin;
      product.ahead.right = pairs * width;  // the next frequency
      for (Index frequency = 0; frequency < kPoints; ++frequency) {
        product.left = transformed_ + frequency * frequency_stride_;
        product.right = weights_ + frequency * pairs * width;
        product.out = spectra + frequency * width;
        if (plan_.prefetches && chunk == chunks - 1) prefetch_part(frequency);
        plan_.product().multiply(product);
      }
      Range rows;
      for_each_tile([&](Index number, const Tile& tile) {
        rows = {rows.end, rows.end + tile.results.rows * tile.results.columns};
        unsigned* const sums = sums_ + (chunks > 1 ? rows.begin * width : 0);
        kernels_.invert(tile.results, spectra + sum_rows_[number], width, panel_.columns, chunk > 0,
                        sums);
        if (chunk == chunks - 1) finish(sums, rows);
      });
    }
  }

 private:
  struct Tile {
    Index sample, y, x;  // of its first result
    kernels::Extent results;
  };

  // If the panel has a filter that is too large for one sum, its channels go in chunks.
  Index count_chunks() const {
    const unsigned* const magnitudes = weights_ + (plan_.terms + 1) * plan_.width;
    bool is_large = false;
    for (Index c = 0; c < panel_.columns; ++c) is_large |= magnitudes[c] >= ExactTile::kWeightLimit;
    return is_large ? ceil_div(plan_.channels, ExactTile::kSafeChannels) : 1;
  }

  // Without its results.
  Tile tile_at(Index number) const {
    const Index line = number / across_;
    return {line / down_, line % down_ * kStep, number % across_ * kStep, {}};
  }

  // One of kPoints parts of this panel's results and, in the last panel, of the next block's
  // source. Of each tile, that is the points that no earlier one has read.
  void prefetch_part(Index part) const {
    const Index bytes = element_bytes(plan_.request.destination_type);
    const auto* const out = typed<std::byte>(tensors_.destination) + panel_.destination * bytes;
    for (Index row = results_ * part / kPoints; row < results_ * (part + 1) / kPoints; ++row)
      __builtin_prefetch(out + out_rows_[row] * bytes, 1, 2);
    if (panel_.channel + panel_.columns < plan_.columns) return;
    const Index* const from = plan_.source.stride;
    const Axis &rows = plan_.axis[1], &columns = plan_.axis[2];
    for (Index next = tiles_.end + part; next < lesser(tiles_.end + tiles_.size(), all_tiles_);
         next += kPoints) {
      const Tile tile = tile_at(next);
      const Index top = tile.y + 2 - rows.padding, left = tile.x + 2 - columns.padding;
      for (Index y = greater<Index>(top, 0); y < lesser(top + kStep, rows.input); ++y) {
        for (Index x = greater<Index>(left, 0); x < lesser(left + kStep, columns.input); ++x) {
          const Byte* const point =
              tensors_.source + tile.sample * from[0] + y * from[3] + x * from[4];
          for (Index c = 0; c < plan_.channels; c += kCacheLineBytes)
            __builtin_prefetch(point + c, 0, 2);
        }
      }
    }
  }

  // Calls body(its number in the block, tile).
  template <class Body>
  void for_each_tile(const Body& body) const {
    const Index height = plan_.axis[1].output, width = plan_.axis[2].output;
    Tile tile = tile_at(tiles_.begin);
    for (Index number = 0; number < tiles_.size(); ++number) {
      tile.results = {lesser(kStep, height - tile.y), lesser(kStep, width - tile.x)};
      body(number, tile);
      tile.x += kStep;
      if (tile.x >= width) tile.x = 0, tile.y += kStep;
      if (tile.y >= height) tile.y = 0, ++tile.sample;
    }
  }

  Index down_ = plan_.tiles(1), across_ = plan_.tiles(2);
  Index all_tiles_ = plan_.source.size[0] * down_ * across_;
  Index frequency_stride_ = plan_.frequency_stride();
  unsigned* transformed_ = buffer<unsigned>(plan_.buffers.staged);
  Range tiles_;
  Index results_ = 0;
};

}  // namespace

void run_winograd(const Plan& plan, const Tensors& tensors, const sc_context& context) {
  run_blocks<WinogradWorker>(plan, tensors, context);
}

}  // namespace specconv::conv::int8
