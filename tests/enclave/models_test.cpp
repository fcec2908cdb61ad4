// Models that an owner sends, true or false, and what a host can do with a run's progress.
#include <cmath>
#include <cstring>
#include <functional>

#include "host_calls.hpp"
#include "owner/cipher.hpp"
#include "owner/packing.hpp"

namespace specconv::enclave {
namespace {

constexpr io::ImageShape kShape = {3, 8, 8};

constexpr const char* kEveryKindOfState = R"({"layers": [
  {"type": "conv", "name": "a", "outputs": 2, "kernel": 3, "padding": 1,
   "connections": ["101", "011"]},
  {"type": "batch_norm"}, {"type": "silu", "name": "b"}, {"type": "add", "name": "c", "inputs": ["a", "b"]},
  {"type": "concat", "inputs": ["input", "c"]}, {"type": "dropout", "rate": 0.2},
  {"type": "linear", "outputs": 3}],
  "training": {"epochs": 2, "batch": 4, "shift": 1, "flip": true, "crop": 0.7, "head_steps": 2}})";

class Models : public HostCalls {
 protected:
  Models() : HostCalls(2) {}

  static io::Model new_model(sc_dtype dtype = SC_FLOAT32) {
    io::Model made{
        io::parse_description(kEveryKindOfState), io::numbered_classes(3), {}, io::Run()};
    made.description.resolve(kShape, 3);
    made.run->recipe = made.description.recipe;
    const io::Network network(made.description, {dtype});
    made.weights = io::Values(dtype, network.info().weight_count);
    sc_net_randomize(network.get(), 1, made.weights.data(), nullptr);
    return made;
  }

  static std::string new_training(const Channel& owner, const io::Model& sent = new_model()) {
    const std::vector<std::uint8_t> pixels = some_pixels(10, kShape);
    io::Images images{"", "", kShape, io::Pixels(pixels.size()), {0, 1, 2, 0, 1, 2, 0, 1, 2, 0},
                      {}};
    std::ranges::copy(pixels, images.pixels.begin());
    return std::string(encrypt_training(owner, sent, images).bytes());
  }

  // As the stream's own owner could: the result is authentic.
  using Lie = std::function<void(ModelHead&, StoredLayer*)>;
  void rewrite_model(const Lie& lie) {
    const Cipher cipher(channel.secret, read_header(stream, Kind::kTraining));
    std::string body = cipher.decrypt_body(stream);
    struct {
      ModelHead head;
      StoredLayer layers[7];
    } outline;
    std::memcpy(static_cast<void*>(&outline), body.data(), sizeof outline);
    lie(outline.head, outline.layers);
    std::memcpy(body.data(), &outline, sizeof outline);
    cipher.encrypt_body(body, stream.data());
  }

  std::string checkpoint_of_trained() {
    model = std::exchange(trained, {});
    EXPECT_EQ(export_weights(), SC_OK) << error.message;
    return io::checkpoint_bytes(classifier_in(weights, Kind::kWeights));
  }

  static void swap_records(std::string& file, const Record& a, const Record& b) {
    ASSERT_EQ(a.bytes, b.bytes);
    std::swap_ranges(&file[a.offset], &file[a.offset + a.bytes + kTagBytes], &file[b.offset]);
  }
};

TEST_F(Models, ASentModelGivesItsLogitsAndComesBackWhole) {
  for (const sc_dtype dtype : {SC_FLOAT32, SC_FLOAT64}) {
    io::Model sent = new_model(dtype);
    sent.run.reset();
    stream = encrypt_model(channel, pack(sent)).bytes();
    ASSERT_EQ(train(), SC_OK) << error.message;
    EXPECT_EQ(checkpoint_of_trained(), io::checkpoint_bytes(sent));
    const std::vector<std::uint8_t> pixels = some_pixels(130, kShape);
    query = query_of(pixels, kShape);
    ASSERT_EQ(predict(), SC_OK) << error.message;
    expect_near(logits(), logits_outside(sent, pixels));
  }
}

TEST_F(Models, ARunStoppedAtEveryStepEndsWithTheSameBits) {
  stream = new_training(channel);
  ASSERT_EQ(train(), SC_OK) << error.message;
  const std::string unstopped = checkpoint_of_trained();
  EXPECT_NE(unstopped, io::checkpoint_bytes(classifier_in(stream, Kind::kTraining)));
  stop[0] = 1;
  for (int step = 1; step <= 6; ++step, progress = trained) {
    ASSERT_EQ(train(), SC_OK) << error.message;
    EXPECT_EQ(std::tuple(report.steps_taken, report.step, report.steps), std::tuple(1, step, 6));
  }
  EXPECT_EQ(checkpoint_of_trained(), unstopped);
}

