// What a model remembers of its data, so that no image that it trained on is scored as a test.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

namespace specconv::io {

// A hash of an image's own pixels, before any resizing. Its name, label and format play no part.
using ImageId = std::uint64_t;

// The rules for reading data. A stored run must see its data as it did when it began, so each
// version has a number.
enum class DataRules : std::int64_t {
  // Only PNG and JPEG, parts only by a few names, a table's first column as its labels, and EMNIST
  // as it is stored. Otherwise like the next.
  kFirst = 1,
  // The seed chooses the test part, classes are not balanced, and a file gives its first page.
  kSecond,
  kCurrent
};

// The options that say how data is to be read.
struct DataChoices {
  std::string test_path, label_column;
  bool no_split = false;  // each folder is a class
  bool skip_bad_images = false;

  bool operator==(const DataChoices&) const = default;
};

struct TrainingRecord {
  std::vector<ImageId> images;  // sorted, with those of the models that it began from
  bool is_complete = false;     // or else it may have trained on any other image too
  DataChoices choices;          // its test_path is relative to the data

  bool has(ImageId image) const;
  void add(std::span<const ImageId> more);
  bool operator==(const TrainingRecord&) const = default;
};

// A checkpoint has the images in a tensor. Other files have them in the JSON, in hexadecimal.
nlohmann::json record_json(const TrainingRecord& record, bool with_images);
TrainingRecord read_record(const nlohmann::json& object);

}  // namespace specconv::io
