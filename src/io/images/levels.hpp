// From samples of more than 8 bits to bytes. A scan or a micrograph fills only a sliver of its
// type's range, so keeping the high byte would leave it blank.
#pragma once

#include <cstdint>
#include <span>

namespace specconv::io {

// The samples that become 0 and 255.
struct Window {
  double black = 0, white = 0;

  double width() const { return white - black; }
  bool operator==(const Window&) const = default;
};

inline constexpr Window kSixteenBits = {0, 65535};

struct Levels {
  // kUnknown is for another program's network: as kFull, but it refuses an image that would come
  // out nearly black. No file stores it.
  enum Kind : std::int32_t { kFull, kEachImage, kWindow, kUnknown };

  Kind kind = kFull;
  Window window = {};  // for kWindow

  bool operator==(const Levels&) const = default;
};

// Rows of grey or RGB, each pixel followed by its opacity if there are 2 or 4 channels.
struct DeepSamples {
  std::span<const float> values;
  int channels;
  Window full;  // the type's range; empty for signed, real and 32-bit types
  float opaque;
};

struct Picture;

// Fills a picture that has room for RGBA, and notes the range that its samples use.
void reduce_to_bytes(const DeepSamples& samples, const Levels& levels, Picture& picture);

}  // namespace specconv::io
