// Weights as the right operand of a product. Unsigned ones become signed, 128 less.
#include "base/team.hpp"
#include "conv/int8/plan.hpp"

namespace specconv::conv::int8 {
namespace {

class Packer {
 public:
  Packer(const Plan& plan, const Byte* weights, const Panel& panel, unsigned* packed)
      : plan_(plan), weights_(weights), panel_(panel), packed_(packed) {
    __builtin_memset(packed, 0, static_cast<std::size_t>(plan.panel_words() * kQuad));
  }

  // Terms run through the taps, and within each through the channels.
  void pack_quads() const {
    const bool is_depthwise = plan_.method == Method::kDepthwise;
    const Index members = is_depthwise ? plan_.axis[1].taps : plan_.channels;
    const Index member_stride = stride_[is_depthwise ? 3 : 1];
    unsigned* row = packed_;
    for (Index z = 0; z < plan_.term_taps(0); ++z) {
      for (Index y = 0; y < plan_.term_taps(1); ++y) {
        for (Index x = 0; x < plan_.term_taps(2); ++x) {
          for (Index quad = 0; quad < plan_.terms_of_tap(); ++quad, row += plan_.width) {
            const Index first = kQuad * (is_depthwise ? y : quad);
            const Index tap = z * stride_[2] + (is_depthwise ? 0 : y * stride_[3]) + x * stride_[4];
            pack_row(tap + first * member_stride, member_stride, lesser(kQuad, members - first),
                     row);
          }
        }
      }
    }
  }

  // Terms run through the frequencies, and within each through the channels.
  void pack_spectra() const {
    const Index frequency_stride = plan_.pairs() * plan_.width;
    for (Index channel = 0; channel < plan_.channels; ++channel) {
      unsigned* const row = packed_ + channel / 2 * plan_.width;
      for (Index c = 0; c < panel_.columns; ++c) {
        transform_filter(c, channel * stride_[1], [&](Index frequency, int value) {
          row[frequency * frequency_stride + c] |= (value & 0xFFFFU) << 16 * (channel % 2);
        });
      }
    }
  }

 private:
  // Each weight is taken once, and joins its column's sum.
  int take(Index column, Index offset) const {
    const int weight =
        weights_ == nullptr
            ? 1
            : (weights_[panel_.weights + column * stride_[0] + offset] ^ flip_) - 128;
    sums_[column] += static_cast<unsigned>(weight);
    return weight;
  }

  void pack_row(Index offset, Index stride, Index members, unsigned* row) const {
    for (Index c = 0; c < panel_.columns; ++c) {
      unsigned quad = 0;
      for (Index k = 0; k < members; ++k) quad |= (take(c, offset + k * stride) & 0xFFU) << 8 * k;
      row[c] = quad;
    }
  }

  // 24 times the usual matrix, but for the last row: see kernels/int8/winograd.hpp.
  template <class Put>
  static void transform_taps(int a, int b, int c, const Put& put) {
    put(0, 6 * a);
    put(1, -4 * (a + b + c));
    put(2, -4 * (a - b + c));
    put(3, a + 2 * b + 4 * c);
    put(4, a - 2 * b + 4 * c);
    put(5, 6 * c);
  }

  template <class Put>
  void transform_filter(Index column, Index offset, const Put& put) const {
    int columns[ExactTile::kSize][3];
    for (Index y = 0; y < 3; ++y) {
      const auto tap = [&](Index x) {
        const int weight = take(column, offset + y * stride_[3] + x * stride_[4]);
        sums_[plan_.width + column] += static_cast<unsigned>(greater(weight, -weight));
        return weight;
      };
      transform_taps(tap(0), tap(1), tap(2), [&](Index x, int value) { columns[x][y] = value; });
    }
    for (Index x = 0; x < ExactTile::kSize; ++x) {
      transform_taps(columns[x][0], columns[x][1], columns[x][2],
                     [&](Index y, int value) { put(y * ExactTile::kSize + x, value); });
    }
  }

  const Plan& plan_;
  const Byte* weights_;
  const Panel& panel_;
  unsigned* packed_;
  unsigned* sums_ = packed_ + plan_.terms * plan_.width;
  const Index* stride_ = plan_.weight.stride;
  int flip_ = kernels::flip_of(plan_.request.weight_type);
};

}  // namespace

void pack_panel(const Plan& plan, const Byte* weights, const Panel& panel, unsigned* packed) {
  const Packer packer(plan, weights, panel, packed);
  kHasWinograd&& plan.method == Method::kWinograd ? packer.pack_spectra() : packer.pack_quads();
}

void prepare(const Plan& plan, const Byte* weights, std::byte* prepared,
             const sc_context& context) {
  Team(context, plan.workers).split(plan.panels(), [&](int, Range share) {
    for (Index number = share.begin; number < share.end; ++number) {
      pack_panel(plan, weights, plan.panel_at(number),
                 reinterpret_cast<unsigned*>(prepared) + number * plan.panel_words());
    }
  });
}

}  // namespace specconv::conv::int8
