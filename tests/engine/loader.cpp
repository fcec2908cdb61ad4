// A checkpoint gives the same logits as a graph and as the network that trained it.
#include <specconv/model.h>

#include "io/models/model.hpp"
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

TEST(Loader, NamesAFileThatIsMissing) {
  sc_model* model = nullptr;
  sc_error error;
  EXPECT_EQ(sc_model_load("absent.onnx", nullptr, &model, &error), SC_INVALID_ARGUMENT);
  EXPECT_TRUE(std::string_view(error.message).starts_with("absent.onnx: "));
}

}  // namespace
}  // namespace specconv::test
