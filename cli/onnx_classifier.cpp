// An ONNX file as a classifier: one image in, and a number for each class out.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "classifier.hpp"
#include "console.hpp"
#include "first_model.hpp"
#include "graphs.hpp"
#include "io/datasets/data_formats.hpp"
#include "io/error.hpp"
#include "io/limits.hpp"
#include "io/models/graph.hpp"

namespace specconv::cli {
namespace {

bool ends_in_softmax(const sc_graph& graph) {
  return std::ranges::any_of(std::span(graph.nodes, graph.node_count), [&](const sc_node& node) {
    return std::strcmp(node.op, "Softmax") == 0 &&
           std::strcmp(node.outputs[0], graph.outputs[0]) == 0;
  });
}

std::vector<float> by_channel(const std::vector<double>& given, double otherwise,
                              const char* option, std::size_t channels) {
  if (given.size() == channels) return {given.begin(), given.end()};
  if (given.size() > 1) {
    throw UsageError(fmt::format("{} needs one number, or one for each of the model's {} channels",
                                 option, channels));
  }
  std::vector<float> repeated(channels, static_cast<float>(given.empty() ? otherwise : given[0]));
  return repeated;
}

class OnnxClassifier : public Classifier {
 public:
  OnnxClassifier(const std::string& path, const OnnxOptions& options, const CommonOptions& common)
      : path_(path), graph_(open_graph(path, common)) {
    model_ = onnx_notes(path);
    model_.description.name = io::Path(path).stem();
    read_input(options.input);
    mean_ = by_channel(options.levels.mean, 0, "--mean", model_.description.input.channels);
    deviation_ =
        by_channel(options.levels.deviation, 1, "--deviation", model_.description.input.channels);
    plan_batch(input_.shape[0]);
    gives_probabilities_ = ends_in_softmax(graph_->graph());
    if (!options.class_list.empty()) {
      model_.class_names = io::read_class_names(options.class_list);
    } else if (std::ssize(model_.class_names) != classes_) {
      model_.class_names = io::numbered_classes(classes_);
    }
    if (std::ssize(model_.class_names) != classes_) {
      throw io::DataError(
          "{} has {} names but the network has {} classes; list one a line, with no title",
          options.class_list, model_.class_names.size(), classes_);
    }
  }

  void plan(std::int64_t images) override {
    constexpr std::int64_t kBatch = 8;
    if (graph_->graph().inputs[0].shape[0] < 0)
      plan_batch(std::clamp<std::int64_t>(images, 1, kBatch));
  }

  io::Values logits(const std::uint8_t* image) override { return run(image, 1); }

  Scores score(const io::Images& images, bool) override {
    Scores scores;
    for (std::int64_t first = 0; first < images.count(); first += input_.shape[0]) {
      const std::int64_t count = std::min(input_.shape[0], images.count() - first);
      const double start = seconds_now();
      const io::Values all = run(images.image(first), count);
      scores.seconds += seconds_now() - start;
      if (!all.is_finite())
        throw io::DataError("{}: its outputs are not finite; check --mean and --deviation", path_);
      for (std::int64_t i = 0; i < count; ++i) {
        const Guess guess =
            scores.guesses.emplace_back(rank_classes(all, i * classes_, classes_, 1)[0]);
        const std::int32_t label = images.labels[first + i];
        const double lead = all.get(i * classes_ + guess.label) - all.get(i * classes_ + label);
        scores.correct += guess.label == label ? 1 : 0;
        scores.loss += (lead - std::log(guess.probability)) / static_cast<double>(images.count());
      }
    }
    return scores;
  }

  Timings timings(const Scores&) const override {
    Timings timings{parameter_count(graph_->graph()), {}};
    const host::Profile profile = graph_->profiles()[0];
    for (const host::Profile::Step& step : profile.steps) {
      timings.layers.push_back(
          {step.name, step.work, shape_text(step.shape), method_of(step), step.seconds});
    }
    return timings;
  }

