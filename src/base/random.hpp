// Random numbers that are a function of the seed, their purpose and a position, so that a resumed
// run needs no generator state. The generator is SplitMix64.
#pragma once

#include <cstdint>

namespace specconv {

enum class Purpose : std::uint64_t {
  kWeights = 1,
  kShuffle,
  kDropout,
  kAugmentation,
  kSplit,
  kCrop
};

class Random {
 public:
  Random(std::uint64_t seed, Purpose purpose, std::uint64_t position) : state_(seed) {
    state_ = next() + static_cast<std::uint64_t>(purpose);
    state_ = next() + position;
    state_ = next();
  }

  std::uint64_t next() {
    std::uint64_t x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  std::uint32_t below(std::uint32_t bound) { return static_cast<std::uint32_t>(next() % bound); }

  // From -1 to 1.
  double symmetric() { return static_cast<double>(static_cast<std::int64_t>(next())) * 0x1p-63; }

 private:
  std::uint64_t state_;
};

}  // namespace specconv
