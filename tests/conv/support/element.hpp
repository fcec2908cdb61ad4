// One element of each type, by arithmetic that shares nothing with the library's.
#pragma once

#include <specconv/base.h>

#include <cmath>
#include <cstdint>
#include <limits>

namespace conv_test {

inline std::int64_t element_bytes(sc_dtype dtype) {
  return dtype == SC_FLOAT64 ? 8 : dtype == SC_FLOAT32 ? 4 : 2;
}

class ShortFormat {
 public:
  explicit ShortFormat(sc_dtype dtype) : fraction_bits_(dtype == SC_BFLOAT16 ? 7 : 10) {}

  double decode(std::uint16_t bits) const {
    const int exponent = (bits & 0x7FFF) >> fraction_bits_, fraction = bits % one();
    const double size =
        exponent == 2 * bias() + 1
            ? (fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan(""))
            : std::ldexp(fraction + (exponent > 0 ? one() : 0),
                         std::max(exponent, 1) - bias() - fraction_bits_);
    return bits >= 0x8000 ? -size : size;
  }

  std::uint16_t encode(double value) const {
    const int infinity = (2 * bias() + 1) * one();
    if (std::isnan(value)) return static_cast<std::uint16_t>(infinity + one() / 2);
    const double size = std::min(std::abs(value), 1e300);
    const int exponent = std::max(size > 0 ? std::ilogb(size) : -bias(), 1 - bias());
    const double steps = std::nearbyint(std::ldexp(size, fraction_bits_ - exponent));
    const int bits = std::min((exponent + bias() - 1) * one() + static_cast<int>(steps), infinity);
    return static_cast<std::uint16_t>(bits + (std::signbit(value) ? 0x8000 : 0));
  }

 private:
  int one() const { return 1 << fraction_bits_; }
  int bias() const { return (1 << (14 - fraction_bits_)) - 1; }

  int fraction_bits_;
};

inline void store_element(sc_dtype dtype, double value, void* element) {
  if (dtype == SC_FLOAT64) {
    *static_cast<double*>(element) = value;
  } else if (dtype == SC_FLOAT32) {
    *static_cast<float*>(element) = static_cast<float>(value);
  } else {
    *static_cast<std::uint16_t*>(element) = ShortFormat(dtype).encode(value);
  }
}

inline double load_element(sc_dtype dtype, const void* element) {
  if (dtype == SC_FLOAT64) return *static_cast<const double*>(element);
  if (dtype == SC_FLOAT32) return *static_cast<const float*>(element);
  return ShortFormat(dtype).decode(*static_cast<const std::uint16_t*>(element));
}

inline double rounded_to(sc_dtype dtype, double value) {
  if (element_bytes(dtype) == 2) return ShortFormat(dtype).decode(ShortFormat(dtype).encode(value));
  return dtype == SC_FLOAT32 ? static_cast<float>(value) : value;
}

}  // namespace conv_test
