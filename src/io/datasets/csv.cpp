// MNIST as CSV: each row is the pixels of a square grey image, and usually its label.
#include <cmath>
#include <map>

#include "io/datasets/data_formats.hpp"
#include "io/datasets/other_tasks.hpp"
#include "io/datasets/part_names.hpp"
#include "io/datasets/table.hpp"
#include "io/limits.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

// The column numbers that pandas writes, perhaps after the header of a label or of row numbers.
bool counts_up(const Cells& cells, std::size_t least) {
  if (cells.size() < least) return false;
  const std::optional<double> second = number_in(cells[1]);
  for (std::size_t i = 1; second && i + 1 < cells.size(); ++i) {
    if (number_in(cells[i]) != *second + static_cast<double>(i - 1)) return false;
  }
  return second.has_value();
}

// The side of a square image of so many pixels, or 0.
std::int64_t side_of(std::size_t pixels) {
  const std::int64_t side = std::llround(std::sqrt(pixels));
  return side > 1 && side * side == static_cast<std::int64_t>(pixels) ? side : 0;
}

// How unlike two columns are, from 0 to 1: the Kolmogorov-Smirnov distance.
template <class First, class Second>
double unlikeness(std::int64_t rows, const First& first, const Second& second) {
  std::vector<std::int64_t> surplus(kMaxClasses);
  for (std::int64_t row = 0; row < rows; ++row) {
    ++surplus[first(row)];
    --surplus[second(row)];
  }
  std::int64_t sum = 0;
  std::int64_t largest = 0;
  for (const std::int64_t count : surplus) largest = std::max(largest, std::abs(sum += count));
  return static_cast<double>(largest) / static_cast<double>(rows);
}

// A pixel is much like the one beside it, and a label is not.
void check_first_column_is_label(const Images& images) {
  const std::int64_t rows = images.count();
  const auto pixel = [&](std::int64_t index) {
    return [&images, index](std::int64_t row) { return images.image(row)[index]; };
  };
  const std::int64_t last = images.shape.bytes() - 1;
  const double at_start = unlikeness(
      rows, [&](std::int64_t row) { return images.labels[row]; }, pixel(0));
  const double at_end = unlikeness(rows, pixel(last), pixel(last - 1));
  const double chance = 1 / std::sqrt(rows);
  std::map<std::int32_t, std::int64_t> counts;
  for (const std::int32_t label : images.labels) ++counts[label];
  const char* doubt = nullptr;
  if (at_end > at_start + chance || (counts.size() == 1 && at_end > 2 * chance)) {
    doubt = "the last column looks more like labels than the first. Give --label-column last";
  } else if (counts.size() > 50 && at_start < 2 * chance && at_start < 0.2) {
    doubt = "the first column looks like pixels. Give --label-column the labels' number, from 1";
  }
  if (doubt != nullptr) {
    throw DataError("no header names the labels, and {}, or --label-column first if that is right",
                    doubt);
  }
}

class PixelTable {
 public:
  PixelTable(const DataRequest& request, Images& images)
      : choice_(request.rules == DataRules::kFirst ? "1" : request.choices.label_column),
        as_first_release_(request.rules == DataRules::kFirst),
        images_(images) {}

  void add_line(const Cells& cells) {
    if (columns_ == 0) {
      if (!is_data(cells)) {
        if (cells.size() >= header_.size()) header_.assign(cells.begin(), cells.end());
        return;
      }
      assign_columns(cells.size());
    }
    if (cells.size() != columns_) {
      throw DataError("it has {} columns but earlier rows have {}; correct or remove that row",
                      cells.size(), columns_);
    }
    check_data_size(images_.count() + 1, images_.shape);
    images_.labels.push_back(label_column_ ? read_label(cells) : 0);
    for (const std::size_t column : pixel_columns_) {
      images_.pixels.push_back(static_cast<std::uint8_t>(whole_number(cells, column, 255)));
    }
  }

  // Returns the classes' names, if the labels are words.
  std::vector<std::string> finish() {
    if (images_.count() == 0) {
      throw DataError(
          "it holds no rows of pixels. If it lists image files, each row needs a name and a label, "
          "and --data the folder that holds them");
    }
    if (is_guess_) check_first_column_is_label(images_);
    std::vector<std::string> names;
    std::vector<std::int32_t> sorted(numbers_.size());
    for (const auto& [name, number] : numbers_) {
      sorted[number] = static_cast<std::int32_t>(names.size());
      names.push_back(name);
    }
    for (std::int32_t& label : images_.labels) label = names.empty() ? label : sorted[label];
    return names;
  }

 private:
  // Titles and headers come first.
  bool is_data(const Cells& cells) const {
    const auto numbers = std::ranges::count_if(
        cells, [](std::string_view cell) { return number_in(cell).has_value(); });
    // A long row of 0, 1, 2 and so on is a header.
    return cells.size() >= 4 && 2 * numbers > std::ssize(cells) &&
           !counts_up(cells, as_first_release_ ? 257 : 64);
  }

