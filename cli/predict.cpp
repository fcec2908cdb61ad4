// `specconv predict`: the likeliest classes of image files, and of the images in folders and
// tables.
#include "classifier.hpp"
#include "console.hpp"
#include "data.hpp"
#include "host/threads.hpp"
#include "io/datasets/data_formats.hpp"
#include "io/datasets/folder_parts.hpp"
#include "io/datasets/table.hpp"
#include "io/json.hpp"

namespace specconv::cli {
namespace {

// A file, or one of the images in a table, from 1.
struct Source {
  std::string file;
  std::int64_t image = 0;

  std::string text() const { return image > 0 ? fmt::format("{}:{}", file, image) : file; }
};

void print_guesses(const Source& source, const std::vector<Guess>& guesses,
                   const std::vector<std::string>& names, bool json) {
  if (!json) {
    std::string line = source.text() + ":";
    for (const Guess& guess : guesses) {
      line += fmt::format("{} {} ({:.1f}%)", &guess == guesses.data() ? "" : ",",
                          names[guess.label], 100 * guess.probability);
    }
    return fmt::print("{}\n", printable(line));
  }
  io::Json top = io::Json::array();
  for (const Guess& guess : guesses) {
    top.push_back({{"label", names[guess.label]}, {"probability", guess.probability}});
  }
  io::Json line = top[0];
  line["file"] = source.file;
  if (source.image > 0) line["image"] = source.image;
  line["index"] = guesses[0].label;
  if (guesses.size() > 1) line["top"] = top;
  print_json(line);
}

class Predictor {
 public:
  Predictor(const PredictOptions& options, const CommonOptions& common)
      : options_(options),
        json_(common.json),
        classifier_(open_classifier(options.model, options.onnx, common)),
        model_(classifier_->model()),
        pixels_(model_.description.input.bytes()) {
    classifier_->plan(1);
  }

  int status() const { return status_; }

  // One bad file does not cost the others their answers.
  void answer(const std::string& path) {
    try {
      if (std::error_code absent; std::filesystem::is_directory(path, absent)) {
        answer_folder(path);
      } else if (!answer_table(path)) {
        answer_file(path);
      }
    } catch (const io::DataError& error) {
      note(fmt::format("specconv: {}", error.what()));
      status_ = 1;
    }
  }

 private:
  void answer_folder(const std::string& folder) {
    const io::Listing files = io::FolderTree().gather(folder);
    if (files.images.empty() && files.foreign_pictures.empty()) {
      throw io::DataError("{}: it holds no {} images; name a CSV or IDX file itself", folder,
                          io::kImageFormats);
    }
    for (const io::Path& image : files.images) answer(image);
    for (const io::Path& picture : files.foreign_pictures) answer(picture);  // to report its format
  }

  // If a table's label column is unclear, the one that the model trained with is tried.
  std::optional<io::Images> load_table(const std::string& file) const {
    const auto load = [&](const std::string& column) {
      return io::load_table_of_images({.path = file, .shape = {}, .choices = {"", column}});
    };
    try {
      return load(options_.label_column);
    } catch (const io::DataError&) {
      if (!options_.label_column.empty() || model_.record.choices.label_column.empty()) throw;
      return load(model_.record.choices.label_column);
    }
  }

  bool answer_table(const std::string& file) {
    const std::optional<io::Images> images = load_table(file);
    if (images) refuse_emnist_for_first_release(file, model_);
    for (std::int64_t i = 0; images && i < images->count(); ++i) {
      classify({file, i + 1}, io::ImageView::planar(images->image(i), images->shape));
    }
    return images.has_value();
  }

  void answer_file(const std::string& file) {
    const io::Picture picture = io::advising("replace it, or leave it out", [&] {
      return io::read_picture(file, model_.description.levels.value_or(io::Levels()));
    });
    if (!picture.range_fault.empty()) throw io::DataError("{}: {}", file, picture.range_fault);
    classify({file}, picture.upright());
  }

  void classify(const Source& source, const io::ImageView& image) {
    io::fit_image(image, model_.description.input, pixels_.data(), options_.onnx.framing());
    for (std::uint8_t& pixel : pixels_) pixel = options_.invert ? 255 - pixel : pixel;
    const io::Values logits = classifier_->logits(pixels_.data());
    if (!logits.is_finite()) {
      throw io::DataError("{}: the network's outputs are not finite; use another model",
                          source.text());
    }
    print_guesses(source,
                  rank_classes(logits, 0, logits.count(), options_.top, classifier_->odds()),
                  model_.class_names, json_);
  }

  const PredictOptions& options_;
  bool json_;
  std::unique_ptr<Classifier> classifier_;
  const io::Model& model_;
  std::vector<std::uint8_t> pixels_;
  int status_ = 0;
};

}  // namespace

int predict(const PredictOptions& options, const CommonOptions& common) {
  for (const std::string& path : options.images) {
    if (!io::number_in(path) || std::filesystem::exists(path)) continue;
    throw UsageError(
        fmt::format("{} is no file; join the numbers of --mean and --deviation with commas", path));
  }
  Predictor predictor(options, common);
  host::with_standby_threads([&] {
    for (const std::string& path : options.images) predictor.answer(path);
  });
  return predictor.status();
}

}  // namespace specconv::cli
