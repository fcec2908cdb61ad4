#include "net/augmentation.hpp"

#include "base/random.hpp"
#include "base/scalar.hpp"

namespace specconv::net {
namespace {

// A random part of one axis, stretched to the whole of it.
class Stretch {
 public:
  static constexpr int kWhole = 256;

  struct Blend {
    Index before, after;
    std::int32_t share_after;  // of kWhole
  };

  Stretch(Index side, double squared_share, Random& random)
      : kept_(clamped<Index>(
            static_cast<Index>(2 * static_cast<double>(side) * square_root(squared_share) + 1) / 2,
            1, side)),
        first_(static_cast<Index>(random.below(static_cast<std::uint32_t>(side - kept_ + 1)))),
        pace_((std::int64_t{kept_} << 32) / side) {}

  Blend at(Index i) const {
    const std::int64_t centre = i * pace_ + pace_ / 2 - (std::int64_t{1} << 31);
    const auto place = static_cast<Index>(greater<std::int64_t>(centre + (1 << 23), 0) >> 24);
    return {first_ + place / kWhole, first_ + lesser(place / kWhole + 1, kept_ - 1),
            static_cast<std::int32_t>(place % kWhole)};
  }

 private:
  Index kept_, first_;
  std::int64_t pace_;  // in 2^-32 of a pixel
};

// From 3/4 to 4/3, evenly on a logarithmic scale.
double draw_aspect(Random& random) {
  constexpr int kRoots = 1024;
  constexpr double kLogOfFourThirds = 0.2876820724517809;
  return power(1 + kLogOfFourThirds * random.symmetric() / kRoots, kRoots);
}

void crop(const ImageBatch& shape, const std::uint8_t* from, double least_share, Random& random,
          std::uint8_t* to) {
  const double share = least_share + (1 - least_share) * (1 + random.symmetric()) / 2;
  const double aspect = draw_aspect(random);
  const Index width = shape.width;
  const Stretch down(shape.height, share / aspect, random);
  const Stretch across(width, share * aspect, random);
  constexpr std::int32_t kWhole = Stretch::kWhole;
  const auto mix = [](std::int32_t a, std::int32_t b, std::int32_t share_of_b) {
    return a * kWhole + (b - a) * share_of_b;
  };
  for (Index row = 0; row < shape.channels * shape.height; ++row) {
    const Stretch::Blend y = down.at(row % shape.height);
    const std::uint8_t* const plane = from + (row - row % shape.height) * width;
    const std::uint8_t* const above = plane + y.before * width;
    const std::uint8_t* const below = plane + y.after * width;
    for (Index column = 0; column < width; ++column) {
      const Stretch::Blend x = across.at(column);
      const std::int32_t sum =
          mix(mix(above[x.before], above[x.after], x.share_after),
              mix(below[x.before], below[x.after], x.share_after), y.share_after);
      *to++ = static_cast<std::uint8_t>((sum + kWhole * kWhole / 2) >> 16);
    }
  }
}

// Moves the image, filling with black, and may mirror it.
void shift_and_flip(const ImageBatch& shape, const std::uint8_t* from, const Course& course,
                    Random& random, std::uint8_t* to) {
  const auto shift = [&] {
    return static_cast<Index>(random.below(static_cast<std::uint32_t>(2 * course.shift + 1)) -
                              course.shift);
  };
  const Index down = shift();
  const Index right = shift();
  const bool mirrored = course.flip != 0 && random.below(2) == 1;
  const Index width = shape.width;
  const Index first = greater<Index>(right, 0), end = width + lesser<Index>(right, 0);
  __builtin_memset(to, 0, shape.image_bytes());
  for (Index row = 0; first < end && row < shape.channels * shape.height; ++row) {
    if (!Range{0, shape.height}.contains(row % shape.height - down)) continue;
    const std::uint8_t* const source = from + (row - down) * width;
    std::uint8_t* const line = to + row * width;
    if (mirrored) {
      for (Index x = first; x < end; ++x) line[width - 1 - x] = source[x - right];
    } else {
      __builtin_memcpy(line + first, source + (first - right), end - first);
    }
  }
}

}  // namespace

void augment(const Course& course, std::uint64_t seed, std::int64_t step, const ImageBatch& images,
             std::uint8_t* spare, const Team& team) {
  const Index bytes = images.image_bytes();
  if (course.crop < 1) {
    // Each image has its own random numbers, so threads can share the work.
    team.split(images.count, [&](int, Range mine) {
      for (Index i = mine.begin; i < mine.end; ++i) {
        Random random(seed, Purpose::kCrop, step * SC_MAX_BATCH + i);
        crop(images, images.pixels + i * bytes, course.crop, random, spare + i * bytes);
      }
    });
  } else if (course.shift > 0 || course.flip != 0) {
    __builtin_memcpy(spare, images.pixels, images.count * bytes);
  } else {
    return;
  }
  Random random(seed, Purpose::kAugmentation, step);
  for (Index i = 0; i < images.count; ++i) {
    shift_and_flip(images, spare + i * bytes, course, random, images.pixels + i * bytes);
  }
}

}  // namespace specconv::net
