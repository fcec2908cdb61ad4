// The random changes that a recipe makes to training images.
#pragma once

#include "base/random.hpp"
#include "io/images/image.hpp"
#include "io/models/recipe.hpp"

namespace specconv::cli {

// Stretches a random part of the image, with at least this share of its area, to the whole.
void crop(const std::uint8_t* from, io::ImageShape shape, double least_share, Random& random,
          std::uint8_t* to);

// Moves the image, filling with black, and may mirror it.
void shift_and_flip(const std::uint8_t* from, io::ImageShape shape, const io::Recipe& recipe,
                    Random& random, std::uint8_t* to);

}  // namespace specconv::cli
