// kernels/training.hpp: the loss.
#include <cmath>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

struct SampleLoss {
  double loss = 0;
  Index winner = 0;
  std::vector<double> gradient;
};

SampleLoss softmax_loss(const std::vector<double>& logits, Index label, bool squared) {
  const Index classes = std::ssize(logits);
  SampleLoss sample{.gradient = std::vector<double>(classes)};
  for (Index k = 0; k < classes; ++k) {
    if (logits[k] > logits[sample.winner]) sample.winner = k;
  }
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - logits[sample.winner]);
  const auto p = [&](Index k) { return std::exp(logits[k] - logits[sample.winner]) / total; };
  if (!squared) sample.loss = -std::log(p(label));
  for (Index k = 0; k < classes; ++k) {
    const double error = p(k) - (k == label);
    if (!squared) {
      sample.gradient[k] = error;
      continue;
    }
    sample.loss += error * error / 2;
    for (Index j = 0; j < classes; ++j) sample.gradient[j] += error * p(k) * ((j == k) - p(j));
  }
  return sample;
}

TEST(Loss, AndItsGradientFollowTheirFormulas) {
  run_trials(24, []<class T>(Trial<T>& t) {
    const Index classes = 1 + t.number / 4;
    const bool squared = t.number % 2 == 1, training = t.number % 4 < 2;
    const double shift = t.pick({0, 1000});  // whose exponential overflows
    auto& logits = t.random("logits", classes * t.lanes, shift - 4, shift + 4);
    auto& labels = t.poisoned("labels", t.lanes);
    auto& gradient = t.poisoned("gradient", classes * t.lanes);
    LossSums expected;
    for (Index lane = 0; lane < t.lanes; ++lane) {
      const Index label = t.between(-1, classes);
      const bool present = label >= 0 && label < classes;
      labels.set(lane, label);
      std::vector<double> own;
      for (Index at = lane; at < logits.size(); at += t.lanes) {
        if (t.one_in(3)) logits.set(at, shift + 4);  // a tie
        own.push_back(logits[at]);
      }
      const SampleLoss sample = softmax_loss(own, present ? label : 0, squared);
      expected.loss += present ? sample.loss : 0;
      expected.correct += sample.winner == label;
      for (Index k = 0; training && k < classes; ++k) {
        gradient.expect(k * t.lanes + lane, present ? sample.gradient[k] / 4 : 0, present / 4.0);
      }
    }
    const LossSums sums =
        t.kernels.training.loss({classes, logits.data(), labels.data(),
                                 training ? gradient.data() : nullptr, 0.25, squared});
    EXPECT_EQ(sums.correct, expected.correct);
    EXPECT_NEAR(sums.loss, expected.loss,
                8 * std::numeric_limits<T>::epsilon() * (t.lanes + expected.loss));
  });
}

}  // namespace
}  // namespace specconv::kernels
