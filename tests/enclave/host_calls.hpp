// The enclave's entry points, on stored files that a test may change first.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/random.hpp"
#include "formats/header.hpp"
#include "io/error.hpp"
#include "owner/streams.hpp"
#include "specconv_t.h"

namespace specconv::enclave {

using Logits = std::vector<std::vector<float>>;

inline std::vector<std::uint8_t> some_pixels(std::int64_t images, io::ImageShape shape) {
  std::vector<std::uint8_t> pixels(images * shape.bytes());
  Random random(1, Purpose::kWeights, 0);
  for (std::uint8_t& pixel : pixels) pixel = random.below(256);
  return pixels;
}

inline Logits logits_outside(const io::Model& model, const std::vector<std::uint8_t>& pixels) {
  const io::Network network(model.description, {model.weights.dtype()});
  const std::int64_t classes = network.info().class_count;
  sc_batch batch = SC_BATCH_INIT;
  batch.count = std::ssize(pixels) / model.description.input.bytes();
  io::Values values(model.weights.dtype(), batch.count * classes);
  batch.images = pixels.data();
  batch.logits = values.data();
  const sc_context context = network.context();
  EXPECT_EQ(sc_net_predict(network.get(), model.weights.data(), &batch, nullptr, &context, nullptr),
            SC_OK);
  Logits logits(batch.count);
  for (std::int64_t i = 0; i < values.count(); ++i) {
    logits[i / classes].push_back(static_cast<float>(values.get(i)));
  }
  return logits;
}

inline void expect_near(const Logits& found, const Logits& expected) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_EQ(found[i].size(), expected[i].size());
    for (std::size_t j = 0; j < found[i].size(); ++j)
      EXPECT_NEAR(found[i][j], expected[i][j], 1e-4);
  }
}

// The stored files were sealed by the stand-in for the SDK. All versions use the keys in format-1,
// which guard nothing.
class HostCalls : public testing::Test {
 protected:
  explicit HostCalls(int version) : version_(version) {}
  ~HostCalls() override { stand_in::platform = {}; }

  static std::filesystem::path folder_of(int version) {
    return std::filesystem::path(SPECCONV_STORED_FILES) / ("format-" + std::to_string(version));
  }
  static std::string stored(const char* name, int version) {
    std::ifstream file(folder_of(version) / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  std::string stored(const char* name) const { return stored(name, version_); }

  sc_status train() {
    return fetch(trained, ecall_train, identity.data(), identity.size(), stream.data(),
                 stream.size(), progress.data(), progress.size(), stop.data(), threads);
  }
  sc_status predict() {
    return fetch(answers, ecall_predict, model.data(), model.size(), query.data(), query.size(),
                 threads);
  }
  sc_status export_weights() { return fetch(weights, ecall_export, model.data(), model.size()); }

  // For the model that came in `stream`.
  std::string query_of(const std::vector<std::uint8_t>& pixels, io::ImageShape shape) const {
    const StreamHeader training = read_header(stream, Kind::kTraining);
    return std::string(encrypt_query(channel, pixels, shape, training).bytes());
  }
  io::Model classifier_in(const std::string& file, Kind kind) const {
    return unpack(decrypt_model(channel, file, kind));
  }
  Logits logits() const { return decrypt_answers(channel, answers, query).logits; }

  // Another owner, with keys of their own to the same enclave.
  Channel stranger() const {
    return open_channel(folder_of(2) / "stranger.pem", keys_ / "enclave.pem");
  }

  void expect_refusal(sc_status status, const std::string& cause) const {
    EXPECT_NE(status, SC_OK) << cause;
    EXPECT_NE(std::string(error.message).find(cause), std::string::npos) << error.message;
    EXPECT_EQ(trained, std::string(trained.size(), '\0'));
  }

 private:
  template <class Ecall, class... Arguments>
  sc_status fetch(std::string& output, Ecall ecall, Arguments... arguments) {
    output.assign(room, '\0');
    const sc_status status = ecall(arguments..., output.data(), room, &report, &error);
    if (status == SC_OK) output.resize(report.bytes);
    return status;
  }

  int version_;
  std::filesystem::path keys_ = folder_of(1);

 protected:
  const Channel channel = open_channel(keys_ / "owner.pem", keys_ / "enclave.pem");
  std::string identity = stored("identity", 1), stream = stored("training");
  std::string model = stored("model"), query = stored("query"), answers = stored("answers");
  std::string progress, trained, weights;
  std::string stop = std::string(1, '\0');
  std::size_t room = 700'000;
  int threads = 1;
  ecall_report report{};
  sc_error error{};
};

}  // namespace specconv::enclave
