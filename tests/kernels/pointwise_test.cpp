// kernels/layers.hpp: activations, dropout and the preparation of images.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

// Each function of `a` meets zero, NaN and the infinities. The output is in turn each input.
template <class T>
void check_pointwise(Trial<T>& t, typename LayerKernels<T>::Pointwise kernel,
                     double (*reference)(double, double), double least_magnitude = 0) {
  const Index count = t.number;
  auto& a = t.random("a", count, -4, 4);
  auto& b = t.random("b", count);
  auto& out = t.number % 3 == 0 ? t.poisoned("out", count) : t.number % 3 == 1 ? a : b;
  for (Index i = 0; i < count; ++i) {
    if (t.one_in(4)) a.set(i, t.pick({0.0, 1e-6, -50.0, kNan, kInfinity, -kInfinity}));
    if (t.one_in(8)) b.set(i, 0);
    const double value = reference(a[i], b[i]);
    out.expect(i, value, std::abs(value) + least_magnitude);
  }
  kernel(a.data(), b.data(), out.data(), count);
}

TEST(Pointwise, Relu) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    check_pointwise(t, t.kernels.layers.relu, [](double x, double) { return rectified(x); });
  });
}

TEST(Pointwise, Tanh) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    check_pointwise(t, t.kernels.layers.tanh, [](double x, double) { return std::tanh(x); });
  });
}

TEST(Pointwise, Add) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    check_pointwise(t, t.kernels.layers.add, [](double a, double b) { return a + b; });
  });
}

TEST(Pointwise, ReluGrad) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const auto reference = [](double dy, double y) { return y > 0 ? dy : 0; };
    check_pointwise(t, t.kernels.layers.relu_grad, reference);
  });
}

TEST(Pointwise, TanhGrad) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const auto reference = [](double dy, double y) { return dy * (1 - y * y); };
    check_pointwise(t, t.kernels.layers.tanh_grad, reference, 4);  // 1 - y * y may cancel
  });
}

TEST(Pointwise, CurvesAndTheirSlopes) {
  const auto value_and_slope = [](Curve curve, double x) -> std::pair<double, double> {
    const double logistic = 1 / (1 + std::exp(-x));
    const double ramp = std::clamp(x / 6 + 0.5, 0.0, 1.0);
    const double ramp_slope = std::abs(x) < 3 ? 1.0 / 6 : 0;
    const double normal = std::erfc(-x / std::numbers::sqrt2) / 2;
    switch (curve) {
      case Curve::kRelu6:
        return {std::clamp(x, 0.0, 6.0), x > 0 && x < 6};
      case Curve::kLeakyRelu:
        return {std::max(x, x / 4), x > 0 ? 1 : 0.25};
      case Curve::kSigmoid:
        return {logistic, logistic * (1 - logistic)};
      case Curve::kHardSigmoid:
        return {ramp, ramp_slope};
      case Curve::kSilu:
        return {x * logistic, logistic * (1 + x * (1 - logistic))};
      case Curve::kHardSwish:
        return {x * ramp, ramp + x * ramp_slope};
      default:
        return {x * normal, normal + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi)};
    }
  };
  run_trials(kEveryLength, [&]<class T>(Trial<T>& t) {
    const Index count = t.number;
    const auto curve = static_cast<Curve>(t.number % kCurves);
    auto &x = t.random("x", count, -8, 8), &dy = t.random("dy", count);
    auto &y = t.poisoned("y", count), &dx = t.poisoned("dx", count);
    for (Index i = 0; i < count; ++i) {
      const auto [value, slope] = value_and_slope(curve, x[i]);
      y.expect(i, value, 1 + std::abs(x[i]));
      dx.expect(i, dy[i] * slope, 1 + std::abs(x[i]));
    }
    t.kernels.layers.curve(curve, 0.25, x.data(), nullptr, y.data(), count);
    t.kernels.layers.curve(curve, 0.25, x.data(), dy.data(), dx.data(), count);
  });
}

// The hash is the kernel's own, so a flat call says which numbers are kept.
TEST(Pointwise, DropoutKeepsItsShareByEachElementsNumber) {
  run_trials(6, []<class T>(Trial<T>& t) {
    constexpr Index kNumbers = 1024;
    const auto first = static_cast<std::uint32_t>(t.bits());
    Dropping d{1, kNumbers, 1, first, 0, 0, t.bits(), 1U << 30, 2};
    auto& in = t.random("in", kNumbers, 1, 2);
    const auto flat_call = [&]() -> const Array<T>& {
      auto& flat = t.poisoned("flat", kNumbers);
      t.kernels.layers.dropout(d, in.data(), flat.data());
      for (Index i = 0; i < kNumbers; ++i) flat.expect(i, flat.result(i) == 0 ? 0 : 2 * in[i]);
      return flat;
    };
    ++d.key;
    const Array<T>& under_another_key = flat_call();
    --d.key;
    const Array<T>& flat = flat_call();
    double kept = 0, same = 0;
    for (Index i = 0; i < kNumbers; ++i) {
      kept += flat.result(i) != 0;
      same += flat.result(i) == under_another_key.result(i);
    }
    EXPECT_NEAR(kept / kNumbers, 0.75, 0.06);  // four deviations
    EXPECT_NEAR(same / kNumbers, 0.625, 0.06);

    d = {2, 5, t.between(1, 40), first + 3, 300, 7, d.key, d.threshold, d.scale};
    auto& out = t.poisoned("out", d.planes * d.pixels * d.inner);
    t.kernels.layers.dropout(d, in.data(), out.data());
    for (Index i = 0; i < out.size(); ++i) {
      const Index number = 3 + i / d.inner / d.pixels * d.outer_step + i / d.inner % d.pixels +
                           i % d.inner * d.inner_step;
      out.expect(i, flat.result(number) == 0 ? 0 : 2 * in[i]);
    }
  });
}

TEST(Images, WidenBytes) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    std::vector<std::uint8_t> bytes(t.number);
    auto& out = t.poisoned("out", t.number);
    for (Index i = 0; i < out.size(); ++i) {
      bytes[i] = static_cast<std::uint8_t>(t.bits());
      out.add_term(i, bytes[i] / 255.0);
    }
    t.kernels.layers.widen_bytes(bytes.data(), out.data(), out.size());
  });
}

TEST(Images, Standardize) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const Index count = 1 + t.number;
    const bool blank = count == 1 || t.one_in(5);
    auto& image = t.random("image", count, 0.3, blank ? 0.3 : 1);
    t.kernels.layers.standardize(image.data(), count);
    double mean = 0, variance = 0;
    for (Index i = 0; i < count; ++i) mean += image[i] / count;
    for (Index i = 0; i < count; ++i) variance += std::pow(image[i] - mean, 2) / count;
    const double scale = blank ? 0 : 1 / std::sqrt(variance);
    for (Index i = 0; i < count; ++i) image.expect(i, (image[i] - mean) * scale, scale);
  });
}

}  // namespace
}  // namespace specconv::kernels
