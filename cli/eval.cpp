// `specconv eval`: accuracy, by class too, and the confusion matrix.
#include <algorithm>
#include <set>

#include "classifier.hpp"
#include "console.hpp"
#include "host/threads.hpp"
#include "io/json.hpp"
#include "report.hpp"
#include "test_images.hpp"

namespace specconv::cli {
namespace {

using Names = std::vector<std::string>;
using Matrix = std::vector<ConfusionRow>;

// Training programs number classes in the order of their names, but nothing in a file says so. If
// this one did not, pairing each class with a guess of its own scores far better than the order.
void check_order_of_classes(const Matrix& matrix, const Names& names) {
  std::vector<Confusion> pairs;
  std::int64_t all = 0;
  for (std::int32_t label = 0; label < std::ssize(matrix); ++label) {
    all += matrix[label].images;
    for (const auto& [guess, images] : matrix[label].guessed)
      pairs.push_back({label, guess, images});
  }
  std::ranges::stable_sort(pairs, std::greater(), [](const Confusion& pair) {
    return std::pair(pair.images, pair.truth == pair.guess);
  });
  std::set<std::int32_t> truths, guesses;
  std::int64_t won = 0, lost = 0;
  std::optional<Confusion> example;
  for (const Confusion& pair : pairs) {
    const bool is_paired = !truths.contains(pair.truth) && !guesses.contains(pair.guess);
    if (is_paired) truths.insert(pair.truth), guesses.insert(pair.guess);
    if (!is_paired && pair.truth == pair.guess) lost += pair.images;
    if (!is_paired || pair.truth == pair.guess) continue;
    won += pair.images;
    example = example.value_or(pair);
  }
  // By chance alone, the gain would be about the square root of won + lost.
  const std::int64_t gain = won - lost;
  if (!example || won <= 2 * lost || gain * gain < 4 * (won + lost) || 50 * gain < all) return;
  throw io::DataError(
      "the model's classes have no names, and are not in the data's order: \"{}\" seems to be its "
      "class {}; list them in order for --classes, which `convert` takes too",
      names[example->truth], example->guess);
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
      {options.data.path, options.data.choices.test_path, options.onnx.class_list}, common.force);
  const auto classifier = open_classifier(options.model, options.onnx, common);
  const io::Model& model = classifier->model();
  const TestImages test =
      load_test_images({options.data.path, options.data.choices, options.onnx.framing()}, model);
  const io::DataSet& data = test.data;
  const std::int64_t images = data.test.count();
  classifier->plan(images);
  Scores scores;
  host::with_standby_threads([&] { scores = classifier->score(data.test, report != nullptr); });
  const Matrix matrix = confusion_matrix(scores, data.test, data.class_names.size());
  // Other programs sort the folders 1, 2 and 10 as text, so a number may be no better than a name.
  const bool is_foreign =
      !model.run && model.record.images.empty() && options.onnx.class_list.empty();
  const bool has_numbers = model.class_names == io::numbered_classes(std::ssize(model.class_names));
  if (data.is_matched_in_order || (is_foreign && has_numbers && data.named))
    check_order_of_classes(matrix, data.class_names);
  if (report)
    report->write(
        report_page({model, data, scores, classifier->timings(scores), false, test.are_unseen}));
  const double speed = static_cast<double>(images) / scores.seconds;
  if (common.json) {
    print_class_lines(matrix, data.class_names);
    io::Json line = {{"accuracy", scores.accuracy()},
                     {"balanced_accuracy", balanced_accuracy(matrix)},
                     {"loss", scores.loss},
                     {"correct", scores.correct},
                     {"images", images},
                     {"images_per_second", speed}};
    if (test.are_unseen)
      line.update({{"test_accuracy", scores.accuracy()}, {"test_loss", scores.loss}});
    print_json(line);
  } else {
    print_table(matrix, data.class_names);
    const auto tested =
        std::ranges::count_if(matrix, [](const auto& row) { return row.images > 0; });
    const std::string scope = tested < std::ssize(matrix)
                                  ? fmt::format(" over {} of {} classes", tested, matrix.size())
                                  : "";
    fmt::print("{}accuracy {:.2f}% ({} of {}), balanced {:.2f}%{}, loss {:.4f}, {:.0f} img/s\n",
               test.are_unseen ? "test " : "", 100 * scores.accuracy(), scores.correct, images,
               100 * balanced_accuracy(matrix), scope, scores.loss, speed);
  }
  return 0;
}

}  // namespace specconv::cli
