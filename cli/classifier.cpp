#include "classifier.hpp"

#include "io/models/graph.hpp"

namespace specconv::cli {
namespace {

class CheckpointClassifier : public Classifier {
 public:
  CheckpointClassifier(const std::string& path, const CommonOptions& common)
      : engine_(common.engine()) {
    model_ = io::load_model(path);
  }

  void plan(std::int64_t images) override {
    network_ =
        std::make_unique<io::Network>(model_.description, inference_plan(model_, images, engine_));
  }

  io::Values logits(const std::uint8_t* image) override {
    io::Values logits(model_.weights.dtype(), network_->info().class_count);
    sc_batch batch = SC_BATCH_INIT;
    batch.count = 1;
    batch.images = image;
    batch.logits = logits.data();
    const sc_context context = network_->context();
    io::call(sc_net_predict, network_->get(), model_.weights.data(), &batch, nullptr, &context);
    return logits;
  }

  Scores score(const io::Images& images, bool profile) override {
    return cli::score(*network_, model_.weights, images, profile);
  }

  Timings timings(const Scores& scores) const override {
    return timings_of(*network_, scores.layer_times);
  }

 private:
  io::Engine engine_;
  std::unique_ptr<io::Network> network_;
};

}  // namespace

std::unique_ptr<Classifier> open_classifier(const std::string& path, const OnnxOptions& options,
                                            const CommonOptions& common) {
  if (io::is_onnx(path)) return open_onnx_classifier(path, options, common);
  if (options != OnnxOptions()) {
    throw UsageError(
        "--imagenet, --mean, --deviation, --classes, --size and --channels are for ONNX files; a "
        "checkpoint "
        "holds its own");
  }
  return std::make_unique<CheckpointClassifier>(path, common);
}

}  // namespace specconv::cli
