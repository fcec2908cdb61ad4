// The enclave's entry points, called as a careless or hostile host would call them.
#include <atomic>
#include <thread>

#include "host_calls.hpp"
#include "io/models/description.hpp"
#include "trusted/lenet5.hpp"
#include "trusted/pool.hpp"

namespace specconv::enclave {
namespace {

// Each test runs on the stored files of each version.
class Boundary : public HostCalls, public testing::WithParamInterface<int> {
 protected:
  Boundary() : HostCalls(GetParam()) {}
};
INSTANTIATE_TEST_SUITE_P(Format, Boundary, testing::Values(1, 2, 3, 4));

TEST_P(Boundary, StoredFilesStillOpen) {
  const auto then = logits();
  const std::string first_answers = answers;
  ASSERT_EQ(predict(), SC_OK) << error.message;
  EXPECT_NE(answers, first_answers) << "two streams share a key";
  EXPECT_EQ(answers.substr(0, sizeof(Preamble)), first_answers.substr(0, sizeof(Preamble)));
  ASSERT_EQ(then.size(), 2);
  expect_near(logits(), then);
  EXPECT_EQ(train(), SC_OK) << error.message;
}

TEST_P(Boundary, StoredProgressResumesToTheStoredModel) {
  if (GetParam() == 1) return;  // which had no progress
  const Logits then = logits();
  progress = stored("progress");
  ASSERT_EQ(train(), SC_OK) << error.message;
  EXPECT_GT(report.steps_taken, 0);
  EXPECT_LT(report.steps_taken, report.steps);
  model = trained;
  ASSERT_EQ(predict(), SC_OK) << error.message;
  expect_near(logits(), then);
}

TEST_P(Boundary, TheOwnerGetsTheWeightsThatAnswer) {
  ASSERT_EQ(export_weights(), SC_OK) << error.message;
  const io::Model home = classifier_in(weights, Kind::kWeights);
  const std::vector<std::uint8_t> pixels = some_pixels(3, home.description.input);
  query = query_of(pixels, home.description.input);
  ASSERT_EQ(predict(), SC_OK) << error.message;
  expect_near(logits(), logits_outside(home, pixels));
  EXPECT_THROW(decrypt_model(stranger(), weights, Kind::kWeights), io::DataError);
}

TEST_P(Boundary, WithoutRandomnessNothingIsWritten) {
  stand_in::platform.has_randomness = false;
  expect_refusal(train(), GetParam() == 1 ? "could not draw random numbers" : "could not seal");
  expect_refusal(export_weights(), "could not draw random numbers");
}

TEST_P(Boundary, AChangeToAnyFileIsRefused) {
  const auto change_each = [&](std::string& file, const auto& call) {
    // Every byte of a header, and a sample of the rest that includes the last.
    for (std::size_t i = 0; i < file.size();
         i += i < 130 || file.size() - i < 40 ? 1 : 1 + (file.size() - i) / 9) {
      file[i] ^= 1;
      EXPECT_NE(call(), SC_OK) << "byte " << i << " of " << file.size();
      file[i] ^= 1;
    }
    const std::string whole = file;
    for (const std::size_t bytes : {1UL, 15UL, 119UL, whole.size() - 1, whole.size() + 1}) {
      file.resize(bytes);
      EXPECT_NE(call(), SC_OK) << bytes << " bytes of " << whole.size();
      file = whole;
    }
  };
  for (std::string* file : {&identity, &stream}) change_each(*file, [&] { return train(); });
  for (std::string* file : {&model, &query}) change_each(*file, [&] { return predict(); });
  change_each(model, [&] { return export_weights(); });
  if (!stored("progress").empty()) {
    progress = stored("progress");
    change_each(progress, [&] { return train(); });
  }
  EXPECT_EQ(trained, std::string(trained.size(), '\0'));
  const auto status_of = [](const auto& read) -> sc_status {
    try {
      read();
      return SC_OK;
    } catch (const io::DataError&) {
      return SC_INVALID_ARGUMENT;
    }
  };
  ASSERT_EQ(predict(), SC_OK);
  ASSERT_EQ(export_weights(), SC_OK);
  change_each(answers, [&] { return status_of([&] { logits(); }); });
  change_each(weights,
              [&] { return status_of([&] { decrypt_model(channel, weights, Kind::kWeights); }); });
}

TEST_P(Boundary, OneFileCannotPassForAnother) {
  identity = model;
  expect_refusal(train(), "expected a sealed identity but got a sealed model");
  query = stream;
  expect_refusal(predict(), "expected a query but got a training stream");
  ASSERT_EQ(export_weights(), SC_OK);
  model = weights;
  expect_refusal(export_weights(), "expected a sealed model but got a stream of weights");
}

TEST_P(Boundary, SealedFilesOpenOnOneCpuOnly) {
  stand_in::platform.cpu = 1;
  expect_refusal(train(), "another CPU");
  expect_refusal(predict(), "another CPU");
  expect_refusal(export_weights(), "another CPU");
}

TEST_P(Boundary, NoBufferMayReachIntoTheEnclave) {
  progress = model;
  trained = weights = answers = std::string(room, '\0');
  const auto expect_each_refused = [&](std::initializer_list<const std::string*> files,
                                       const auto& call) {
    for (const std::string* file : files) {
      stand_in::platform.enclave_memory = std::as_bytes(std::span(*file).last(1));
      expect_refusal(call(), "must lie wholly in the host's memory");
    }
  };
  expect_each_refused({&identity, &stream, &progress, &stop, &trained}, [&] { return train(); });
  expect_each_refused({&model, &query, &answers}, [&] { return predict(); });
  expect_each_refused({&model, &weights}, [&] { return export_weights(); });
  expect_refusal(ecall_create_identity(0, nullptr, nullptr, 0, nullptr, 0, nullptr, &error),
                 "host's memory");
}

TEST_P(Boundary, SizesSeatsAndThreadCountsAreChecked) {
  for (const int count : {-1, 0, kMaxThreads + 1}) {
    threads = count;
    expect_refusal(train(), "the enclave takes 1 to 16");
  }
  for (const int seat : {-1, 0, kMaxThreads}) EXPECT_EQ(ecall_serve(seat), SC_INVALID_ARGUMENT);
  threads = 1;
  room = 100;
  expect_refusal(train(), "its buffer has");
  expect_refusal(export_weights(), "its buffer has");
  expect_refusal(predict(), "its buffer has");
  room = report.bytes - 1;
  expect_refusal(predict(), "its buffer has");
  ++room;
  EXPECT_EQ(predict(), SC_OK);
}

TEST_P(Boundary, ThreadsThatNeverComeAreNotWaitedFor) {
  threads = kMaxThreads;
  EXPECT_EQ(train(), SC_OK) << error.message;
}

TEST(Pool, EachTaskRunsOnceWhoeverComesForASeat) {
  Pool pool;
  std::vector<std::jthread> lent;
  for (const int seat : {1, 1, 3}) {
    lent.emplace_back([&pool, seat](const std::stop_token& stop) {
      while (!stop.stop_requested()) pool.serve(seat);
    });
  }
  for (int round = 0; round < 300; ++round) {
    std::vector<std::atomic<int>> runs(round % 40);
    const sc_task count = [](void* all, std::int32_t i) {
      ++static_cast<std::atomic<int>*>(all)[i];
    };
    Pool::parallel_for(&pool, static_cast<std::int32_t>(runs.size()), count, runs.data());
    for (const std::atomic<int>& each : runs) ASSERT_EQ(each, 1);
  }
}

TEST(LeNet5, IsTheCommandsModelAndRecipe) {
  using namespace first_format;
  io::Description model = io::load_description("lenet5");
  model.resolve({1, kImageSide, kImageSide}, kClasses);
  EXPECT_EQ(io::Network(model, {}).info().weight_count, kWeightCount);
  ASSERT_EQ(model.layers.size(), kLayers.size());
  for (std::size_t i = 0; i < kLayers.size(); ++i) {
    const auto fields = [](const sc_layer& layer) {
      return std::tuple(layer.kind, layer.outputs, layer.kernel[0], layer.padding[0]);
    };
    EXPECT_EQ(fields(model.layers[i].settings), fields(kLayers[i])) << "layer " << i;
  }
  const auto fields = [](const net::Course& course) {
    return std::tuple(course.batch, course.optimizer, course.one_cycle, course.learning_rate,
                      course.weight_decay, course.momentum);
  };
  EXPECT_EQ(fields(kHead.course), fields(model.recipe.course(0)));
}

}  // namespace
}  // namespace specconv::enclave
