// Labelled images, from any of the layouts in docs/formats.md.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/datasets/pixels.hpp"
#include "io/images/image.hpp"
#include "io/training_record.hpp"

namespace specconv::io {

struct Images {
  std::string source;       // the file or folder, for messages
  std::string labelled_by;  // such as "column 1"; empty if there are no labels
  ImageShape shape;
  Pixels pixels;  // [image][channel][row][column]
  std::vector<std::int32_t> labels;
  std::vector<std::string> files;  // empty unless each image is a file
  std::vector<ImageId> ids = {};

  std::int64_t count() const { return static_cast<std::int64_t>(labels.size()); }
  const std::uint8_t* image(std::int64_t index) const { return &pixels[index * shape.bytes()]; }

  // Removes the images that are marked, and returns them.
  Images take(const std::vector<bool>& marks);
};

struct DataSet {
  std::string format;
  Images train;  // everything, if the data comes undivided
  Images test;
  std::vector<std::string> class_names;  // the labels' numbers, if the data has no names
  bool named = false;
  bool is_matched_in_order = false;     // to classes that have only numbers
  std::optional<Levels> levels;         // those used, if any image has more than 8 bits
  std::vector<std::string> notes;       // on how it was read
  std::vector<std::string> warnings;    // on what may be a loss
  std::vector<std::string> unreadable;  // a message for each image file that was left out

  bool is_divided() const { return test.count() > 0; }
  ImageShape shape() const { return is_divided() ? test.shape : train.shape; }
};

// Which parts of divided data to read. Undivided data is always read whole.
enum class Parts { kBoth, kTrain, kTest };

struct DataRequest {
  Path path;
  ImageShape shape;
  std::int64_t min_side = 0;  // of a size that follows the data
  Parts parts = Parts::kBoth;
  DataChoices choices = {};
  Levels levels = {};  // an empty window follows the training images
  // A trained model's classes. They tell class folders from parts, and turn off the checks of
  // labels.
  std::vector<std::string> known_classes = {};
  DataRules rules = DataRules::kCurrent;
  Framing framing = Framing::kWhole;
};

DataSet load_data_set(const DataRequest& request);

// The images of one CSV or IDX file, whether or not it has labels. Nothing, for any other file.
std::optional<Images> load_table_of_images(const DataRequest& request);

// Refuses labels that no network could be trained on.
void check_for_training(const DataSet& data);

// Renumbers the labels to a model's classes: by name where the data's names allow, else by number.
void match_classes(DataSet& data, const std::vector<std::string>& class_names,
                   std::string_view owner = "the model");

std::vector<std::int64_t> count_by_class(const Images& images, std::size_t classes);

// A checksum of pixels and labels.
std::uint32_t fingerprint(const DataSet& data);

}  // namespace specconv::io
