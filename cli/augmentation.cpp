#include "augmentation.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"

namespace specconv::cli {

void crop(const std::uint8_t* from, io::ImageShape shape, double least_share, Random& random,
          std::uint8_t* to) {
  const double share = std::lerp(least_share, 1.0, (1 + random.symmetric()) / 2);
  const double stretch = std::pow(4.0 / 3, random.symmetric());
  io::ImageView part = io::ImageView::planar(from, shape);
  const auto narrow = [&](std::int64_t& side, std::int64_t stride, double squared_share) {
    const auto kept = std::clamp<std::int64_t>(
        std::llround(static_cast<double>(side) * std::sqrt(squared_share)), 1, side);
    part.origin += stride * random.below(static_cast<std::uint32_t>(side - kept + 1));
    side = kept;
  };
  narrow(part.shape.height, part.row_stride, share / stretch);
  narrow(part.shape.width, part.column_stride, share * stretch);
  io::fit_image(part, shape, to);
}

void shift_and_flip(const std::uint8_t* from, io::ImageShape shape, const io::Recipe& recipe,
                    Random& random, std::uint8_t* to) {
  const auto shift = [&] {
    return random.below(static_cast<std::uint32_t>(2 * recipe.shift + 1)) - recipe.shift;
  };
  const std::int64_t down = shift();
  const std::int64_t right = shift();
  const bool mirrored = recipe.flip && random.below(2) == 1;
  const std::int64_t columns = shape.width - std::abs(right);
  std::fill_n(to, shape.bytes(), 0);
  for (std::int64_t row = 0; columns > 0 && row < shape.channels * shape.height; ++row) {
    if (!Range{0, shape.height}.contains(row % shape.height - down)) continue;
    std::uint8_t* const line = to + row * shape.width;
    std::copy_n(from + (row - down) * shape.width + std::max<std::int64_t>(-right, 0), columns,
                line + std::max<std::int64_t>(right, 0));
    if (mirrored) std::reverse(line, line + shape.width);
  }
}

}  // namespace specconv::cli
