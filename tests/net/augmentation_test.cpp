// Crops of a ramp are ramps, whose slopes say how much of the image was kept.
#include "net/augmentation.hpp"

#include <algorithm>

#include "support.hpp"

namespace specconv::test {
namespace {

constexpr Index kSide = 64;

// Channel 0 rises by 4 a column, channel 1 by 4 a row, and channel 2 is white.
std::vector<std::uint8_t> augmented_ramps(const net::Course& course, std::int64_t step) {
  std::vector<std::uint8_t> pixels(3 * kSide * kSide, 255);
  std::vector<std::uint8_t> spare(pixels.size());
  for (Index i = 0; i < kSide * kSide; ++i) {
    pixels[i] = 4 * (i % kSide);
    pixels[kSide * kSide + i] = 4 * (i / kSide);
  }
  net::augment(course, 1, step, {pixels.data(), 1, 3, kSide, kSide}, spare.data(), Team::alone(0));
  return pixels;
}

TEST(Augmentation, ACropStretchesAPartEvenlyToTheWhole) {
  double least_share = 1;
  for (int step = 0; step < 100; ++step) {
    const std::vector<std::uint8_t> pixels = augmented_ramps({.crop = 0.3}, step);
    const auto kept = [&](const std::uint8_t* ramp, Index stride) {
      const double first = ramp[0];
      const double side = (ramp[(kSide - 1) * stride] - first) / 4 + 1;
      for (Index i = 0; i < kSide; ++i) {
        const double place = (static_cast<double>(i) + 0.5) * side / kSide - 0.5;
        EXPECT_NEAR(ramp[i * stride], first + 4 * std::clamp(place, 0.0, side - 1), 0.51);
      }
      return side / kSide;
    };
    least_share =
        std::min(least_share, kept(pixels.data(), 1) * kept(&pixels[kSide * kSide], kSide));
    EXPECT_EQ(std::count(pixels.end() - kSide * kSide, pixels.end(), 255), kSide * kSide);
  }
  EXPECT_NEAR(least_share, 0.32, 0.03);
}

TEST(Augmentation, AboutHalfOfTheImagesAreMirrored) {
  const std::vector<std::uint8_t> plain = augmented_ramps({}, 0);
  std::vector<std::uint8_t> mirror = plain;
  for (auto row = mirror.begin(); row != mirror.end(); row += kSide) std::reverse(row, row + kSide);
  int mirrored = 0;
  for (int step = 0; step < 100; ++step) {
    const std::vector<std::uint8_t> pixels = augmented_ramps({.flip = 1}, step);
    EXPECT_TRUE(pixels == plain || pixels == mirror);
    mirrored += pixels == mirror ? 1 : 0;
  }
  EXPECT_NEAR(mirrored, 50, 15);
}

}  // namespace
}  // namespace specconv::test
