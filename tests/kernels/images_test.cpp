// kernels/training.hpp: the preparation of images.
#include <algorithm>
#include <cmath>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

TEST(Images, WidenBytes) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    std::vector<std::uint8_t> bytes(t.number);
    auto& out = t.poisoned("out", t.number);
    for (Index i = 0; i < out.size(); ++i) {
      bytes[i] = static_cast<std::uint8_t>(t.bits());
      out.add_term(i, bytes[i] / 255.0);
    }
    t.kernels.training.widen_bytes(bytes.data(), out.data(), out.size());
  });
}

TEST(Images, Standardize) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const Index count = 1 + t.number;
    const bool blank = count == 1 || t.one_in(5);
    auto& image = t.random("image", count, 0.3, blank ? 0.3 : 1);
    t.kernels.training.standardize(image.data(), count);
    double mean = 0, variance = 0;
    for (Index i = 0; i < count; ++i) mean += image[i] / count;
    for (Index i = 0; i < count; ++i) variance += std::pow(image[i] - mean, 2) / count;
    const double scale = blank ? 0 : 1 / std::sqrt(variance);
    for (Index i = 0; i < count; ++i) image.expect(i, (image[i] - mean) * scale, scale);
  });
}

}  // namespace
}  // namespace specconv::kernels
