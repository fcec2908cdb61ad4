// The pure-C LeNet-5's interface. tests/cli compares it with the original's own files.
#include <gtest/gtest.h>
#include <specconv/lenet5.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>
#include <vector>

namespace {

constexpr int kCount = 20;

class ClassicInterface : public testing::Test {
 protected:
  ClassicInterface() {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = 0.05 * std::sin(static_cast<double>(i * i));
    }
    for (int i = 0; i < kCount; ++i) {
      labels[i] = i % OUTPUT;
      std::memset(images[i][4 + 2 * labels[i]], 255, 28);
    }
  }

  static LeNet5* lenet_in(std::vector<double>& values) {
    return reinterpret_cast<LeNet5*>(values.data());
  }
  LeNet5* lenet() { return lenet_in(weights); }

  template <class Call>
  std::string message_of_refused(const Call& call) {
    const std::vector<double> before = weights;
    testing::internal::CaptureStderr();
    call();
    EXPECT_EQ(weights, before);
    return testing::internal::GetCapturedStderr();
  }

  std::vector<double> weights = std::vector<double>(sizeof(LeNet5) / sizeof(double));
  image images[kCount] = {};
  uint8 labels[kCount] = {};
};

double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(a[i] - b[i]) <= largest)) largest = std::abs(a[i] - b[i]);
    if (std::isnan(largest)) break;
  }
  return largest;
}

TEST_F(ClassicInterface, InitialGivesNewGlorotWeightsAndZeroBiases) {
  ASSERT_EQ(weights.size(), 51902);
  Initial(lenet());
  const auto largest = [&](int first, int count) {
    return *std::max_element(weights.begin() + first, weights.begin() + first + count);
  };
  EXPECT_NEAR(largest(150, 2400) / std::sqrt(6.0 / (25 * (6 + 16))), 0.98, 0.02);
  EXPECT_NEAR(largest(2550, 48000) / std::sqrt(6.0 / (25 * (16 + 120))), 0.98, 0.02);
  EXPECT_EQ(std::count(weights.end() - 152, weights.end(), 0.0), 152);
  const std::vector<double> first = weights;
  Initial(lenet());
  EXPECT_NE(weights, first);
}

TEST_F(ClassicInterface, ABatchStepIsTheMeanOfSingleSteps) {
  std::vector<double> mean(weights.size());
  for (int i = 0; i < kCount; ++i) {
    std::vector<double> alone = weights;
    Train(lenet_in(alone), images[i], labels[i]);
    for (std::size_t at = 0; at < mean.size(); ++at) mean[at] += alone[at] / kCount;
  }
  EXPECT_GT(largest_difference(weights, mean), 1e-4);
  TrainBatch(lenet(), images, labels, kCount);
  EXPECT_LT(largest_difference(weights, mean), 1e-14);
}

TEST_F(ClassicInterface, PredictTakesTheFirstBestOfTheFirstClasses) {
  std::fill(weights.begin(), weights.end(), 0);
  lenet()->bias5_6[2] = lenet()->bias5_6[4] = 1;
  lenet()->bias5_6[9] = 2;
  const int expected[][2] = {{0, 0}, {2, 0}, {3, 2}, {9, 2}, {10, 9}, {255, 9}};
  for (const auto [count, best] : expected) EXPECT_EQ(Predict(lenet(), images[0], count), best);
}

TEST_F(ClassicInterface, ABlankImageTrainsAndAnEmptyBatchChangesNothing) {
  EXPECT_EQ(message_of_refused([&] { TrainBatch(lenet(), nullptr, nullptr, 0); }), "");
  const std::vector<double> before = weights;
  image blank = {};
  Train(lenet(), blank, 3);
  EXPECT_GT(largest_difference(weights, before), 0);
}

TEST_F(ClassicInterface, BadInputChangesNothingAndSaysWhy) {
  labels[5] = 10;
  EXPECT_EQ(message_of_refused([&] { TrainBatch(lenet(), images, labels, kCount); }),
            "specconv: TrainBatch: image 5 has label 10 but the network's classes are 0 to 9\n");
  EXPECT_EQ(message_of_refused([&] { TrainBatch(lenet(), images, labels, -1); }),
            "specconv: TrainBatch: the batch size is -1\n");
  EXPECT_EQ(message_of_refused([&] { Train(nullptr, images[0], 0); }),
            "specconv: Train: the LeNet5 is null\n");
  EXPECT_EQ(message_of_refused([&] { EXPECT_EQ(Predict(lenet(), nullptr, 10), 255); }),
            "specconv: Predict: images is null\n");
  lenet()->bias5_6[0] = HUGE_VAL;
  EXPECT_EQ(message_of_refused([&] { Train(lenet(), images[0], 0); }),
            "specconv: Train: the step would leave NaN or Inf in the weights\n");
}

TEST_F(ClassicInterface, ThreadsTrainTheirOwnNetworksToTheSameBits) {
  std::vector<double> other = weights;
  const auto train = [&](LeNet5* network) {
    for (int step = 0; step < 3; ++step) TrainBatch(network, images, labels, kCount);
  };
  std::thread thread(train, lenet_in(other));
  train(lenet());
  thread.join();
  EXPECT_EQ(weights, other);
}

}  // namespace
