// kernels/training.hpp: the sum of gradients, SGD and AdamW.
#include <cmath>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

TEST(Optimizers, SumArrays) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const Index count = t.number, stride = count + t.between(0, 2);
    const auto parts = static_cast<int>(t.between(1, 4));
    auto& arrays = t.random("arrays", (parts - 1) * stride + count);
    double squares = 0;
    for (Index i = 0; i < count; ++i) {
      T sum = 0;  // the order is promised, so the bits are too
      for (int part = 0; part < parts; ++part) sum += static_cast<T>(arrays[part * stride + i]);
      arrays.expect(i, sum);
      squares += double{sum} * sum;
    }
    EXPECT_NEAR(t.kernels.training.sum_arrays(arrays.data(), stride, parts, count), squares,
                8 * std::numeric_limits<T>::epsilon() * squares);
  });
}

// The third step of an optimiser. Parameter `dead` has no gradient, and moments near underflow.
template <class T>
struct Step {
  explicit Step(Trial<T>& t)
      : range{t.between(0, 3), 4 + t.number},
        dead(t.between(range.begin, range.end - 1)),
        parameters(t.random("parameters", range.end)),
        gradient(t.random("gradient", range.end)),
        first(t.random("first_moment", range.end)),
        second(t.random("second_moment", range.end, 0.1, 1)) {
    parameters.set(dead, 0);
    gradient.set(dead, 0);
    first.set(dead, 2 * std::numeric_limits<T>::min());
    second.set(dead, 2 * std::numeric_limits<T>::min());
    u.wanted = t.one_in(4) ? 0 : -1;
    if (u.wanted == 0) gradient.set(dead, kNan);
    u.parameters = parameters.data();
    u.gradient = gradient.data();
    u.first_moment = first.data();
    u.second_moment = second.data();
    u.learning_rate = 0.25;
    u.weight_decay = 0.125;
    u.momentum = 0.75;
    u.beta2 = 0.875;
    u.epsilon = 0.0625;
    u.first_rate = 1 - u.momentum;
    u.second_rate = 1 - u.beta2;
    u.first_correction = 1 / (1 - std::pow(u.momentum, 3));
    u.second_correction = 1 / std::sqrt(1 - std::pow(u.beta2, 3));
  }

  void expect(Array<T>& array, Index i, double value) const {
    if (u.wanted != 0) i == dead ? array.expect(i, 0) : array.expect(i, value, 1);
  }

  Range range;
  Index dead;
  Array<T>&parameters, &gradient, &first, &second;
  Update<T> u{};
};

TEST(Optimizers, Sgd) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    Step<T> s(t);
    const bool has_momentum = !t.one_in(3);
    if (!has_momentum) s.u.first_moment = nullptr;
    s.u.second_moment = nullptr;
    t.kernels.training.sgd(s.u, s.range);
    for (Index i = s.range.begin; i < s.range.end; ++i) {
      double step = s.gradient[i] + s.u.weight_decay * s.parameters[i];
      if (has_momentum) s.expect(s.first, i, step += s.u.momentum * s.first[i]);
      s.expect(s.parameters, i, s.parameters[i] - s.u.learning_rate * step);
    }
  });
}

TEST(Optimizers, AdamW) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const Step<T> s(t);
    const Update<T>& u = s.u;
    t.kernels.training.adamw(u, s.range);
    for (Index i = s.range.begin; i < s.range.end; ++i) {
      const double g = s.gradient[i];
      const double m = u.momentum * s.first[i] + (1 - u.momentum) * g;
      const double v = u.beta2 * s.second[i] + (1 - u.beta2) * g * g;
      const double step = m / (1 - std::pow(u.momentum, 3)) /
                          (std::sqrt(v / (1 - std::pow(u.beta2, 3))) + u.epsilon);
      s.expect(s.first, i, m);
      s.expect(s.second, i, v);
      s.expect(s.parameters, i,
               s.parameters[i] - u.learning_rate * (step + u.weight_decay * s.parameters[i]));
    }
  });
}

}  // namespace
}  // namespace specconv::kernels
