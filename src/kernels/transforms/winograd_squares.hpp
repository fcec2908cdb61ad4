// Winograd's transforms of square tiles, with both passes in one function, straight from and to a
// tensor. Whether the data needs the guards is seen on the way.
#pragma once

#include <limits>

#include "kernels/epilogue/activation.hpp"
#include "kernels/guards/kinds.hpp"
#include "kernels/transforms.hpp"
#include "kernels/transforms/winograd_lines.hpp"

namespace specconv::kernels::SPECCONV_ISA::winograd {

// A set of a tile's points. Point (y, x) is bit 8 * y + x.
using PointSet = std::uint64_t;

// The rectangle, as far as it lies in a tile of `size`.
SPECCONV_INLINE PointSet points_in(Range rows, Range columns, Index size) {
  const auto bits = [size](Range range, int each) SPECCONV_INLINE_LAMBDA {
    const Index begin = greater<Index>(range.begin, 0);
    const Index count = lesser(range.end, size) - begin;
    return count > 0 ? ~PointSet{} >> (64 - each * count) << (each * begin) : 0;
  };
  return bits(rows, 8) & bits(columns, 1) * 0x0101010101010101U;
}

// Where one vector of a tile lies.
struct Place {
  Index offset, row_stride, column_stride;
  PointSet inside;

  SPECCONV_INLINE bool has(int y, int x) const { return (inside >> (8 * y + x) & 1) != 0; }
  SPECCONV_INLINE Index of(Index y, Index x) const {
    return offset + y * row_stride + x * column_stride;
  }
};

// The epilogue of one vector, without any activation that is more than a clip.
template <class T>
struct Finishing {
  Vec<T> scale, bias;
  Clipping<T> clip;
  const T* residual;

  SPECCONV_INLINE static Finishing nothing() {
    return {splat(T(1)), splat(T(-0.0)), Clipping<T>(Epilogue<T>{}), nullptr};
  }
};

// As integers, magnitudes keep their order and NaN comes last.
template <class T>
SPECCONV_INLINE Bits<T> higher_magnitude(Bits<T> peak, Vec<T> values) {
  const Bits<T> magnitude = to_bits<T>(absolute<T>(values));
  return magnitude > peak ? magnitude : peak;
}

template <class T, int kBlock = kLanes<T> / 2>
SPECCONV_INLINE T highest_lane(Bits<T> peak) {
  Vec<T> own = from_bits<T>(peak);
  if constexpr (kBlock > 0) {
    Vec<T> other = own;
    exchange_blocks<T, kBlock>(own, other);
    return highest_lane<T, kBlock / 2>(higher_magnitude<T>(to_bits<T>(own), other));
  } else {
    return own[0];
  }
}

template <class T, int kSize>
class Square {
 public:
  static constexpr int kStep = kSize - kPlacedTaps + 1;

  // Returns `peak`, raised to the tile's magnitudes.
  template <bool kIsData, class Access>
  [[gnu::noinline]] static Bits<T> forward(const T* memory, const Place& given, Access access,
                                           Spectrum<T> spectrum, Bits<T> peak) {
    constexpr int kExtent = kIsData ? kSize : kStep;
    const Place place = given;
    Vec<T> columns[kSize][kExtent];
    for_lines<kExtent>([&](int y) SPECCONV_INLINE_LAMBDA {
      Vec<T> row[kExtent];
      SPECCONV_UNROLL
      for (int x = 0; x < kExtent; ++x) {
        const T* from = memory + place.of(y, x);
        if (!place.has(y, x)) from = kPadding;
        asm("" : "+r"(from));  // or the arithmetic is split at each point, into twice as much
        row[x] = in_register<T>(access.get(from));
        peak = higher_magnitude<T>(peak, row[x]);
      }
      forward_line<T, kSize, kIsData>(
          row, [&](int x, Vec<T> value) SPECCONV_INLINE_LAMBDA { columns[x][y] = value; });
    });
    for_lines<kSize>([&](int x) SPECCONV_INLINE_LAMBDA {
      forward_line<T, kSize, kIsData>(columns[x], [&](int y, Vec<T> value) SPECCONV_INLINE_LAMBDA {
        store(spectrum.data + (y * kSize + x) * spectrum.stride, value);
      });
    });
    return peak;
  }

  template <class Access>
  [[gnu::noinline]] static void inverse(Spectrum<T> spectrum, const Place& given, Access access,
                                        const Finishing<T>& finishing, T* memory) {
    Vec<T> rows[kStep][kSize];
    for_lines<kSize>([&](int x) SPECCONV_INLINE_LAMBDA {
      inverse_line<T, kSize, kStep>(
          [&](int y) SPECCONV_INLINE_LAMBDA {
            return load(spectrum.data + (y * kSize + x) * spectrum.stride);
          },
          [&](int y, Vec<T> value) SPECCONV_INLINE_LAMBDA { rows[y][x] = value; });
    });
    const Place place = given;
    const Finishing<T> with = finishing;
    for_lines<kStep>([&](int y) SPECCONV_INLINE_LAMBDA {
      inverse_line<T, kSize, kStep>([&](int x) SPECCONV_INLINE_LAMBDA { return rows[y][x]; },
                                    [&](int x, Vec<T> sum) SPECCONV_INLINE_LAMBDA {
                                      if (__builtin_expect(!place.has(y, x), 0)) return;
                                      Vec<T> result = sum * with.scale + with.bias;
                                      if (with.residual != nullptr)
                                        result += access.get(with.residual + place.of(y, x));
                                      access.put(memory + place.of(y, x), with.clip(result));
                                    });
    });
  }

 private:
  alignas(Vec<T>) static constexpr T kPadding[kLanes<T>] = {};

