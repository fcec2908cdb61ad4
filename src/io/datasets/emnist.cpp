// EMNIST has MNIST's formats, but stores each image column by column.
#include <algorithm>
#include <map>

#include "io/datasets/data_formats.hpp"
#include "io/datasets/table.hpp"

namespace specconv::io {
namespace {

// Each row is a label and the character code that it stands for, or two codes for both cases.
std::map<std::int32_t, std::string> read_mapping(const Path& path) {
  std::map<std::int32_t, std::string> names;
  read_stream(path, [&](Stream& file) {
    Cells cells;
    for (std::string line; file.read_line(line);) {
      split_row(line, cells);
      if (cells.empty()) continue;
      const double label = number_in(cells[0]).value_or(-1);
      const double code = cells.size() > 1 ? number_in(cells[1]).value_or(0) : 0;
      if (!(label >= 0 && label <= 255 && code > ' ' && code <= '~')) {
        throw DataError("line {} is not a label and a character's code; correct or remove the file",
                        file.line_number());
      }
      names[static_cast<std::int32_t>(label)] = std::string(1, static_cast<char>(code));
    }
  });
  return names;
}

// The letters' labels start at 1, so the classes are numbered afresh.
void name_by_mapping(const Path& path, DataSet& data) {
  std::map<std::int32_t, std::int32_t> numbers;
  for (const auto& [label, name] : read_mapping(path)) {
    numbers[label] = static_cast<std::int32_t>(data.class_names.size());
    data.class_names.push_back(name);
  }
  for (Images* images : {&data.train, &data.test}) {
    for (std::int32_t& label : images->labels) {
      if (!numbers.contains(label)) {
        throw DataError("{}: it lacks label {}, which {} has; correct or remove it", path.string(),
                        label, images->source);
      }
      label = numbers[label];
    }
  }
  data.notes.push_back("the classes' names are from " + path.string());
}

}  // namespace

bool is_emnist(const Path& file) { return lower_case(file.filename()).starts_with("emnist"); }

void transpose(Images& images) {
  const ImageShape stored = images.shape;
  std::vector<std::uint8_t> image(stored.bytes());
  for (std::int64_t i = 0; i < images.count(); ++i) {
    std::copy_n(images.image(i), image.size(), image.begin());
    std::uint8_t* out = &images.pixels[i * stored.bytes()];
    for (std::int64_t x = 0; x < stored.width; ++x) {
      for (std::int64_t y = 0; y < stored.height; ++y) *out++ = image[y * stored.width + x];
    }
  }
  images.shape = {1, stored.width, stored.height};
}

void adjust_for_emnist(const Path& file, const DataRequest& request, DataSet& data) {
  if (!is_emnist(file) || request.rules == DataRules::kFirst) return;
  transpose(data.train);
  transpose(data.test);
  data.notes.emplace_back("EMNIST is stored transposed, so its images are turned upright");
  const std::string name = file.filename();
  const std::size_t end_of_set = name.find('-', name.find('-') + 1);  // as in emnist-letters-train
  const Path mapping = file.parent_path() / (name.substr(0, end_of_set) + "-mapping.txt");
  if (data.class_names.empty() && exists(mapping) && !exists(file.parent_path() / "classes.txt")) {
    name_by_mapping(mapping, data);
  }
}

}  // namespace specconv::io