 private:
  void read_input(const InputOptions& options) {
    const sc_graph& graph = graph_->graph();
    if (graph.input_count != 1 || graph.inputs[0].rank != 4 ||
        graph.inputs[0].type != SC_ELEMENT_FLOAT32) {
      throw io::DataError(
          "{}: it does not take one batch of float32 images; `specconv info` lists its inputs",
          path_);
    }
    input_ = with_sizes(graph.inputs[0], options);
    if (has_free_sizes(input_)) {
      throw UsageError(
          fmt::format("the input of {} is {}; give the free sizes with --size and --channels",
                      path_, shape_text(graph.inputs[0])));
    }
    const std::int64_t* const sizes = input_.shape;
    const io::ImageShape image = model_.description.input =
        has_channels_last(input_) ? io::ImageShape{sizes[3], sizes[1], sizes[2]}
                                  : io::ImageShape{sizes[1], sizes[2], sizes[3]};
    if ((image.channels != 1 && image.channels != 3) ||
        std::max(image.height, image.width) > io::kMaxInputSide) {
      throw io::DataError(
          "{}: its input is {}, not grey or colour images of up to {} pixels a side", path_,
          shape_text(input_), io::kMaxInputSide);
    }
  }

  void plan_batch(std::int64_t batch) {
    input_.shape[0] = batch;
    plan_ = graph_->plan_for(&input_);
    pixels_.assign(element_count(input_), 0);
    input_.data = pixels_.data();
    const sc_tensor first = plan_->output(0);
    classes_ = element_count(first) / batch;
    const std::int64_t* const end = first.shape + first.rank;
    if (first.type != SC_ELEMENT_FLOAT32 || first.rank < 2 || first.shape[0] != batch ||
        classes_ == 0 || std::find(first.shape + 1, end, classes_) == end) {
      throw io::DataError(
          "{}: its output is {}, not a number for each class; run it with specconv.Model in Python",
          path_, shape_text(first));
    }
    results_.clear();
    for (std::int64_t i = 0; i < graph_->graph().output_count; ++i) {
      results_.emplace_back(SC_FLOAT64, element_count(plan_->output(i)));  // the widest type
    }
  }

  void standardize(const std::uint8_t* image, float* to) const {
    const io::ImageShape shape = model_.description.input;
    const std::int64_t plane = shape.height * shape.width;
    const bool interleaves = has_channels_last(input_);
    for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
      for (std::int64_t i = 0; i < plane; ++i) {
        to[interleaves ? i * shape.channels + channel : channel * plane + i] =
            (static_cast<float>(image[channel * plane + i]) / 255 - mean_[channel]) /
            deviation_[channel];
      }
    }
  }

  io::Values run(const std::uint8_t* images, std::int64_t count) {
    const std::int64_t bytes = model_.description.input.bytes();
    for (std::int64_t i = 0; i < count; ++i) standardize(images + i * bytes, &pixels_[i * bytes]);
    std::vector<void*> outputs;
    outputs.reserve(results_.size());
    for (io::Values& result : results_) outputs.push_back(result.data());
    graph_->run(*plan_, &input_, outputs.data());
    io::Values logits(SC_FLOAT32, count * classes_);
    std::memcpy(logits.data(), outputs[0], logits.count() * sizeof(float));
    for (std::int64_t i = 0; gives_probabilities_ && i < logits.count(); ++i) {
      logits.set(i, std::log(std::max<double>(logits.get(i), std::numeric_limits<float>::min())));
    }
    return logits;
  }

  std::string path_;
  std::unique_ptr<host::Model> graph_;
  std::shared_ptr<host::Model::Plan> plan_;
  sc_tensor input_ = SC_TENSOR_INIT;
  std::vector<float> mean_, deviation_, pixels_;
  std::vector<io::Values> results_;
  std::int64_t classes_ = 0;
  bool gives_probabilities_ = false;
};

}  // namespace

std::unique_ptr<Classifier> open_onnx_classifier(const std::string& path,
                                                 const OnnxOptions& options,
                                                 const CommonOptions& common) {
  return std::make_unique<OnnxClassifier>(path, options, common);
}

}  // namespace specconv::cli