  // Unrolled only where that keeps most of the tile in registers.
  template <int kCount, class Body>
  SPECCONV_INLINE static void for_lines(const Body& body) {
    if constexpr (kSize * kStep <= kRegisters) {
      static_for<kCount>(body);
    } else {
      _Pragma("GCC unroll 1") for (int line = 0; line < kCount; ++line) body(line);
    }
  }
};

// The functions of PlacedTransforms.
template <class T, int kSize>
class Squares {
  static constexpr int kStep = Square<T, kSize>::kStep;

 public:
  template <bool kIsData>
  static bool forward(const PlacedTiles& tiles, const T* memory, const TileSpectra<T>& spectra,
                      const Ordinary<T>& ordinary) {
    T* next = spectra.data;
    for (Index y = 0; y < tiles.tiles[0] * kStep; y += kStep) {
      for (Index x = 0; x < tiles.tiles[1] * kStep; x += kStep, next += spectra.tile_stride) {
        const Place place = place_at(tiles, y, x);
        Bits<T> peaks{};
        for_vectors<T>({0, tiles.channels}, [&](Index c, auto access) SPECCONV_INLINE_LAMBDA {
          peaks = Square<T, kSize>::template forward<kIsData>(
              memory + c, place, access, {next + c, spectra.frequency_stride}, peaks);
        });
        const T peak = highest_lane<T>(peaks);
        if (!(peak <= ordinary.limit)) return false;
        if (!kIsData || peak == 0) continue;
        const PointSet results =
            points_in({0, ordinary.results[0] - y}, {0, ordinary.results[1] - x}, kStep);
        const T least = greater(peak * ordinary.share, kLeastNormal);
        if (!all_reach(results, least, memory, place, tiles.channels)) return false;
      }
    }
    return true;
  }

  static void inverse(const PlacedTiles& tiles, const TileSpectra<T>& spectra,
                      const Epilogue<T>& epilogue, T* memory) {
    Finishing<T> finishing{splat(T(1)), Vec<T>{}, Clipping<T>(epilogue), nullptr};
    T* next = spectra.data;
    for (Index y = 0; y < tiles.tiles[0] * kStep; y += kStep) {
      for (Index x = 0; x < tiles.tiles[1] * kStep; x += kStep, next += spectra.tile_stride) {
        const Place place = place_at(tiles, y, x);
        for_vectors<T>({0, tiles.channels}, [&](Index c, auto access) SPECCONV_INLINE_LAMBDA {
          if (epilogue.scale != nullptr) finishing.scale = access.get(epilogue.scale + c);
          if (epilogue.bias != nullptr) finishing.bias = access.get(epilogue.bias + c);
          if (epilogue.residual != nullptr) finishing.residual = typed<T>(epilogue.residual) + c;
          Square<T, kSize>::inverse({next + c, spectra.frequency_stride}, place, access, finishing,
                                    memory + c);
        });
      }
    }
    const sc_activation activation = epilogue.activation;
    if (activation == SC_ACTIVATION_NONE || Clipping<T>::covers(activation)) return;
    const auto& [rows, columns] = tiles.valid;
    for (Index y = rows.begin; y < rows.end; ++y) {
      for (Index x = columns.begin; x < columns.end; ++x) {
        activate(memory + tiles.offset + y * tiles.stride[0] + x * tiles.stride[1], tiles.channels,
                 epilogue);
      }
    }
  }

 private:
  static constexpr T kLeastNormal = std::numeric_limits<T>::min();

  SPECCONV_INLINE static void activate(T* point, Index channels, const Epilogue<T>& epilogue) {
    const Index rest = channels % kLanes<T>;
    activate_vectors(point, channels / kLanes<T>, epilogue);
    if (rest == 0) return;
    T last[kLanes<T>];
    store(last, load_lanes(point + channels - rest, bit_range(0, rest)));
    activate_vectors(last, 1, epilogue);
    store_lanes(point + channels - rest, load(last), bit_range(0, rest));
  }

  SPECCONV_INLINE static Place place_at(const PlacedTiles& tiles, Index y, Index x) {
    const auto& [rows, columns] = tiles.valid;
    return {tiles.offset + y * tiles.stride[0] + x * tiles.stride[1], tiles.stride[0],
            tiles.stride[1],
            points_in({rows.begin - y, rows.end - y}, {columns.begin - x, columns.end - x}, kSize)};
  }

  // Whether the window of each result has a magnitude of `least` or more. A window's last point is
  // in the most windows that are left, so a tile of 16 results usually takes four loads.
  SPECCONV_INLINE static bool all_reach(PointSet results, T least, const T* memory,
                                        const Place& place, Index channels) {
    const auto is_large = [&](int y, int x) SPECCONV_INLINE_LAMBDA {
      for (Index c = 0; c < channels; c += kLanes<T>) {
        const T* const from = memory + place.of(y, x) + c;
        const Vec<T> values =
            c + kLanes<T> <= channels ? load(from) : load_lanes(from, bit_range(0, channels - c));
        if (mask_of<T>(absolute<T>(values) >= least) != 0) return true;
      }
      return false;
    };
    // What a shift carries into another row lands in a column that has no results.
    constexpr PointSet kFirstWindow = 0x070707, kLastWindow = kFirstWindow << 45;
    while (results != 0) {
      PointSet untried = kFirstWindow << __builtin_ctzll(results) & place.inside;
      for (;;) {
        if (untried == 0) return false;
        const int before_last = __builtin_clzll(untried);
        const int point = 63 - before_last;
        if (is_large(point >> 3, point & 7)) {
          results &= ~(kLastWindow >> before_last);
          break;
        }
        untried ^= PointSet{1} << point;
      }
    }
    return true;
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA::winograd