TEST_F(Models, ReplayedProgressOnlyRepeatsTheRun) {
  progress = stored("progress");
  ASSERT_EQ(train(), SC_OK) << error.message;
  EXPECT_LT(report.steps_taken, report.steps);
  const std::string first_sealed = trained;
  const std::string first = checkpoint_of_trained();
  ASSERT_EQ(train(), SC_OK);
  EXPECT_NE(trained.substr(trained.size() - 64), first_sealed.substr(trained.size() - 64))
      << "two streams share a key";
  EXPECT_EQ(checkpoint_of_trained(), first);
}

TEST_F(Models, ProgressNeitherAnswersNorLeaves) {
  model = stored("progress");
  expect_refusal(predict(), "finish it with");
  expect_refusal(export_weights(), "finish it with");
}

TEST_F(Models, ProgressGoesOnOnlyWithItsOwnStream) {
  const StreamId id = read_header(stream, Kind::kTraining).id;
  progress = stored("progress");
  stream = new_training(channel);
  expect_refusal(train(), "from another training stream");

  // Another owner's images, under the same id and authentic for that owner.
  stream = stored("training");
  StreamHeader header = read_header(stream, Kind::kTraining);
  header.owner = stranger().owner;
  const Cipher cipher(stranger().secret, header);
  cipher.encrypt_body(pack(new_model()).body().append(header.body_bytes, '\0'), stream.data());
  const std::vector<std::uint8_t> zeros(header.largest_record_bytes());
  for (std::uint32_t i = 0; i < header.image_records(); ++i) {
    cipher.encrypt(header.image_record(i), zeros.data(), stream.data());
  }
  ASSERT_EQ(read_header(stream, Kind::kTraining).id, id);
  expect_refusal(train(), "of the training stream was changed");
}

TEST_F(Models, AnotherOwnersKeyDoesNotOpenTheWeights) {
  constexpr std::size_t kKeyBytes = sealed_file_bytes(sizeof(ModelKey));
  stream = new_training(stranger());
  ASSERT_EQ(train(), SC_OK) << error.message;
  model.replace(0, kKeyBytes, std::exchange(trained, {}), 0, kKeyBytes);
  expect_refusal(export_weights(), "another owner's model");
}

TEST_F(Models, AQueryIsAnsweredOnlyByTheModelThatItNames) {
  const io::ImageShape shape = classifier_in(stream, Kind::kTraining).description.input;
  query = query_of(some_pixels(1, {1, 5, 5}), {1, 5, 5});
  expect_refusal(predict(), "the model takes images of");
  // A model that was sealed in version 1 has no stream's id, which must not pass for any.
  for (const int version : {1, 2}) {
    model = stored("model", version);
    for (const StreamId id : {StreamId{}, StreamId{1}}) {
      query =
          encrypt_query(channel, some_pixels(1, shape), shape, {.preamble = {}, .id = id}).bytes();
      expect_refusal(predict(), "for another model");
    }
    ASSERT_EQ(export_weights(), SC_OK);
    for (const int other : {1, 2, 3}) {
      EXPECT_EQ(comes_from(read_header(weights, Kind::kWeights),
                           read_header(stored("training", other), Kind::kTraining)),
                other == version);
    }
  }
}

TEST_F(Models, WhatTrainingPassedOverReachesTheOwner) {
  const auto expect_omissions = [&](std::uint64_t skipped_steps, std::uint64_t bad_labels) {
    stop[0] = 1;  // so the counts go through sealed progress
    for (progress.clear(); train() == SC_OK && report.step < report.steps;) progress = trained;
    model = trained;
    query = query_of(some_pixels(1, kShape), kShape);
    ASSERT_EQ(predict(), SC_OK) << error.message;
    ASSERT_EQ(export_weights(), SC_OK) << error.message;
    for (const Omissions told : {decrypt_answers(channel, answers, query).omissions,
                                 decrypt_model(channel, weights, Kind::kWeights).head.omissions}) {
      EXPECT_EQ(std::pair(told.skipped_steps, told.bad_labels),
                std::pair(skipped_steps, bad_labels));
    }
  };
  stream = new_training(channel);
  expect_omissions(0, 0);

  const StreamHeader header = read_header(stream, Kind::kTraining);
  const Cipher cipher(channel.secret, header);
  std::vector<std::uint8_t> record(header.image_record(0).bytes);
  for (const std::int32_t label : {3, -1}) {
    std::memcpy(&record[kShape.bytes()], &label, sizeof label);
    cipher.encrypt(header.image_record(label + 1), record.data(), stream.data());
  }
  expect_omissions(0, 2);

  io::Model spoilt = new_model();
  std::memset(spoilt.weights.data(), 0xFF, spoilt.weights.bytes().size());  // NaN
  stream = new_training(channel, spoilt);
  expect_omissions(6, 0);
}

