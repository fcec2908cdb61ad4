// A checkpoint gives the same logits as a graph and as the network that trained it.
#include <specconv/model.h>

#include "io/models/graph.hpp"
#include "network.hpp"

namespace specconv::test {
namespace {

TEST(Loader, ACheckpointAnswersAsItsNetworkDoes) {
  for (const auto& entry : std::filesystem::directory_iterator(CHECKPOINTS)) {
    if (entry.path().extension() != ".safetensors") continue;
    const io::Model stored = io::load_model(entry.path());
    const io::Network network(stored.description, {stored.weights.dtype()});
    std::vector<std::uint8_t> pixels;
    Floats x;
    for (std::int64_t i = 0; i < stored.description.input.bytes(); ++i) {
      x.push_back(static_cast<float>(pixels.emplace_back(i * i % 251)) / 255);
    }
    io::Values expected(stored.weights.dtype(), network.info().class_count);
    sc_batch batch = SC_BATCH_INIT;
    batch.count = 1;
    batch.images = pixels.data();
    batch.logits = expected.data();
    const sc_context context = network.context();
    ASSERT_EQ(
        sc_net_predict(network.get(), stored.weights.data(), &batch, nullptr, &context, nullptr),
        SC_OK);

    sc_model* model = nullptr;
    sc_error error;
    ASSERT_EQ(sc_model_load(entry.path().c_str(), nullptr, &model, &error), SC_OK) << error.message;
    sc_tensor input = sc_model_graph(model)->inputs[0];
    input.shape[0] = 1;
    input.data = x.data();
    Floats logits(expected.count());
    void* const output = logits.data();
    EXPECT_EQ(sc_model_run(model, &input, &output, &error), SC_OK) << error.message;
    for (std::int64_t i = 0; i < expected.count(); ++i)
      EXPECT_NEAR(logits[i], expected.get(i), 1e-5);
    sc_model_destroy(model);
  }
}

TEST(Loader, ReadsBytesAndGivesTheirNotes) {
  io::Model stored = io::load_model(std::filesystem::path(CHECKPOINTS) / "format-4.safetensors");
  stored.class_names[0] = "first";
  sc_model* model = nullptr;
  sc_error error;
  {
    const std::string file = io::onnx_bytes(stored);
    EXPECT_EQ(sc_model_load_bytes(file.data(), 99, nullptr, &model, &error), SC_INVALID_ARGUMENT);
    EXPECT_EQ(sc_model_load_bytes(nullptr, 99, nullptr, &model, &error), SC_INVALID_ARGUMENT);
    ASSERT_EQ(sc_model_load_bytes(file.data(), file.size(), nullptr, &model, &error), SC_OK);
  }
  EXPECT_TRUE(
      std::string_view(sc_model_metadata(model, "specconv_classes")).starts_with(R"(["first")"));
  EXPECT_EQ(sc_model_metadata(model, "absent"), nullptr);
  const sc_tensor* const logits = sc_model_declaration(model, "logits");
  EXPECT_EQ(logits->type, SC_ELEMENT_FLOAT32);
  EXPECT_EQ(host::shape_of(*logits),
            (std::vector<std::int64_t>{-1, std::ssize(stored.class_names)}));
  EXPECT_EQ(sc_model_declaration(model, "absent"), nullptr);
  sc_model_destroy(model);
}

TEST(Loader, NamesAFileThatIsMissing) {
  sc_model* model = nullptr;
  sc_error error;
  EXPECT_EQ(sc_model_load("absent.onnx", nullptr, &model, &error), SC_INVALID_ARGUMENT);
  EXPECT_TRUE(std::string_view(error.message).starts_with("absent.onnx: "));
}

}  // namespace
}  // namespace specconv::test
