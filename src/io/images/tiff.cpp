#include <tiffio.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "io/images/decoders.hpp"
#include "io/limits.hpp"

namespace specconv::io {
namespace {

// The first page of a file in memory.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxTiffBlockBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", "rm", this, on_read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
        on_seek, [](thandle_t) { return 0; },
        [](thandle_t file) -> toff_t { return self(file).bytes_.size(); }, nullptr, nullptr,
        options.get()));
    check(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  template <class Number>
  Number tag(ttag_t name, Number otherwise = 0) const {
    TIFFGetFieldDefaulted(get(), name, &otherwise);
    return otherwise;
  }

  void check(bool succeeded) const {
    if (!succeeded || lost_pixels_) throw DataError("damaged TIFF: {}", message_);
  }

 private:
  static TiffFile& self(void* file) { return *static_cast<TiffFile*>(file); }

  static int on_error(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format,
                      va_list arguments) {
    std::vsnprintf(self(file).message_, sizeof message_, format, arguments);
    return 1;
  }

  // Most warnings are about private tags. But the decoders named here only warn when pixels are
  // missing.
  static int on_warning(TIFF* tiff, void* file, const char* module, const char* format,
                        va_list arguments) {
    const std::string_view source = module != nullptr ? module : "";
    if (source != "JPEGLib" && !source.starts_with("Fax")) return 1;
    self(file).lost_pixels_ = true;
    return on_error(tiff, file, module, format, arguments);
  }

  static tmsize_t on_read(thandle_t handle, void* into, tmsize_t count) {
    TiffFile& file = self(handle);
    if (file.position_ >= file.bytes_.size()) return 0;
    const std::size_t copied = file.bytes_.copy(static_cast<char*>(into), count, file.position_);
    file.position_ += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t on_seek(thandle_t handle, toff_t offset, int whence) {
    TiffFile& file = self(handle);
    if (whence != SEEK_SET) offset += whence == SEEK_CUR ? file.position_ : file.bytes_.size();
    return file.position_ = offset;
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  char message_[200] = "its pixels cannot be decoded";
  bool lost_pixels_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

struct SampleType {
  int bits, format;

  bool is_readable() const {
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 32 || bits == 64;
    if (format == SAMPLEFORMAT_INT) return bits == 16 || bits == 32;
    return format == SAMPLEFORMAT_UINT && (bits <= 16 || bits == 32);
  }

  float largest() const {
    return format == SAMPLEFORMAT_IEEEFP
               ? 1
               : std::ldexp(1.0F, bits - (format == SAMPLEFORMAT_INT)) - 1;
  }

  float read(const std::uint8_t* row, std::int64_t index) const {
    const auto as = [&](auto value) {
      std::memcpy(&value, row + index * sizeof value, sizeof value);
      return static_cast<float>(value);
    };
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 32 ? as(0.0F) : as(0.0);
    if (format == SAMPLEFORMAT_INT) return bits == 16 ? as(std::int16_t{}) : as(std::int32_t{});
    if (bits % 16 == 0) return bits == 16 ? as(std::uint16_t{}) : as(std::uint32_t{});
    int value = 0;  // packed, with the high bit first
    for (std::int64_t bit = index * bits; bit < (index + 1) * bits; ++bit) {
      value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    }
    return static_cast<float>(value);
  }
};

// Pixels come in blocks, which are tiles or strips of rows, with all channels or one in each.
class Blocks {
 public:
  Blocks(const TiffFile& file, const Picture& picture)
      : file_(file), tiled_(TIFFIsTiled(file.get()) != 0) {
    width = tiled_ ? file.tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : picture.width;
    height = tiled_ ? file.tag<std::uint32_t>(TIFFTAG_TILELENGTH)
                    : std::min<std::int64_t>(file.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP),
                                             picture.height);
    check_picture_size(height, width);
    row_bytes_ = tiled_ ? TIFFTileRowSize(file.get()) : TIFFScanlineSize(file.get());
    file.check(row_bytes_ > 0);
    // Each tile is decoded whole, so tiles far larger than the image would cost time without limit.
    const auto covered = [](std::int64_t side, std::int64_t block) {
      return (side + block - 1) / block * block;
    };
    if (height * row_bytes_ > kMaxTiffBlockBytes ||
        covered(picture.height, height) * covered(picture.width, width) > 2 * kMaxImagePixels) {
      throw DataError("its blocks of {}x{} pixels pass the limit", width, height);
    }
  }

  void read(std::uint32_t top, std::uint32_t left, std::uint16_t plane) {
    TIFF* const tiff = file_.get();
    bytes_.resize(height * row_bytes_);
    const tmsize_t size = std::ssize(bytes_);
    file_.check(0 < (tiled_ ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                                                  bytes_.data(), size)
                            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane),
                                                   bytes_.data(), size)));
  }

  const std::uint8_t* row(std::int64_t number) const { return &bytes_[number * row_bytes_]; }

  std::int64_t height = 0, width = 0;

 private:
  const TiffFile& file_;
  bool tiled_;
  std::int64_t row_bytes_ = 0;
  std::vector<std::uint8_t> bytes_;
};