TEST_F(Models, WhatIsSealedToItsMeasurementOpensInNoOtherBuild) {
  for (const std::int32_t seals_to_measurement : {0, 1}) {
    PublicKey key;
    const sgx_target_info_t target = {{7}, {}};
    sgx_report_t made;
    stand_in::platform = {};
    ASSERT_EQ(ecall_create_identity(seals_to_measurement, &target, identity.data(), identity.size(),
                                    key.data(), key.size(), &made, &error),
              SC_OK);
    EXPECT_EQ(made.key_id, target.mr_enclave);
    const std::string pem = testing::TempDir() + "enclave-" + fingerprint_of(key) + ".pem";
    std::ofstream(pem) << pem_of(key);
    stream = new_training(open_channel(folder_of(1) / "owner.pem", pem));
    std::filesystem::remove(pem);

    progress.clear();
    stop[0] = 1;
    ASSERT_EQ(train(), SC_OK) << error.message;
    progress = trained;
    stop[0] = 0;
    ASSERT_EQ(train(), SC_OK) << error.message;
    const std::string finished = trained;

    ++stand_in::platform.measurement;
    const auto is_locked = [&](sc_status status) {
      return status != SC_OK && std::strstr(error.message, "or measurement") != nullptr;
    };
    for (const std::string& file : {progress, finished}) {
      model = file;
      EXPECT_EQ(is_locked(export_weights()), seals_to_measurement == 1);
    }
    progress.clear();
    EXPECT_EQ(is_locked(train()), seals_to_measurement == 1);
  }
}

TEST_F(Models, RecordsCannotBeSwapped) {
  StreamHeader header = read_header(stream, Kind::kTraining);
  swap_records(stream, header.image_record(0), header.image_record(1));
  expect_refusal(train(), "of the training stream was changed");

  model = stored("model", 1);
  ASSERT_EQ(export_weights(), SC_OK);
  const io::Model large = classifier_in(weights, Kind::kWeights);
  stream = encrypt_model(channel, pack(large)).bytes();
  header = read_header(stream, Kind::kTraining);
  swap_records(stream, header.body_record(1), header.body_record(2));
  expect_refusal(train(), "model record 1 of the training stream was changed");

  const io::ImageShape shape = large.description.input;
  stream = stored("training", 1);
  query = query_of(some_pixels(256, shape), shape);
  header = read_header(query, Kind::kQuery);
  swap_records(query, header.image_record(0), header.image_record(1));
  expect_refusal(predict(), "record 0 of the query was changed");
}

TEST_F(Models, LayersThatLieAreRefused) {
  const std::pair<const char*, Lie> lies[] = {
      {"do not fit its", [](auto& head, auto*) { head.layer_count = 8; }},
      {"do not fit its", [](auto& head, auto*) { head.layer_count = -1; }},
      {"do not fit its",
       [](auto& head, auto*) { head.notes_bytes ^= 1UL << 63, head.weights_bytes ^= 1UL << 63; }},
      {"but it brings", [](auto& head, auto*) { head.notes_bytes += 4, head.weights_bytes -= 4; }},
      {"but it brings", [](auto& head, auto*) { head.class_count = 2; }},
      {"but it brings", [](auto& head, auto*) { head.dtype = SC_FLOAT64; }},
      {"but it brings", [](auto& head, auto*) { head.input_shape[1] = 9; }},
      {"but it brings", [](auto&, auto* layers) { layers[6].outputs = 4; }},
      {"bytes of moments",
       [](auto& head, auto*) { head.notes_bytes -= 4, head.moments_bytes += 4; }},
      {"passes the limit", [](auto& head, auto*) { head.input_shape[1] = 1L << 62; }},
      {"is not there", [](auto&, auto* layers) { layers[3].inputs[0] = 4; }},
      {"is not there", [](auto&, auto* layers) { layers[3].inputs[1] = -2; }},
      {"is not there", [](auto&, auto* layers) { layers[6].connections_bytes = -6; }},
      {"connection table", [](auto&, auto* layers) { layers[0].connections_bytes = 5; }},
      {"is not there", [](auto&, auto* layers) { layers[2].kind = SC_LAYER_GRAPH; }},
      {"unknown kind", [](auto&, auto* layers) { layers[2].kind = 99; }},
      {"out of range", [](auto& head, auto*) { head.step = -1; }},
      {"out of range", [](auto& head, auto*) { head.course.batch = 0; }},
      {"out of range", [](auto& head, auto*) { head.course.crop = NAN; }},
      {"out of range", [](auto& head, auto*) { head.course.shift = 1L << 31; }},
      {"do not fit the training", [](auto& head, auto*) { head.course.steps = 7; }}};
  for (const auto& [cause, lie] : lies) {
    stream = new_training(channel);
    rewrite_model(lie);
    expect_refusal(train(), cause);
  }
}

