// An ONNX file as a classifier: one image in, and a number for each class out.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "classifier.hpp"
#include "console.hpp"
#include "graphs.hpp"
#include "io/datasets/data_formats.hpp"
#include "io/error.hpp"
#include "io/models/graph.hpp"
#include "plain_ends.hpp"

namespace specconv::cli {
namespace {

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

std::int64_t classes_in(const sc_tensor& output, std::int64_t batch) {
  return output.type == SC_ELEMENT_FLOAT32 ? cli::classes_in(io::shape_of(output), batch) : 0;
}

class OnnxClassifier : public Classifier {
 public:
  OnnxClassifier(const std::string& path, const OnnxOptions& options, const CommonOptions& common)
      : path_(path) {
    const io::OnnxFile file = open_onnx(path);
    FormerEnds former_ends;
    // What the graph shows of its pixels and scores is read from the branches that it takes.
    const host::OwnedGraph taken = within_graph(path, [&] {
      io::GraphDraft draft(file.graph);
      former_ends = make_ends_plain(draft);
      graph_ = start_graph(draft.finish(), common);
      model_ = io::read_onnx_notes(file.bytes);
      read_input(options);
      draft.take_branches(input_);
      return draft.finish();
    });
    former_ends.check(options.levels);
    model_.description.name = io::Path(path).stem();
    // `convert` writes networks that take pixels of 0 to 1, and that may end in any activation.
    const bool is_own = io::is_own_onnx(file.bytes);
    if (!is_own && !model_.description.levels) model_.description.levels = {io::Levels::kUnknown};
    const std::vector<std::string> names = options.class_list.empty()
                                               ? std::vector<std::string>()
                                               : io::read_class_names(options.class_list);
    choose_output(std::ssize(names));
    plan_batch(input_.shape[0]);
    if (!is_own || graph_->graph().outputs[0] != std::string_view("logits"))
      ending_ = io::ending_of(taken.view(), output_);
    if (ending_ == io::Ending::kSigmoids && outputs_ > 1) odds_ = Odds::kSeparate;
    const auto read_wish = [&] { return former_ends.pixel_wish(taken.view(), input_); };
    choose_levels(options,
                  is_own ? io::PixelWish{io::PixelWish::kUnit} : within_graph(path, read_wish));
    classes_ = std::max<std::int64_t>(outputs_, 2);
    if (outputs_ == 1 && ending_ != io::Ending::kSigmoids && options.class_list.empty()) {
      throw UsageError(
          fmt::format("{} gives one number, with no sigmoid; if that is the logit of the second of "
                      "two classes, "
                      "name both with --classes",
                      path));
    }
    if (!options.class_list.empty()) {
      model_.class_names = names;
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
            scores.guesses.emplace_back(rank_classes(all, i * classes_, classes_, 1, odds_)[0]);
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
          {step.name, step.work, shape_text(step.shape), step.method, step.seconds});
    }
    return timings;
  }

 private:
  void choose_levels(const OnnxOptions& options, const io::PixelWish& wish) {
    const std::int64_t channels = model_.description.input.channels;
    LevelOptions levels = options.levels;
    if (levels != LevelOptions()) {
      if (wish.is_known())
        note("this graph scales its pixels itself, after --mean and --deviation");
    } else if (wish.is_known() || (options.imagenet && channels == 3)) {
      const auto [mean, deviation] = wish.is_known() ? wish.levels() : io::kImageNetLevels;
      levels = {{mean.data(), mean.data() + channels},
                {deviation.data(), deviation.data() + channels}};
      is_blue_first_ = wish.is_blue_first;
    } else {
      throw UsageError(fmt::format(
          "{} does not say how it wants its pixels; give {}the --mean and --deviation that it was "
          "trained with, which are 0 and 1 for pixels that run from 0 to 1",
          path_,
          channels == 3 ? "--imagenet, which suits most photographs' classifiers, or " : ""));
    }
    mean_ = by_channel(levels.mean, 0, "--mean", channels);
    deviation_ = by_channel(levels.deviation, 1, "--deviation", channels);
  }

  void read_input(const OnnxOptions& options) {
    const sc_graph& graph = graph_->graph();
    input_ = with_sizes(graph.inputs[0], options.input);
    if (options.imagenet && has_free_sizes(input_)) input_ = with_sizes(input_, {3, 224, 224});
    if (has_free_sizes(input_)) {
      throw UsageError(
          fmt::format("the input of {} is {}; give the free sizes with --size and --channels",
                      path_, shape_text(graph.inputs[0])));
    }
    model_.description.input = checked_image_shape(input_);
  }