std::vector<float> read_samples(const TiffFile& file, Blocks& blocks, const Picture& picture,
                                SampleType type) {
  const int channels = file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  const int together =
      file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : channels;
  std::vector<float> samples;
  for (std::int64_t top = 0; top < picture.height; top += blocks.height) {
    const std::int64_t rows = std::min(blocks.height, picture.height - top);
    for (std::int64_t left = 0; left < picture.width; left += blocks.width) {
      const std::int64_t count = std::min(blocks.width, picture.width - left) * together;
      for (int plane = 0; plane < channels; plane += together) {
        blocks.read(top, left, plane);
        samples.resize((top + rows) * picture.width * channels);  // only as pixels really come
        for (std::int64_t y = 0; y < rows; ++y) {
          float* const out = &samples[((top + y) * picture.width + left) * channels + plane];
          for (std::int64_t i = 0; i < count; ++i) {
            out[i * (channels / together)] = type.read(blocks.row(y), i);
          }
        }
      }
    }
  }
  return samples;
}

// Up to 8 bits, libtiff knows every colour model and layout.
void read_rgba(const TiffFile& file, Picture& picture) {
  if (char cause[1024] = ""; TIFFRGBAImageOK(file.get(), cause) == 0) {
    throw DataError("this kind of TIFF cannot be read: {}", cause);
  }
  // Asked for the file's own orientation, it leaves the rows as they are stored.
  file.check(TIFFReadRGBAImageOriented(file.get(), picture.width, picture.height,
                                       reinterpret_cast<std::uint32_t*>(picture.pixels.data()),
                                       picture.orientation, 1) != 0);
}

Alpha alpha_of(const TiffFile& file) {
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  if (count == 0 || kinds[0] == EXTRASAMPLE_UNSPECIFIED) return Alpha::kIgnored;
  return kinds[0] == EXTRASAMPLE_ASSOCALPHA ? Alpha::kPremultiplied : Alpha::kStraight;
}

// libtiff's own conversion gives every colour of a palette as opaque.
void read_palette_alpha(const TiffFile& file, Blocks& blocks, SampleType type, Picture& picture) {
  const std::vector<float> samples = read_samples(file, blocks, picture, type);
  for (std::size_t i = 0; i < samples.size() / 2; ++i) {
    picture.pixels[4 * i + 3] =
        static_cast<std::uint8_t>(255 * samples[2 * i + 1] / type.largest());
  }
}

// A thumbnail, an overview or a mask is no page. Afterwards libtiff is no longer on the first page.
bool has_another_page(const TiffFile& file) {
  constexpr int kMostOverviews = 64;
  for (int count = 0; TIFFLastDirectory(file.get()) == 0; ++count) {
    file.check(TIFFReadDirectory(file.get()) != 0);
    const auto kind = file.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE);
    if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0 || count == kMostOverviews)
      return true;
  }
  return false;
}

}  // namespace

Picture decode_tiff(std::string_view bytes, const Levels& levels) {
  const TiffFile file(bytes);
  Picture picture;
  picture.allocate(file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH),
                   file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH), 4);
  picture.orientation = std::clamp<int>(file.tag<std::uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
  Blocks blocks(file, picture);

  const SampleType type = {file.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
                           file.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)};
  const int channels = file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  const int model = file.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const bool is_grey = model == PHOTOMETRIC_MINISBLACK || model == PHOTOMETRIC_MINISWHITE;
  Alpha alpha = alpha_of(file);
  const int colours = channels - (alpha == Alpha::kIgnored ? 0 : 1);
  if ((is_grey && colours != 1) || (model == PHOTOMETRIC_RGB && (channels < 3 || channels > 4))) {
    throw DataError("its {} channels are neither grey nor RGB", channels);
  }
  if (!type.is_readable()) {
    throw DataError("TIFF samples of {} bits in format {} cannot be read", type.bits, type.format);
  }
  if (type.bits <= 8 || (!is_grey && model != PHOTOMETRIC_RGB)) {
    read_rgba(file, picture);
    if (model == PHOTOMETRIC_PALETTE && alpha != Alpha::kIgnored && channels == 2) {
      read_palette_alpha(file, blocks, type, picture);
    } else if (alpha == Alpha::kStraight && !is_grey) {
      alpha = Alpha::kPremultiplied;  // libtiff has multiplied the colours by it
    }
  } else {
    std::vector<float> samples = read_samples(file, blocks, picture, type);
    for (std::size_t i = 0; model == PHOTOMETRIC_MINISWHITE && i < samples.size(); i += channels) {
      samples[i] = type.largest() - samples[i];
    }
    const bool has_range = type.format == SAMPLEFORMAT_UINT && type.bits <= 16;
    reduce_to_bytes({samples, channels, {0, has_range ? type.largest() : 0}, type.largest()},
                    levels, picture);
  }
  lay_over_white(picture, alpha);
  picture.has_more_frames = has_another_page(file);
  return picture;
}

}  // namespace specconv::io
