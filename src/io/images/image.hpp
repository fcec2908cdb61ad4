// Image files, and fitting a picture to a network's input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.hpp"
#include "io/images/levels.hpp"

namespace specconv::io {

// In a request or an option, 0 leaves that size to the data.
struct ImageShape {
  std::int64_t channels = 0, height = 0, width = 0;

  std::int64_t bytes() const { return channels * height * width; }
  bool operator==(const ImageShape&) const = default;
};

// One or three channels of bytes, in any order: strides are enough to turn or mirror it.
struct ImageView {
  const std::uint8_t* origin;
  ImageShape shape;
  std::int64_t channel_stride, row_stride, column_stride;

  static ImageView planar(const std::uint8_t* pixels, ImageShape shape) {
    return {pixels, shape, shape.height * shape.width, shape.width, 1};
  }
  const std::uint8_t& at(std::int64_t channel, std::int64_t row, std::int64_t column) const {
    return origin[channel * channel_stride + row * row_stride + column * column_stride];
  }
};

// A decoded file: rows of RGB as stored, with any transparency laid over white.
struct Picture {
  std::int64_t height = 0, width = 0;
  std::vector<std::uint8_t> pixels;
  int orientation = 1;  // EXIF's, 1 to 8
  bool has_more_frames = false;
  std::optional<Window> deep_range;  // what its samples use, if they have more than 8 bits
  std::string range_fault;           // why the levels do not suit it, if they do not

  // Checks the limit on pixels first.
  void allocate(std::int64_t rows, std::int64_t columns, int channels);
  ImageView upright() const;
};

// A stack or an animation is refused, unless its first page is asked for.
enum class Pages { kOne, kFirst };

// The contents say which format it is, not the name.
Picture read_picture(const Path& path, const Levels& levels = {}, Pages pages = Pages::kOne);
Picture decode_picture(std::string_view bytes, const Levels& levels = {});

inline constexpr const char* kImageFormats = "PNG, JPEG, BMP, TIFF, WebP or GIF";

// From EXIF data, which starts with a TIFF header. Anything unreadable gives 1, upright.
int exif_orientation(std::string_view tiff);

enum class Framing {
  kWhole,
  kCentre  // as ImageNet's networks are tested: 7/8 of the largest part that has the input's shape
};

// Stretches with an antialiased bilinear filter, and writes [channel][row][column].
void fit_image(const ImageView& image, ImageShape shape, std::uint8_t* out,
               Framing framing = Framing::kWhole);

std::string encode_png(const ImageView& image);

}  // namespace specconv::io