  // Outputs of equal size are logits and their softmax, or an auxiliary head's, so the first will
  // do. If sizes differ, one may be an embedding, and the number of class names chooses.
  void choose_output(std::int64_t named_classes) {
    const sc_graph& graph = graph_->graph();
    const auto plan = graph_->plan_for(&input_);
    std::map<std::int64_t, std::int64_t> first_by_size;
    std::string listed;
    for (std::int64_t i = 0; i < graph.output_count; ++i) {
      const std::int64_t size = classes_in(plan->output(i), input_.shape[0]);
      if (size == 0 || !first_by_size.emplace(std::max<std::int64_t>(size, 2), i).second) continue;
      listed += fmt::format("{}\"{}\" has {}", listed.empty() ? "" : ", ",
                            printable(graph.outputs[i]), size);
    }
    if (first_by_size.size() > 1 && !first_by_size.contains(named_classes)) {
      throw UsageError(
          fmt::format("{} has several outputs that could be for classes ({}); if it is a "
                      "classifier, list its classes for --classes",
                      path_, listed));
    }
    if (!first_by_size.empty())
      output_ =
          first_by_size.size() > 1 ? first_by_size[named_classes] : first_by_size.begin()->second;
  }

  void plan_batch(std::int64_t batch) {
    input_.shape[0] = batch;
    plan_ = graph_->plan_for(&input_);
    pixels_.assign(io::element_count(input_), 0);
    input_.data = pixels_.data();
    outputs_ = classes_in(plan_->output(output_), batch);
    if (outputs_ == 0) {
      throw io::DataError(
          "{}: its output is {}, not a number for each class; run it with specconv.Model in Python",
          path_, shape_text(plan_->output(output_)));
    }
    results_.clear();
    for (std::int64_t i = 0; i < graph_->graph().output_count; ++i) {
      results_.emplace_back(SC_FLOAT64, io::element_count(plan_->output(i)));  // the widest type
    }
  }

  void standardize(const std::uint8_t* image, float* to) const {
    const io::ImageShape shape = model_.description.input;
    const std::int64_t plane = shape.height * shape.width;
    const bool interleaves = has_channels_last(input_);
    for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
      const std::uint8_t* const from = image + (is_blue_first_ ? 2 - channel : channel) * plane;
      for (std::int64_t i = 0; i < plane; ++i) {
        to[interleaves ? i * shape.channels + channel : channel * plane + i] =
            (static_cast<float>(from[i]) / 255 - mean_[channel]) / deviation_[channel];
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
    io::Values given(SC_FLOAT32, count * outputs_), logits(SC_FLOAT64, count * classes_);
    std::memcpy(given.data(), outputs[output_], given.count() * sizeof(float));
    for (std::int64_t i = 0; i < given.count(); ++i) {
      const double value = given.get(i);
      if (outputs_ > 1) {
        logits.set(i, logit_of(value));
      } else {  // the one output is the second class's
        logits.set(2 * i, ending_ == io::Ending::kLogits ? 0 : logit_of(1 - value));
        logits.set(2 * i + 1, logit_of(value));
      }
    }
    return logits;
  }

  double logit_of(double value) const {
    if (ending_ == io::Ending::kLogits) return value;
    if (value < -1e-5 || (ending_ == io::Ending::kSigmoids && value > 1 + 1e-5)) {
      throw io::DataError(
          "{}: it gives {}, which is no probability, though it ends in a softmax or a sigmoid; run "
          "it with specconv.Model in Python",
          path_, value);
    }
    return std::log(std::max<double>(value, std::numeric_limits<float>::min()));
  }

  std::string path_;
  std::unique_ptr<host::Model> graph_;
  std::shared_ptr<host::Model::Plan> plan_;
  sc_tensor input_ = SC_TENSOR_INIT;
  std::vector<float> mean_, deviation_, pixels_;
  std::vector<io::Values> results_;
  std::int64_t output_ = 0;                 // which of the graph's has the classes
  std::int64_t outputs_ = 0, classes_ = 0;  // one output stands for two classes
  io::Ending ending_ = io::Ending::kLogits;
  bool is_blue_first_ = false;
};

}  // namespace

std::unique_ptr<Classifier> open_onnx_classifier(const std::string& path,
                                                 const OnnxOptions& options,
                                                 const CommonOptions& common) {
  return std::make_unique<OnnxClassifier>(path, options, common);
}

}  // namespace specconv::cli
