#include "data.hpp"

#include <algorithm>

#include "console.hpp"
#include "io/datasets/data_formats.hpp"

namespace specconv::cli {
namespace {

std::string class_counts(const io::DataSet& data) {
  constexpr std::size_t kMostListed = 100;
  const std::size_t classes = data.class_names.size();
  const std::vector<std::int64_t> train = io::count_by_class(data.train, classes);
  const std::vector<std::int64_t> test = io::count_by_class(data.test, classes);
  std::string text;
  for (std::size_t i = 0; i < std::min(classes, kMostListed); ++i) {
    text += fmt::format("{}{} ({}+{})", i > 0 ? ", " : "", data.class_names[i], train[i], test[i]);
  }
  if (classes <= kMostListed) return text;
  const auto [least, most] = std::minmax_element(train.begin() + kMostListed, train.end());
  return fmt::format("{}, and {} more with {} to {} training images", text, classes - kMostListed,
                     *least, *most);
}

void note_untested_classes(const io::DataSet& data) {
  const std::vector<std::int64_t> counts = io::count_by_class(data.test, data.class_names.size());
  std::string names;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) names += (names.empty() ? "" : ", ") + data.class_names[i];
  }
  if (!names.empty()) note("  with no test image, and so no part in the scores: " + names);
}

std::string levels_text(const io::Levels& levels) {
  if (levels.kind == io::Levels::kEachImage) return "each is stretched to its own range";
  if (levels.kind != io::Levels::kWindow) return "their full range is kept";
  return fmt::format("{} is black and {} is white", levels.window.black, levels.window.white);
}

}  // namespace

io::DataRequest data_request(const DataOptions& options, const io::Model& model) {
  return {.path = options.path,
          .shape = model.description.input,
          .min_side = model.description.min_side,
          .choices = options.choices,
          .levels = model.description.levels.value_or(io::Levels()),
          .known_classes = model.class_names,
          .framing = options.framing};
}

// A path from the data to its test part survives a move of both, and names nobody's home folder.
io::DataChoices choices_to_keep(const DataOptions& options) {
  io::DataChoices kept = options.choices;
  if (!kept.test_path.empty())
    kept.test_path = std::filesystem::relative(kept.test_path, options.path);
  return kept;
}

DataOptions with_kept(DataOptions given, const io::DataChoices& kept) {
  io::DataChoices& choices = given.choices;
  if (choices.test_path.empty() && !kept.test_path.empty()) {
    choices.test_path =
        (std::filesystem::weakly_canonical(given.path) / kept.test_path).lexically_normal();
  }
  if (choices.label_column.empty()) choices.label_column = kept.label_column;
  choices.no_split = choices.no_split || kept.no_split;
  choices.skip_bad_images = choices.skip_bad_images || kept.skip_bad_images;
  return given;
}

void refuse_emnist_for_first_release(const std::string& file, const io::Model& model) {
  if (!io::is_emnist(file) || !model.run || model.run->data_rules != io::DataRules::kFirst) return;
  throw io::DataError(
      "{}: the release that trained this model read EMNIST sideways; train it again or, if it "
      "learnt from EMNIST, drop \"emnist\" from the files' names to have them read that way",
      file);
}

void note_remarks(const io::DataSet& data) {
  for (const std::string& remark : data.notes) note(remark);
  for (const std::string& warning : data.warnings) note("warning: " + warning);
}

void note_layout(const io::DataSet& data) {
  const io::ImageShape shape = data.shape();
  note(fmt::format("{}: {} training and {} test images, {}x{} {}, {} classes", data.format,
                   data.train.count(), data.test.count(), shape.width, shape.height,
                   shape.channels == 1 ? "grey" : "colour", data.class_names.size()));
  const auto origin = [](const io::Images& part) -> std::string {
    if (part.count() == 0) return "none";
    if (part.labelled_by.empty())
      return "about a fifth of the images, since the data has no test part";
    return fmt::format("{}, labelled by {}", part.source, part.labelled_by);
  };
  note("  training: " + origin(data.train));
  note("  test: " + origin(data.test));
  note("  classes (training+test): " + class_counts(data));
  if (data.is_divided()) note_untested_classes(data);
  if (data.levels) note("  images of more than 8 bits: " + levels_text(*data.levels));
}

}  // namespace specconv::cli