  bool is_row_number(std::size_t column) const {
    if (as_first_release_ || column >= header_.size()) return false;
    const std::vector<std::string> words = words_of(header_[column]);
    return header_[column].empty() ||
           (!words.empty() && is_one_of(words.back(), {"id", "imageid", "index", "unnamed"}));
  }

  // In "pixel0,pixel1,...,kind", the header that is unlike the others is no pixel's.
  std::vector<std::size_t> odd_columns() const {
    if (header_.empty() || pixel_columns_.size() < 3) return {};
    const std::vector<std::string> usual =
        words_of(header_[pixel_columns_[pixel_columns_.size() / 2]]);
    std::vector<std::size_t> odd = pixel_columns_;
    std::erase_if(odd, [&](std::size_t column) { return words_of(header_[column]) == usual; });
    return odd;
  }

  // Sorting columns by name puts pixel10 before pixel2.
  void order_pixels_by_header() {
    std::map<double, std::size_t> by_number;
    for (const std::size_t column : pixel_columns_) {
      const std::string_view name = header_[column];
      const auto number =
          number_in(name.substr(std::min(name.find_first_of("0123456789"), name.size())));
      if (!number || *number != std::floor(*number) || !by_number.emplace(*number, column).second)
        return;
    }
    pixel_columns_.clear();
    for (const auto& [number, column] : by_number) pixel_columns_.push_back(column);
  }

  void assign_columns(std::size_t columns) {
    columns_ = columns;
    if (header_.size() != columns) header_.clear();
    for (std::size_t column = 0; column < columns; ++column) {
      if (!is_row_number(column)) pixel_columns_.push_back(column);
    }
    label_column_ = find_label_column(header_, columns, "");
    // --label-column may be meant for another table than this, the unlabelled one.
    const bool only_pixels = !label_column_ && side_of(pixel_columns_.size()) > 0;
    const bool names_row_number = std::ranges::count(header_, choice_) > 0 || choice_ == "first";
    if (!choice_.empty() &&
        (!only_pixels || (names_row_number && pixel_columns_.size() < columns))) {
      label_column_ = find_label_column(header_, columns, choice_);
    } else if (!label_column_ && !only_pixels && !pixel_columns_.empty()) {
      const std::vector<std::size_t> odd = odd_columns();
      is_guess_ = odd.size() != 1;
      label_column_ = is_guess_ ? pixel_columns_[0] : odd[0];
    }
    if (label_column_) std::erase(pixel_columns_, *label_column_);
    if (!is_guess_ && side_of(pixel_columns_.size()) == 0) {
      const std::vector<std::size_t> remarks = odd_columns();
      std::erase_if(pixel_columns_, [&](std::size_t column) {
        return std::ranges::binary_search(remarks, column);
      });
    }
    if (!header_.empty() && !as_first_release_) order_pixels_by_header();
    const std::int64_t side = side_of(pixel_columns_.size());
    if (side == 0) {
      throw DataError(
          "{} columns are not a label and a square image (785 for 28x28); remove any others",
          columns);
    }
    images_.shape = {1, side, side};
    if (label_column_) images_.labelled_by = fmt::format("column {}", *label_column_ + 1);
  }

  std::int32_t read_label(const Cells& cells) {
    const std::string_view cell = cells[*label_column_];
    const bool is_word = !cell.empty() && !number_in(cell) && !is_one_of(cell, {"#N/A", "NA"});
    if (numbers_.empty() && (is_guess_ || !is_word || images_.count() > 0)) {
      return whole_number(cells, *label_column_, kMaxClasses - 1);
    }
    if (!is_word)
      refuse(cells, *label_column_,
             fmt::format("an earlier label is the word \"{}\"", numbers_.begin()->first));
    const auto number = numbers_.try_emplace(text_of(cell), numbers_.size()).first->second;
    if (number == kMaxClasses) {
      throw DataError("its labels pass the limit of {} classes; check --label-column", kMaxClasses);
    }
    return number;
  }

  int whole_number(const Cells& cells, std::size_t column, std::int64_t most) const {
    const std::optional<double> number = number_in(cells[column]);
    if (!number || !(*number >= 0 && *number <= static_cast<double>(most)) ||
        *number != std::floor(*number)) {
      refuse(cells, column,
             fmt::format("a {} must be a whole number from 0 to {}",
                         column == label_column_ ? "label" : "pixel", most));
    }
    return static_cast<int>(*number);
  }

  [[noreturn]] void refuse(const Cells& cells, std::size_t column, std::string_view rule) const {
    throw DataError("column {} is \"{}\", but {}; correct the table{}", column + 1,
                    valid_utf8(std::string(cells[column].substr(0, 40))), rule,
                    is_guess_ ? ", or name the labels' column with --label-column" : "");
  }

