// Crops, shifts and mirrors pixels that Valgrind takes as undefined. Exits with 1 unless they reach
// the result.
#include <valgrind/memcheck.h>

#include <initializer_list>

#include "net/augmentation.hpp"

int main() {
  constexpr specconv::Index kCount = 4, kSide = 9, kBytes = kCount * 3 * kSide * kSide;
  static std::uint8_t pixels[kBytes], spare[kBytes];
  for (const double crop : {1.0, 0.4}) {
    VALGRIND_MAKE_MEM_UNDEFINED(pixels, kBytes);
    specconv::net::augment({.shift = 2, .flip = 1, .crop = crop}, 1, 0,
                           {pixels, kCount, 3, kSide, kSide}, spare, specconv::Team::alone(0));
  }
  std::uint8_t undefined_bits = 0;
  VALGRIND_GET_VBITS(&pixels[kSide * kSide / 2], &undefined_bits, 1);
  return undefined_bits != 0 ? 0 : 1;
}
