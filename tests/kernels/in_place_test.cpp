// PlacedKernel, of kernels/in_place.hpp.
#include <optional>

#include "random_epilogue.hpp"

namespace specconv::kernels {
namespace {

// What a product with no window amounts to.
constexpr Slide kNoSlide = {1, 1, 1, {0, 1}, 0, 0, 0};

// Half the time, one of the windows that the kernel can slide, without its step in the results.
template <class T>
Slide draw_slide(Trial<T>& t, const PlacedKernel<T>& kernel) {
  if (kernel.slide_positions == 0 || t.one_in(2)) return kNoSlide;
  Slide s{};
  while (kernel.slide[s.taps][s.stride] == nullptr)
    s.taps = t.between(1, Slide::kMostTaps), s.stride = t.between(1, Slide::kMostStride);
  s.positions = t.between(1, 2 * kernel.slide_positions + 1);
  const Index reach = (s.positions - 1) * s.stride + s.taps;
  s.inside = {t.between(-1, s.taps + 2), reach - t.between(-1, s.taps)};
  s.left_step = t.between(1, 5);
  s.right_step = t.between(1, 5);
  return s;
}

template <class T>
void try_product(Trial<T>& t, const PlacedKernel<T>& kernel, Spread spread) {
  PlacedProduct<T> p{};
  Slide s = draw_slide(t, kernel);
  const bool slides = s.taps > 1;
  p.group_size = spread == Spread::kMember ? t.pick({2, 4, static_cast<int>(t.lanes / 2)}) : 1;
  p.panel_vectors = t.between(1, kernel.panel_vectors);
  const Index panel = p.panel_vectors * t.lanes;
  p.rows = t.between(1, slides ? 3 : 6 * kernel.block_rows[p.panel_vectors]);
  p.columns = round_up<Index>(t.between(1, 2 * panel + t.lanes), p.group_size);
  p.accumulate = t.one_in(3);
  const bool has_epilogue = t.one_in(2);
  p.right_panel_stride = panel + t.between(0, 3);
  p.out_panel_stride = panel + (has_epilogue || slides ? 0 : t.between(0, 3));
  const auto place = [&](Index column, Index panel_stride) {
    return column / panel * panel_stride + column % panel;
  };

  constexpr Index kReach = 9;
  std::vector<Term> terms(t.between(0, 12));
  const auto below = [&](Index end) { return static_cast<std::int32_t>(t.between(0, end - 1)); };
  for (Term& term : terms) term = {below(kReach), below(kReach), below(p.group_size)};
  p.ahead = {{below(1 << 20)}, below(2), below(2), below(1 << 20), t.one_in(2)};
  s.out_step = place(p.columns - 1, p.out_panel_stride) + t.between(1, 2);
  const Index out_width =
      (s.positions - 1) * s.out_step + place(p.columns - 1, p.out_panel_stride) + 1;
  std::vector<Index> left_rows, out_rows;
  for (Index r = 0; r < p.rows; ++r) {
    left_rows.push_back(below(kReach));
    out_rows.push_back((p.rows - 1 - r) * (out_width + 1));
  }
  auto& left = t.random("left", greater<Index>(s.inside.end - 1, 0) * s.left_step + 2 * kReach - 2 +
                                    (spread == Spread::kScalar ? 1 : p.columns));
  auto& right = t.random(
      "right", (s.taps - 1) * s.right_step + kReach + place(p.columns - 1, p.right_panel_stride));
  const Index out_size = out_rows[0] + out_width;
  auto& out = p.accumulate ? t.random("out", out_size) : t.poisoned("out", out_size);
  std::optional<RandomEpilogue<T>> epilogue;
  p.rows_are_channels = spread == Spread::kScalar && !slides && t.one_in(3);
  if (has_epilogue)
    p.epilogue = &epilogue.emplace(t, p.rows_are_channels ? p.rows : p.columns, out_size).given;
  p.terms = terms.data();
  p.term_count = std::ssize(terms);
  p.left = left.data();
  p.left_rows = left_rows.data();
  p.right = right.data();
  p.out = out.data();
  p.out_rows = out_rows.data();
  slides ? kernel.slide[s.taps][s.stride](p, s) : kernel.multiply(p);

  const auto expect = [&](Index r, Index x, Index c) {
    const Index at = out_rows[r] + x * s.out_step + place(c, p.out_panel_stride);
    double sum = p.accumulate ? out[at] : 0;
    double magnitude = std::abs(sum);
    for (const Term& term : terms) {
      const Index shift = spread == Spread::kScalar ? 0 : c - c % p.group_size + term.member;
      for (Index j = 0, i = x * s.stride; j < s.taps; ++j, ++i) {
        if (!s.inside.contains(i)) continue;
        const double product =
            left[left_rows[r] + term.left + i * s.left_step + shift] *
            right[term.right + j * s.right_step + place(c, p.right_panel_stride)];
        sum += product;
        magnitude += std::abs(product);
      }
    }
    epilogue ? epilogue->expect(out, at, p.rows_are_channels ? r : c, sum, magnitude)
             : out.expect(at, sum, magnitude);
  };
  for (Index r = 0; r < p.rows; ++r) {
    for (Index x = 0; x < s.positions; ++x) {
      for (Index c = 0; c < p.columns; ++c) expect(r, x, c);
    }
  }
}

TEST(InPlace, Dense) {
  run_trials(200,
             []<class T>(Trial<T>& t) { try_product(t, t.kernels.placed_dense, Spread::kScalar); });
}

TEST(InPlace, CopyToStrips) {
  run_trials(100, []<class T>(Trial<T>& t) {
    const Index count = t.between(1, 9), width = t.between(1, 3) * t.lanes;
    const Index columns = t.between(1, 3 * width), stride = count * width + t.between(0, 3);
    std::vector<Index> rows(count);
    for (Index& row : rows) row = t.between(0, 20);
    const auto place = [&](Index r, Index c) { return c / width * stride + r * width + c % width; };
    auto& from = t.random("from", 20 + columns);
    auto& to = t.poisoned("to", place(count - 1, columns - 1) + 1);
    t.kernels.placed_dense.copy(
        {from.data(), rows.data(), count, columns, width, to.data(), stride});
    for (Index r = 0; r < count; ++r) {
      for (Index c = 0; c < columns; ++c) to.expect(place(r, c), from[rows[r] + c], 0);
    }
  });
}

TEST(InPlace, Depthwise) {
  run_trials(200, []<class T>(Trial<T>& t) {
    try_product(t, t.kernels.placed_depthwise, Spread::kVector);
  });
}

TEST(InPlace, MembersOfSmallGroups) {
  run_trials(200, []<class T>(Trial<T>& t) {
    ASSERT_EQ(t.kernels.placed_members.multiply != nullptr, t.lanes >= 8);
    if (t.lanes >= 8) try_product(t, t.kernels.placed_members, Spread::kMember);
  });
}

}  // namespace
}  // namespace specconv::kernels