  std::string choice_;
  bool as_first_release_;
  Images& images_;
  std::vector<std::string> header_;
  std::size_t columns_ = 0;
  std::vector<std::size_t> pixel_columns_;
  std::optional<std::size_t> label_column_;
  bool is_guess_ = false;
  std::map<std::string, std::int32_t> numbers_;  // of labels that are words, as they first came
};

struct Tables {
  Path train, test;
};

Tables choose_tables(const std::vector<Path>& files, const DataRequest& request) {
  if (files.size() == 1) return {files[0], {}};
  const auto named = [&](std::string_view part) {
    std::vector<Path> matches = files;
    std::erase_if(matches, [&](const Path& path) {
      const std::string name = lower_case(path.filename());
      return name.find(part) == std::string::npos || name.find("submission") != std::string::npos;
    });
    return matches;
  };
  const std::vector<Path> train = named("train");
  std::vector<Path> test = named("test").empty() ? named("val") : named("test");
  if (request.parts == Parts::kTrain) test.clear();
  if (train.size() == 1 && test.size() <= 1 && train != test) {
    return {train[0], test.empty() ? Path() : test[0]};
  }
  const Path& first = train.empty() ? files[0] : train[0];
  std::erase(test, first);
  throw DataError(
      "{}: the names of its {} CSV files do not tell the training part from the test part. Name "
      "them, as in --data {} --test-data {}",
      first.parent_path().string(), files.size(), shell_word(first),
      shell_word(test.empty() ? files[first == files[0] ? 1 : 0] : test[0]));
}

DataSet read_table(const Path& path, const DataRequest& request) {
  DataSet data;
  data.format = "CSV";
  data.train.source = path;
  read_stream(path, [&](Stream& file) { data.class_names = read_csv(file, request, data.train); });
  return data;
}

}  // namespace

bool is_csv(const Path& path) {
  std::string name = lower_case(path.filename());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return (name.ends_with(".csv") || name.ends_with(".tsv")) && !is_directory(path);
}

std::vector<std::string> read_csv(Stream& file, const DataRequest& request, Images& images) {
  PixelTable table(request, images);
  Cells cells;
  for (std::string line; file.read_line(line);) {
    // NumPy writes a header as a comment. "#N/A" is no comment, but a lost label.
    const bool is_comment = line.starts_with("# ");
    split_row(std::string_view(line).substr(is_comment ? 2 : 0), cells,
              request.rules == DataRules::kCurrent ? commonest_separator(line) : ';');
    if (cells.empty() || (is_comment && (images.count() > 0 || number_in(cells.back())))) continue;
    within(fmt::format("line {}", file.line_number()), [&] {
      // The rest of the row would be one cell, and before the first whole row pass for a title.
      if (request.rules == DataRules::kCurrent && std::ranges::count(line, '"') % 2 == 1 &&
          std::ranges::count(line, commonest_separator(line)) >= 4) {
        throw DataError("a quote is not closed; keep each row on one line");
      }
      table.add_line(cells);
    });
  }
  std::vector<std::string> names = table.finish();
  if (request.known_classes.empty()) refuse_labels_that_are_no_classes(names, images.count());
  return names;
}

std::optional<DataSet> find_csv(const Path& folder_or_file, const DataRequest& request) {
  std::vector<Path> files = {folder_or_file};
  if (is_directory(folder_or_file)) files = visible_entries(folder_or_file);
  std::erase_if(files, [](const Path& path) { return !is_csv(path); });
  if (files.empty()) return std::nullopt;
  const Tables tables = choose_tables(files, request);
  DataSet test = tables.test.empty() ? DataSet() : read_table(tables.test, request);
  const bool is_divided = !test.train.labelled_by.empty();
  DataSet data;
  data.format = "CSV";
  if (is_divided && request.parts == Parts::kTest) {
    data.class_names = test.class_names;
  } else {
    data = read_table(tables.train, request);
    if (data.train.labelled_by.empty()) {
      throw DataError(
          "{}: its rows are pixels without a label. Add a column of labels, or give it "
          "to `specconv predict`",
          data.train.source);
    }
  }
  if (is_divided && !test.class_names.empty() && test.class_names != data.class_names) {
    test.named = true;
    match_classes(test, data.class_names, "the training data");
  }
  if (is_divided) data.test = std::move(test.train);
  for (const Path& file : files) {
    if (file == tables.test && !is_divided) data.notes.push_back(unlabelled_note(file));
    if (file != tables.train && file != tables.test)
      data.notes.push_back("ignoring " + file.string());
  }
  adjust_for_emnist(tables.train, request, data);
  return data;
}

}  // namespace specconv::io
