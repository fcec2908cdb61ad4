#include "io/images/levels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "io/images/image.hpp"

namespace specconv::io {
namespace {

int colours_of(const DeepSamples& samples) { return samples.channels < 3 ? 1 : 3; }

// From the least sample to the greatest, unless a few lie far from the rest, as dead and hot pixels
// do. The middle 99% always get a third of the range or more.
Window used_range(const DeepSamples& samples) {
  const std::size_t pixels = samples.values.size() / samples.channels;
  const std::size_t stride = pixels >> 16 | 1;  // percentiles need no more pixels than this leaves
  float least = std::numeric_limits<float>::max();
  float greatest = -least;
  std::vector<float> some;
  for (std::size_t i = 0; i < pixels; ++i) {
    for (const float value : samples.values.subspan(i * samples.channels, colours_of(samples))) {
      if (!std::isfinite(value)) continue;
      least = std::min(least, value);
      greatest = std::max(greatest, value);
      if (i % stride == 0) some.push_back(value);
    }
  }
  if (some.empty()) return {};
  const auto at_rank = [&](std::size_t rank) -> double {
    std::nth_element(some.begin(), some.begin() + static_cast<std::ptrdiff_t>(rank), some.end());
    return some[rank];
  };
  const std::size_t tail = some.size() / 200;
  const Window bulk = {at_rank(tail), at_rank(some.size() - 1 - tail)};
  if (bulk.width() == 0) return {least, greatest};
  return {std::max<double>(least, bulk.black - bulk.width()),
          std::min<double>(greatest, bulk.white + bulk.width())};
}

// Programs save an 8-bit image in 16 bits by repeating each byte.
bool is_widened(const DeepSamples& samples) {
  return samples.full == kSixteenBits && std::ranges::all_of(samples.values, [](float value) {
           return static_cast<int>(value) % 257 == 0;
         });
}

std::string range_fault(const Window& used, const Window& window, Levels::Kind kind) {
  constexpr double kTwelveBits = 4095;
  const double kept = std::min(window.white, used.white) - std::max(window.black, used.black);
  if (kind == Levels::kWindow && kept < used.width() / 2 && kept < window.width() / 32) {
    return fmt::format(
        "its samples run from {} to {}, and the network's \"levels\" from {} to {}; scale it as "
        "the training images were",
        used.black, used.white, window.black, window.white);
  }
  if (kind == Levels::kUnknown && window == kSixteenBits && used.width() > 0 &&
      used.white <= kTwelveBits) {
    return fmt::format(
        "its 16-bit samples reach only {}, and the network does not say which is white; save it in "
        "8 bits",
        used.white);
  }
  return {};
}

std::uint8_t to_byte(double value, const Window& window) {
  if (!(value > window.black)) return 0;  // NaN too
  if (value >= window.white) return 255;
  return static_cast<std::uint8_t>(std::lrint((value - window.black) * 255 / window.width()));
}

}  // namespace

void reduce_to_bytes(const DeepSamples& samples, const Levels& levels, Picture& picture) {
  Window window = levels.kind == Levels::kWindow ? levels.window : samples.full;
  if (!is_widened(samples)) {
    picture.deep_range = used_range(samples);
    if (levels.kind == Levels::kEachImage || window.width() == 0) window = *picture.deep_range;
    picture.range_fault = range_fault(*picture.deep_range, window, levels.kind);
  }
  const int colours = colours_of(samples);
  for (std::int64_t i = 0; i < picture.height * picture.width; ++i) {
    const float* const pixel = &samples.values[i * samples.channels];
    std::uint8_t* const rgba = &picture.pixels[4 * i];
    for (int c = 0; c < 3; ++c) rgba[c] = c < colours ? to_byte(pixel[c], window) : rgba[0];
    rgba[3] = samples.channels > colours ? to_byte(pixel[colours], {0, samples.opaque}) : 255;
  }
}

}  // namespace specconv::io
