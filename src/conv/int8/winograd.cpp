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
    for (Index pair = 0; pair < plan.chunk_channels / 2; ++pair) {
      terms_[pair] = {static_cast<std::int32_t>(pair), static_cast<std::int32_t>(pair * plan.width),
                      0};
    }
    for (Index row = 0; row < plan.block_rows; ++row) {
      left_rows_[row] = row * plan.tile_stride();
      sum_rows_[row] = row * kPoints * plan.width;
    }
  }

  void start(Index block) {
    tiles_ = spread_share_of(plan_.source.size[0] * down_ * across_, block, plan_.blocks);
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
  }

  void compute() const {
    const Index chunks = ceil_div(plan_.channels, plan_.chunk_channels), width = plan_.width;
    auto* const spectra = buffer<unsigned>(plan_.buffers.spectra);
    const unsigned* weights = weights_;
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const Range channels = part_at(chunk, plan_.chunk_channels, plan_.channels);
      kernels::PlacedProduct<unsigned> product = start_product(ceil_div<Index>(channels.size(), 2));
      product.rows = tiles_.size();
      product.ahead.right = product.term_count * width;  // the next frequency
      for (Index frequency = 0; frequency < kPoints; ++frequency, weights += product.ahead.right) {
        product.left = transformed_ + frequency * frequency_stride_ + channels.begin / 2;
        product.right = weights;
        product.out = spectra + frequency * width;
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

  // Calls body(its number in the block, tile).
  template <class Body>
  void for_each_tile(const Body& body) const {
    const Index height = plan_.axis[1].output, width = plan_.axis[2].output;
    const Index line = tiles_.begin / across_;
    Tile tile{line / down_, line % down_ * kStep, tiles_.begin % across_ * kStep, {}};
    for (Index number = 0; number < tiles_.size(); ++number) {
      tile.results = {lesser(kStep, height - tile.y), lesser(kStep, width - tile.x)};
      body(number, tile);
      tile.x += kStep;
      if (tile.x >= width) tile.x = 0, tile.y += kStep;
      if (tile.y >= height) tile.y = 0, ++tile.sample;
    }
  }

  Index down_ = plan_.tiles(1), across_ = plan_.tiles(2);
  Index frequency_stride_ = plan_.frequency_stride();
  unsigned* transformed_ = buffer<unsigned>(plan_.buffers.staged);
  Range tiles_;
};

}  // namespace

void run_winograd(const Plan& plan, const Tensors& tensors, const sc_context& context) {
  run_blocks<WinogradWorker>(plan, tensors, context);
}

}  // namespace specconv::conv::int8
