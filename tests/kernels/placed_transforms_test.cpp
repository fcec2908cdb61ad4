// PlacedTransforms, in kernels/transforms.hpp.
#include <algorithm>
#include <cmath>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

// Tiles over a tensor that holds only their valid points.
template <class T>
class Patch {
 public:
  // `is_source`: tiles overlap. Otherwise they have a point for each result.
  Patch(Trial<T>& t, bool is_source)
      : size(kWinogradSizes[t.number % 3]),
        step(size - kPlacedTaps + 1),
        extent(is_source ? size : step),
        kernels(*t.kernels.winograd.placed(size)) {
    channels = t.between(1, 3) * t.lanes;
    tiles.channels = channels - (t.one_in(2) ? t.between(0, t.lanes - 1) : 0);
    Index stride = tiles.channels;
    for (const int a : {1, 0}) {
      tiles.tiles[a] = t.between(1, 3);
      const Index points = (tiles.tiles[a] - 1) * step + extent;
      const Index begin = std::min<Index>(t.pick({0, 1, 1, 3}), points - 1);
      tiles.valid[a] = {begin, std::max(begin + 1, points - t.pick({0, 1, 1, 3}))};
      tiles.stride[a] = stride + t.pick({0, 0, 3});
      tiles.offset -= begin * tiles.stride[a];
      stride = tiles.stride[a] * tiles.valid[a].size();
    }
    elements = at(tiles.valid[0].end - 1, tiles.valid[1].end - 1) + tiles.channels;
    frequency_stride = tiles.tiles[0] * tiles.tiles[1] * channels;
  }

  bool has(Index y, Index x, Index channel) const {
    return tiles.valid[0].contains(y) && tiles.valid[1].contains(x) && channel < tiles.channels;
  }
  Index at(Index y, Index x) const {
    return tiles.offset + y * tiles.stride[0] + x * tiles.stride[1];
  }
  Index spectra_size() const { return size * size * frequency_stride; }
  TileSpectra<T> spectra(T* data) const { return {data, channels, frequency_stride}; }
  Basis<T> basis() const { return {2, {1, size, size}, {}}; }

  // Calls body(y, x, the offset of its spectrum).
  template <class Body>
  void for_each_tile(const Body& body) const {
    for (Index i = 0; i < tiles.tiles[0] * tiles.tiles[1]; ++i) {
      body(i / tiles.tiles[1] * step, i % tiles.tiles[1] * step, i * channels);
    }
  }

  // A copy of one tile, with all its channels.
  Tile<T> staged(std::vector<T>& stage, Index channel) const {
    stage.resize(extent * extent * channels);
    return {stage.data() + channel, {0, extent * channels, channels}, {1, extent, extent}};
  }

  // The greatest magnitude in a square. NaN counts as infinite.
  double peak(const Array<T>& values, Index y, Index x, Index side) const {
    double found = 0;
    for (Index i = 0; i < side * side; ++i) {
      for (Index c = 0; has(y + i / side, x + i % side, c); ++c) {
        const double value = values[at(y + i / side, x + i % side) + c];
        found = std::max(found, std::isnan(value) ? kInfinity : std::abs(value));
      }
    }
    return found;
  }

  const Index size, step, extent;
  const PlacedTransforms<T>& kernels;
  PlacedTiles tiles{};
  Index channels;  // of the spectra, which have whole vectors
  Index elements, frequency_stride;
};

TEST(PlacedTransforms, GiveTheBitsOfStagedTiles) {
  run_trials(24, []<class T>(Trial<T>& t) {
    const bool is_source = t.number % 2 == 0;
    const Patch<T> patch(t, is_source);
    const Array<T>& values = t.random("values", patch.elements);
    Array<T>& spectra = t.poisoned("spectra", patch.spectra_size());
    EXPECT_TRUE((is_source ? patch.kernels.of_data : patch.kernels.of_factor)(
        patch.tiles, values.data(), patch.spectra(spectra.data()), {2, 0, {}}));

    std::vector<T> expected(patch.spectra_size()), stage, scratch(256 * t.lanes);
    patch.for_each_tile([&](Index y, Index x, Index offset) {
      stage.clear();
      for (Index i = 0; i < patch.extent * patch.extent * patch.channels; ++i) {
        const Index point = i / patch.channels;
        const Index row = y + point / patch.extent, column = x + point % patch.extent;
        stage.push_back(patch.has(row, column, i % patch.channels)
                            ? values[patch.at(row, column) + i % patch.channels]
                            : 0);
      }
      for (Index c = 0; c < patch.channels; c += t.lanes) {
        (is_source ? t.kernels.winograd.of_data : t.kernels.winograd.of_factor)(
            patch.basis(), patch.staged(stage, c), {&expected[offset + c], patch.frequency_stride},
            scratch.data());
      }
    });
    for (Index i = 0; i < patch.spectra_size(); ++i) spectra.expect(i, expected[i]);
  });
}

