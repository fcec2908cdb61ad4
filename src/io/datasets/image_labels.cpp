#include "io/datasets/image_labels.hpp"

#include <set>

#include "io/datasets/part_names.hpp"
#include "io/datasets/table.hpp"
#include "io/error.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

class ListReader {
 public:
  ListReader(const std::vector<Path>& images, const std::string& label_column,
             bool label_follows_name)
      : images_(images),
        choice_(label_column),
        label_follows_name_(label_follows_name),
        labels_(images.size()) {
    for (std::size_t i = 0; i < images.size(); ++i) {
      by_name_.emplace(images[i].parent_path().filename() / images[i].filename(), i);
      by_name_.emplace(images[i].filename(), i);
      by_stem_.emplace(images[i].stem(), i);
    }
  }

  void add_row(const Cells& cells) {
    const auto [name_column, image] = find_image(cells);
    if (name_column == cells.size()) {
      // A title may come before the header, and rows for absent images after it.
      if (columns_ == 0 && !has_header()) header_.assign(cells.begin(), cells.end());
      return;
    }
    if (columns_ == 0) choose_column(cells.size(), name_column);
    ++rows_;
    if (label_column_ == columns_ - 1 && cells.size() > columns_ && overfull_.empty()) {
      overfull_ = images_[image].filename();
    }
    if (!label_column_ || *label_column_ >= cells.size()) return;
    if (cells[*label_column_].starts_with('"') &&
        std::ranges::count(cells[*label_column_], '"') % 2 == 1) {
      throw DataError("the label of {} has no closing quote; keep each row on one line",
                      images_[image].filename().string());
    }
    const std::string label = text_of(cells[*label_column_]);
    if (!labels_[image].empty() && labels_[image] != label && conflict_.empty()) {
      conflict_ = images_[image].filename();
    }
    labels_[image] = label;
  }

  bool names_an_image(const Cells& cells) const { return find_image(cells).first < cells.size(); }

  ImagesByClass finish(DataRules rules) const {
    if (2 * rows_ <= images_.size() || columns_ < 2) return {};
    if (!label_column_) {
      throw DataError("it lists the images in {} columns; name the labels' with --label-column",
                      columns_);
    }
    if (!overfull_.empty() && rules == DataRules::kCurrent) {
      throw DataError(
          "the row of {} has several tags, or a label that needs quotes; give each image one label",
          overfull_);
    }
    if (!conflict_.empty()) {
      throw DataError("it gives {} two labels; leave one row for each image", conflict_);
    }
    ImagesByClass classes;
    for (std::size_t i = 0; i < images_.size(); ++i) {
      if (!labels_[i].empty()) classes[labels_[i]].push_back(images_[i]);
    }
    return classes;
  }

 private:
  using Index = std::multimap<std::string, std::size_t>;

  bool has_header() const {
    const auto is_chosen = [&](const std::string& name) {
      return !choice_.empty() && lower_case(name) == lower_case(choice_);
    };
    return header_.size() > 1 && (find_label_column(header_, header_.size(), "") ||
                                  std::ranges::any_of(header_, is_chosen));
  }

  // The column that names an image, or else the row's length, and that image.
  std::pair<std::size_t, std::size_t> find_image(const Cells& cells) const {
    for (std::size_t column = 0; column < cells.size(); ++column) {
      std::string text = text_of(cells[column]);
      std::ranges::replace(text, '\\', '/');
      const Path path = text;
      for (const Path& name : {path.parent_path().filename() / path.filename(), path.filename()}) {
        if (const auto image = look_up(by_name_, name)) return {column, *image};
      }
    }
    // After an empty header come row numbers, which are no names.
    const std::size_t first = cells.size() > 2 && !header_.empty() && header_[0].empty() ? 1 : 0;
    for (std::size_t column = first; column < cells.size(); ++column) {
      if (column > first && number_in(cells[column])) continue;  // more likely a label or an age
      if (const auto image = look_up(by_stem_, text_of(cells[column]))) return {column, *image};
    }
    return {cells.size(), 0};
  }

  std::optional<std::size_t> look_up(const Index& index, const std::string& name) const {
    const auto [first, end] = index.equal_range(name);
    if (first == end) return std::nullopt;
    if (const auto second = std::next(first); second != end) {
      throw DataError("\"{}\" may be {} or {}; list each image with its folder and suffix", name,
                      images_[first->second].string(), images_[second->second].string());
    }
    return first->second;
  }

  void choose_column(std::size_t columns, std::size_t name_column) {
    columns_ = has_header() ? header_.size() : columns;
    if (columns_ < 2) return;
    label_column_ = find_label_column(header_, columns_, choice_);
    if (!label_column_ && columns_ == 2) label_column_ = 1 - name_column;
    if (!label_column_ && label_follows_name_) label_column_ = name_column + 1;
  }

  const std::vector<Path>& images_;
  const std::string& choice_;
  bool label_follows_name_;
  Index by_name_, by_stem_;
  std::vector<std::string> header_, labels_;
  std::optional<std::size_t> label_column_;
  std::size_t columns_ = 0, rows_ = 0;
  std::string conflict_, overfull_;
};

// A table of pixels must not be read as a list of labels, though its label 7 would match 7.png.
bool is_row_of_pixels(const Cells& cells) {
  return cells.size() >= 64 &&
         std::ranges::all_of(cells, [](auto cell) { return number_in(cell).has_value(); });
}

// Whether this is a prefix that cameras and scripts give to any picture, and so no class.
bool is_generic(const std::string& prefix) {
  const std::vector<std::string> words = words_of(prefix);
  return words.empty() || is_one_of(words[0], {"dsc", "dscf", "dscn", "frame", "image", "img",
                                               "photo", "pic", "pxl", "scan", "screenshot"});
}

}  // namespace

ImagesByClass labels_from_list(Stream& file, const std::vector<Path>& images,
                               const std::string& label_column, bool label_follows_name,
                               DataRules rules) {
  ListReader reader(images, label_column, label_follows_name);
  Cells cells;
  char separator = ';';
  for (std::string line; file.read_line(line);) {
    // A label may hold one of the other separators. The right one sets an image's name apart.
    for (const char likeliest : {separator, ',', '\t', '|', separator}) {
      const char found = split_row(line, cells, likeliest);
      if (rules == DataRules::kCurrent && !reader.names_an_image(cells)) continue;
      if (found != ' ') separator = found;
      break;
    }
    if (is_row_of_pixels(cells)) return {};
    if (!cells.empty()) reader.add_row(cells);
  }
  return reader.finish(rules);
}

ImagesByClass labels_from_names(const std::vector<Path>& images) {
  ImagesByClass classes;
  for (const Path& image : images) {
    const std::string stem = image.stem();
    const std::size_t mark = stem.find_last_not_of("0123456789");
    if (mark == std::string::npos || mark + 1 == stem.size() ||
        std::string_view("._-").find(stem[mark]) == std::string_view::npos) {
      return {};
    }
    classes[stem.substr(0, mark)].push_back(image);
  }
  std::set<Role> roles;
  for (const auto& [name, members] : classes) {
    roles.insert(part_name(name).role);
    // With a digit, it is more likely a patient's or a day's number.
    if (is_generic(name) || name.find_first_of("0123456789") != std::string::npos) return {};
  }
  // A train may be a class, but train_1.png beside test_1.png tells only the part.
  roles.erase(Role::kNone);
  return roles.size() > 1 ? ImagesByClass() : classes;
}

}  // namespace specconv::io
