// The random changes that a recipe makes to training images.
#pragma once

#include "base/team.hpp"
#include "net/course.hpp"

namespace specconv::net {

struct ImageBatch {
  std::uint8_t* pixels;  // [count][channels][height][width]
  Index count, channels, height, width;

  Index image_bytes() const { return channels * height * width; }
};

// Crops, shifts and mirrors the images in place, by the seed and the step alone: no branch and no
// address depends on a pixel. `spare` has room for as many pixels.
void augment(const Course& course, std::uint64_t seed, std::int64_t step, const ImageBatch& images,
             std::uint8_t* spare, const Team& team);

}  // namespace specconv::net