TEST(PlacedTransforms, InvertToTheValidPointsAlone) {
  run_trials(12, []<class T>(Trial<T>& t) {
    const Patch<T> patch(t, false);
    const Array<T>& spectra = t.random("spectra", patch.spectra_size());
    Array<T>& results = t.poisoned("results", patch.elements);
    patch.kernels.inverse(patch.tiles, patch.spectra(spectra.data()), {}, results.data());

    std::vector<T> stage, scratch(256 * t.lanes);
    patch.for_each_tile([&](Index y, Index x, Index offset) {
      for (Index c = 0; c < patch.channels; c += t.lanes) {
        t.kernels.winograd.inverse(patch.basis(), patch.staged(stage, c),
                                   {spectra.data() + offset + c, patch.frequency_stride},
                                   scratch.data());
      }
      for (Index i = 0; i < std::ssize(stage); ++i) {
        const Index point = i / patch.channels;
        const Index row = y + point / patch.step, column = x + point % patch.step;
        if (patch.has(row, column, i % patch.channels))
          results.expect(patch.at(row, column) + i % patch.channels, stage[i]);
      }
    });
  });
}

TEST(PlacedTransforms, TellOrdinaryDataByItsDefinition) {
  int verdicts[2] = {};
  run_trials(150, [&]<class T>(Trial<T>& t) {
    const Patch<T> patch(t, true);
    Array<T>& values = t.poisoned("values", patch.elements);
    // Some points have one large channel, and everything else is small or zero.
    const double small = t.pick({0.0, 0x1p-10});
    for (Index i = 0; i < patch.elements; ++i) values.set(i, small);
    const int rarity = t.pick({1, 2, 2, 3, 30});
    for (Index y = patch.tiles.valid[0].begin; y < patch.tiles.valid[0].end; ++y) {
      for (Index x = patch.tiles.valid[1].begin; x < patch.tiles.valid[1].end; ++x) {
        if (!t.one_in(rarity)) continue;
        values.set(patch.at(y, x) + t.between(0, patch.tiles.channels - 1),
                   t.one_in(300) ? t.pick({kNan, -kInfinity, -3.0}) : t.pick({1.0, -0.5, 0x1p-6}));
      }
    }
    Ordinary<T> ordinary{2, t.template pick<T>({0, 0x1p-6, 0x1p-5}), {}};
    for (const int a : {0, 1}) {
      ordinary.results[a] = patch.tiles.tiles[a] * patch.step - t.between(0, 2);
    }

    bool expected = true;
    patch.for_each_tile([&](Index y, Index x, Index) {
      const double peak = patch.peak(values, y, x, patch.size);
      expected &= peak <= ordinary.limit;
      for (Index i = 0; i < patch.step * patch.step && peak > 0; ++i) {
        const Index row = y + i / patch.step, column = x + i % patch.step;
        if (row >= ordinary.results[0] || column >= ordinary.results[1]) continue;
        const double own = patch.peak(values, row, column, kPlacedTaps);
        expected &= own > 0 && own >= ordinary.share * peak;
      }
    });
    std::vector<T> spectra(patch.spectra_size());
    EXPECT_EQ(
        patch.kernels.of_data(patch.tiles, values.data(), patch.spectra(spectra.data()), ordinary),
        expected);
    ++verdicts[expected];
  });
  EXPECT_GT(std::min(verdicts[0], verdicts[1]), 30);
}

}  // namespace
}  // namespace specconv::kernels