// What is tested is that none of them takes the enclave out of its memory, under the sanitizers
// too.
TEST_F(Models, RandomLiesAreRefusedOrTrain) {
  const std::string honest = new_training(channel);
  constexpr std::int64_t kValues[] = {0, 1, 2, 3, 9, -1, 1L << 16, 1L << 31, INT64_MAX, INT64_MIN};
  Random random(2, Purpose::kWeights, 0);
  int refused = 0;
  constexpr int kRounds = 600;
  for (int round = 0; round < kRounds; ++round) {
    stream = honest;
    rewrite_model([&](ModelHead& head, StoredLayer*) {
      const std::size_t word = random.below((sizeof head + 7 * sizeof(StoredLayer)) / 8);
      std::memcpy(reinterpret_cast<char*>(&head) + 8 * word, &kValues[random.below(10)], 8);
    });
    refused += train() != SC_OK ? 1 : 0;
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

TEST_F(Models, AModelTooLargeForTheHeapIsToldItsSize) {
  io::Model wide{io::parse_description(R"({"layers": [
      {"type": "conv", "outputs": 200, "kernel": 1}, {"type": "batch_norm"}, {"type": "tanh"},
      {"type": "global_avg_pool"}, {"type": "linear", "outputs": 2}]})"),
                 io::numbered_classes(2),
                 {},
                 io::Run()};
  constexpr io::ImageShape kLarge = {1, 250, 250};
  wide.description.resolve(kLarge, 2);
  wide.weights = io::Values(SC_FLOAT32, io::Network(wide.description, {}).info().weight_count);
  const io::Images images{
      "", "", kLarge, io::Pixels(64 * kLarge.bytes(), 0), std::vector<std::int32_t>(64), {}};
  stream = encrypt_training(channel, wide, images).bytes();
  expect_refusal(train(), "build it with -DSPECCONV_SGX_HEAP_MIB=");
  const std::string message = error.message;
  const long one_activation_mib = 64L * 200 * 250 * 250 * 4 >> 20;
  EXPECT_GT(std::stol(message.substr(message.rfind('=') + 1)), one_activation_mib);
}

TEST_F(Models, EachRunOfVersion1DrawsItsOwnSeed) {
  stream = stored("training", 1);
  const auto new_checkpoint = [&] {
    EXPECT_EQ(train(), SC_OK);
    return checkpoint_of_trained();
  };
  EXPECT_NE(new_checkpoint(), new_checkpoint());
}

TEST_F(Models, StoredCountsAreRead) {
  const Answers read = decrypt_answers(channel, stored("answers", 4), stored("query", 4));
  EXPECT_EQ(read.omissions.bad_labels, 1);
  model = stored("model", 4);
  ASSERT_EQ(export_weights(), SC_OK) << error.message;
  EXPECT_EQ(decrypt_model(channel, weights, Kind::kWeights).head.omissions.bad_labels, 1);
}

TEST_F(Models, StoredWeightsAreThoseOfTheStoredModel) {
  for (const int version : {2, 3, 4}) {
    trained = stored("model", version);
    EXPECT_EQ(checkpoint_of_trained(),
              io::checkpoint_bytes(classifier_in(stored("weights", version), Kind::kWeights)));
  }
}

}  // namespace
}  // namespace specconv::enclave
