#include "io/images/image.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "io/images/decoders.hpp"
#include "io/limits.hpp"

namespace specconv::io {
namespace {

// The source pixels that make one resized pixel, along one axis.
struct Taps {
  std::int64_t first = 0;
  std::vector<float> weights;
};

std::vector<Taps> triangle_filter(std::int64_t from, std::int64_t to) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(scale, 1.0);
  std::vector<Taps> filter(to);
  for (std::int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale - 0.5;
    Taps& taps = filter[i];
    taps.first = std::max<std::int64_t>(0, std::llround(std::floor(centre - radius)) + 1);
    double total = 0;
    for (auto j = taps.first; j < from && static_cast<double>(j) < centre + radius; ++j) {
      const double weight = radius - std::abs(static_cast<double>(j) - centre);
      taps.weights.push_back(static_cast<float>(weight));
      total += weight;
    }
    for (float& weight : taps.weights) weight /= static_cast<float>(total);
  }
  return filter;
}

// A grey image fills every channel.
void resize(const ImageView& image, ImageShape shape, std::uint8_t* out) {
  const std::vector<Taps> across = triangle_filter(image.shape.width, shape.width);
  const std::vector<Taps> down = triangle_filter(image.shape.height, shape.height);
  std::vector<float> row(image.shape.width);
  for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
    const std::int64_t source = channel % image.shape.channels;
    for (const Taps& rows : down) {
      std::fill(row.begin(), row.end(), 0.0F);
      std::int64_t y = rows.first;
      for (const float weight : rows.weights) {
        for (std::int64_t x = 0; x < image.shape.width; ++x) {
          row[x] += weight * static_cast<float>(image.at(source, y, x));
        }
        ++y;
      }
      for (const Taps& columns : across) {
        const float value = std::inner_product(columns.weights.begin(), columns.weights.end(),
                                               row.begin() + columns.first, 0.0F);
        *out++ = static_cast<std::uint8_t>(std::min(std::lrint(value), 255L));
      }
    }
  }
}

ImageView centre_of(ImageView image, ImageShape shape) {
  const auto [channels, height, width] = image.shape;
  const double scale =
      0.875 * std::min(static_cast<double>(height) / static_cast<double>(shape.height),
                       static_cast<double>(width) / static_cast<double>(shape.width));
  const auto scaled = [&](std::int64_t side) {
    return std::max<std::int64_t>(std::llround(scale * static_cast<double>(side)), 1);
  };
  image.shape = {channels, scaled(shape.height), scaled(shape.width)};
  image.origin = &image.at(0, (height - image.shape.height) / 2, (width - image.shape.width) / 2);
  return image;
}

}  // namespace

void check_picture_size(std::int64_t rows, std::int64_t columns) {
  if (rows < 1 || columns < 1) throw DataError("its size is {}x{}", columns, rows);
  if (rows > kMaxImagePixels / columns) {
    throw DataError("{}x{} pixels pass the limit of {}", columns, rows, kMaxImagePixels);
  }
}

void lay_over_white(Picture& picture, Alpha alpha) {
  std::vector<std::uint8_t>& pixels = picture.pixels;
  const std::int64_t count = picture.height * picture.width;
  for (std::int64_t i = 0; i < count; ++i) {
    const int opacity = alpha == Alpha::kIgnored ? 255 : pixels[4 * i + 3];
    for (int c = 0; c < 3; ++c) {
      const int value = pixels[4 * i + c];
      pixels[3 * i + c] = alpha == Alpha::kPremultiplied
                              ? std::min(value + 255 - opacity, 255)
                              : 255 - ((255 - value) * opacity + 127) / 255;
    }
  }
  pixels.resize(3 * count);
}

void Picture::allocate(std::int64_t rows, std::int64_t columns, int channels) {
  check_picture_size(rows, columns);
  height = rows;
  width = columns;
  pixels.resize(rows * columns * channels);
}

ImageView Picture::upright() const {
  ImageView view{pixels.data(), {3, height, width}, 1, 3 * width, 3};
  if (orientation >= 5) {
    std::swap(view.shape.height, view.shape.width);
    std::swap(view.row_stride, view.column_stride);
  }
  const int flips = (orientation - 1) % 4;  // none, columns, both, rows
  if (flips == 1 || flips == 2) {
    view.origin += (view.shape.width - 1) * view.column_stride;
    view.column_stride = -view.column_stride;
  }
  if (flips >= 2) {
    view.origin += (view.shape.height - 1) * view.row_stride;
    view.row_stride = -view.row_stride;
  }
  return view;
}

Picture decode_picture(std::string_view bytes, const Levels& levels) {
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes, levels);
  if (bytes.starts_with("\xFF\xD8")) return decode_jpeg(bytes);
  if (bytes.starts_with("BM")) return decode_bmp(bytes);
  if (bytes.starts_with("II") || bytes.starts_with("MM")) return decode_tiff(bytes, levels);
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") {
    return decode_webp(bytes);
  }
  if (bytes.starts_with("GIF8")) return decode_gif(bytes);
  throw DataError("it is not a {} image", kImageFormats);
}

Picture read_picture(const Path& path, const Levels& levels, Pages pages) {
  return within(path.string(), [&] {
    Picture picture = decode_picture(MappedFile(path).bytes(), levels);
    if (picture.has_more_frames && pages == Pages::kOne) {
      throw DataError(
          "it has several pages or frames; save each that you want as a file of its own");
    }
    return picture;
  });
}

int exif_orientation(std::string_view tiff) {
  const bool big_endian = tiff.starts_with("MM");
  const auto number = [&](std::uint64_t offset, unsigned bytes) {
    std::uint64_t value = 0;
    for (unsigned i = 0; i < bytes && offset + bytes <= tiff.size(); ++i) {
      value =
          value << 8 | static_cast<std::uint8_t>(tiff[offset + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  constexpr std::uint64_t kOrientationTag = 0x112;
  const std::uint64_t directory = number(4, 4);
  for (std::uint64_t i = 0; i < number(directory, 2); ++i) {
    const std::uint64_t entry = directory + 2 + 12 * i;
    const std::uint64_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) {
      return static_cast<int>(value);
    }
  }
  return 1;
}

void fit_image(const ImageView& image, ImageShape shape, std::uint8_t* out, Framing framing) {
  if (framing == Framing::kCentre) return fit_image(centre_of(image, shape), shape, out);
  if (image.shape.channels <= shape.channels) return resize(image, shape, out);
  // Rec. 601 luma, after resizing and in integers, so that whatever looks grey at the network's
  // size gives the same bytes in one channel as in three.
  const std::int64_t plane = shape.bytes();
  std::vector<std::uint8_t> rgb(3 * plane);
  resize(image, {3, shape.height, shape.width}, rgb.data());
  for (std::int64_t i = 0; i < plane; ++i) {
    out[i] = (299 * rgb[i] + 587 * rgb[plane + i] + 114 * rgb[2 * plane + i] + 500) / 1000;
  }
}

}  // namespace specconv::io
