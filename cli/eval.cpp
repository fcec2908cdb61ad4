// `specconv eval`: accuracy, by class too, and the confusion matrix.
#include <algorithm>

#include "classifier.hpp"
#include "console.hpp"
#include "data.hpp"
#include "host/threads.hpp"
#include "io/json.hpp"
#include "report.hpp"

namespace specconv::cli {
namespace {

using Names = std::vector<std::string>;
using Matrix = std::vector<ConfusionRow>;

// A model that the first release trained on this very data knows it only as that release read it.
std::optional<io::DataSet> load_as_trained(io::DataRequest request, const io::Model& model) {
  request.as_first_release = true;
  try {
    io::DataSet data = io::load_data_set(request);
    io::match_classes(data, model.class_names);
    if (io::fingerprint(data) != model.run->data_fingerprint) return std::nullopt;
    data.notes.emplace_back("reading the data as the release that trained this model did");
    return data;
  } catch (const io::DataError&) {
    return std::nullopt;  // then it was other data
  }
}

io::DataSet load_matched(const DataOptions& options, const io::Model& model) {
  const io::DataRequest both = data_request(options, model);
  io::DataRequest request = both;
  request.parts = io::Parts::kTest;
  io::DataSet data = io::load_data_set(request);
  if (data.differs_from_first_release && model.run && model.run->as_first_release) {
    if (std::optional<io::DataSet> trained = load_as_trained(both, model))
      return std::move(*trained);
  }
  io::match_classes(data, model.class_names);
  return data;
}

io::DataSet load_test_images(const DataOptions& options, const io::Model& model) {
  io::DataSet data = load_matched(options, model);
  note_remarks(data);
  if (data.is_divided()) return data;
  if (model.run && model.run->data_fingerprint == io::fingerprint(data)) {
    note("this is the data that the model was trained on; scoring the fifth that was set aside");
    io::hold_out(data, model.run->seed);
  } else {
    note("the data has no test part; scoring all of it");
    std::swap(data.train, data.test);
  }
  return data;
}

void print_table(const Matrix& matrix, const Names& names) {
  constexpr std::size_t kWidestMatrix = 16;
  const std::size_t columns = names.size() <= kWidestMatrix ? names.size() : 0;
  std::size_t width = 5;
  for (const std::string& name : names) width = std::max(width, name.size());
  fmt::print("{:>4}  {:<{}}  images  accuracy{}", "", "class", width,
             columns > 0 ? "  taken for" : "");
  for (std::size_t guess = 0; guess < columns; ++guess) fmt::print(" {:>5}", guess);
  for (std::size_t label = 0; label < names.size(); ++label) {
    const ConfusionRow& row = matrix[label];
    fmt::print("\n{:>4}  {:<{}}  {:>6}  {:>8}{:{}}", label, printable(names[label]), width,
               row.images, row.images > 0 ? fmt::format("{:.2f}%", 100 * row.accuracy()) : "-", "",
               columns > 0 ? 11 : 0);
    for (std::size_t guess = 0; guess < columns; ++guess) fmt::print(" {:>5}", row.count(guess));
  }
  fmt::print("\n");
  for (const Confusion& entry : commonest_confusions(matrix, columns > 0 ? 0 : 10)) {
    fmt::print("{} taken for {}: {}\n", printable(names[entry.truth]),
               printable(names[entry.guess]), entry.images);
  }
}

void print_class_lines(const Matrix& matrix, const Names& names) {
  for (std::size_t label = 0; label < names.size(); ++label) {
    const ConfusionRow& row = matrix[label];
    std::vector<std::int64_t> counts(names.size());
    for (const auto& [guess, images] : row.guessed) counts[guess] = images;
    print_json({{"class", names[label]},
                {"images", row.images},
                {"accuracy", row.images > 0 ? io::Json(row.accuracy()) : io::Json()},
                {"confusion", counts}});
  }
}

}  // namespace

int eval(const EvalOptions& options, const CommonOptions& common) {
  const auto report = open_report(
      options.report, options.model,
      {options.data.path, options.data.test_path, options.onnx.class_list}, common.force);
  const auto classifier = open_classifier(options.model, options.onnx, common);
  const io::Model& model = classifier->model();
  const io::DataSet data = load_test_images(options.data, model);
  const std::int64_t images = data.test.count();
  classifier->plan(images);
  Scores scores;
  host::with_standby_threads([&] { scores = classifier->score(data.test, report != nullptr); });
  if (report) report->write(report_page({model, data, scores, classifier->timings(scores), false}));
  const Matrix matrix = confusion_matrix(scores, data.test, data.class_names.size());
  const double speed = static_cast<double>(images) / scores.seconds;
  if (common.json) {
    print_class_lines(matrix, data.class_names);
    print_json({{"test_accuracy", scores.accuracy()},
                {"test_loss", scores.loss},
                {"correct", scores.correct},
                {"images", images},
                {"images_per_second", speed}});
  } else {
    print_table(matrix, data.class_names);
    fmt::print("test accuracy {:.2f}% ({} of {}), loss {:.4f}, {:.0f} img/s\n",
               100 * scores.accuracy(), scores.correct, images, scores.loss, speed);
  }
  return 0;
}

}  // namespace specconv::cli
