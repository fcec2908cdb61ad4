// Classes: their names and their numbers.
#include <utf8proc.h>

#include <algorithm>
#include <map>

#include "io/datasets/data_formats.hpp"
#include "io/datasets/table.hpp"
#include "io/limits.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

std::string labels_file(const Images& images) {
  return std::filesystem::is_regular_file(images.labelled_by) ? images.labelled_by : images.source;
}

void check_labels_below(const Images& images, std::size_t classes, std::string_view whose,
                        std::string_view advice) {
  for (std::int64_t i = 0; i < images.count(); ++i) {
    if (static_cast<std::size_t>(images.labels[i]) >= classes) {
      throw DataError("{}: image {} has label {}, out of range for {} 0 to {}. {}",
                      labels_file(images), i + 1, images.labels[i], whose, classes - 1, advice);
    }
  }
}

// Where a table's labels are not what they should be, they may come from the wrong column.
std::string_view column_advice(const DataSet& data) {
  return data.format == "CSV" ? ". If another column has the labels, name it with --label-column"
                              : "";
}

// A title or a header would shift every name by one, and nothing else would show it.
void check_for_title(const std::vector<std::string>& names, std::size_t used, const Path& list) {
  if (names.size() <= used) return;
  throw DataError(
      "{} has {} names but the labels run from 0 to {}; remove \"{}\" if it is a title, or else "
      "the names that no image has",
      list.string(), names.size(), used - 1, names[0]);
}

// One spelling for all cases of a name, and all of Unicode's ways to write it.
std::string folded(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> text(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  if (!text) throw std::bad_alloc();
  return reinterpret_cast<const char*>(text.get());
}

// "Cat" beside "cat." is likely a slip. But "A" and "a" are two letters, and "1.5" is not "15".
std::string plainest_spelling(const std::string& name) {
  std::string letters = folded(name);
  if (const std::optional<double> number = number_in(letters)) return fmt::format("{}", *number);
  if (name.find_first_of("0123456789") == std::string::npos) {
    std::erase_if(letters, [](char c) { return c == ' ' || c == '_' || c == '.'; });
  }
  const auto starts_a_letter = [](unsigned char byte) { return byte >> 6 != 2; };
  return std::ranges::count_if(letters, starts_a_letter) < 2 ? name : letters;
}

void check_for_lookalikes(const DataSet& data) {
  std::map<std::string, std::string_view> by_spelling;
  for (const std::string& name : data.class_names) {
    const auto [first, is_new] = by_spelling.emplace(plainest_spelling(name), name);
    if (is_new) continue;
    throw DataError(
        "{}: \"{}\" and \"{}\" would be two classes, but differ at most in case, spacing or "
        "Unicode "
        "form; spell them alike, or make them differ more",
        labels_file(data.train), first->second, name);
  }
}

// Warns of a class with one image, which a mistyped label makes.
void check_for_lone_images(DataSet& data) {
  const std::vector<std::int64_t> counts = count_by_class(data.train, data.class_names.size());
  const auto lone = std::ranges::find(counts, 1);
  if (lone == counts.end() || data.train.count() < 3 * std::ssize(counts)) return;
  data.warnings.push_back(
      fmt::format(R"({}: the class "{}" has only one image; check its spelling, or add more)",
                  labels_file(data.train), data.class_names[lone - counts.begin()]));
}

}  // namespace

std::vector<std::int64_t> count_by_class(const Images& images, std::size_t classes) {
  std::vector<std::int64_t> counts(classes);
  for (const std::int32_t label : images.labels) ++counts[label];
  return counts;
}

std::vector<std::string> read_class_names(const Path& path) {
  std::vector<std::string> names;
  read_stream(path, [&](Stream& file) {
    for (std::string line; file.read_line(line);) {
      if (!trimmed(line).empty()) names.push_back(valid_utf8(std::string(trimmed(line))));
      if (std::ssize(names) > kMaxClasses) {
        throw DataError("its names pass the limit of {} classes; list each class once",
                        kMaxClasses);
      }
    }
  });
  return names;
}

void name_classes(DataSet& data, const Path& folder, const DataRequest& request) {
  const auto& labels = data.train.count() > 0 ? data.train.labels : data.test.labels;
  const std::size_t used = *std::max_element(labels.begin(), labels.end()) + 1;
  if (const Path list = folder / "classes.txt"; data.class_names.empty() && exists(list)) {
    data.class_names = read_class_names(list);
    if (data.class_names.empty()) {
      data.warnings.push_back(list.string() + " is empty; write one class's name on each line");
    } else {
      data.notes.push_back("the classes' names are from " + list.string());
    }
    if (request.known_classes.empty()) check_for_title(data.class_names, used, list);
  }
  data.named = !data.class_names.empty();
  for (std::size_t i = 0; !data.named && i < used; ++i) {
    data.class_names.push_back(std::to_string(i));
  }
  for (std::string& name : data.class_names) name = valid_utf8(name);
  const std::string advice = fmt::format(
      "Correct it, or name every class in classes.txt beside the data{}", column_advice(data));
  check_labels_below(data.train, data.class_names.size(), "the classes", advice);
  check_labels_below(data.test, data.class_names.size(), "the training data's classes", advice);
  if (!data.named || !request.known_classes.empty()) return;
  check_for_lookalikes(data);
  check_for_lone_images(data);
}

void check_for_training(const DataSet& data) {
  const std::size_t classes = data.class_names.size();
  const std::vector<std::int64_t> counts = count_by_class(data.train, classes);
  const auto empty = static_cast<std::size_t>(std::count(counts.begin(), counts.end(), 0));
  if (classes - empty < 2) {
    throw DataError("{}: training needs images of at least two classes; add another{}",
                    data.train.source, column_advice(data));
  }
  if (data.named) return;
  // Without names, only the labels say how many classes there are. A stray one adds classes that
  // are all but empty.
  std::size_t usual = classes;
  const auto is_stray = [&](std::int64_t count) {
    return count * 100 * static_cast<std::int64_t>(classes - empty) < data.train.count();
  };
  while (is_stray(counts[usual - 1])) --usual;
  if (usual == classes && 2 * empty > classes) {
    usual = std::find(counts.begin() + 1, counts.end(), 0) - counts.begin();
  }
  check_labels_below(
      data.train, usual, "the other images' classes",
      fmt::format("If it is meant, name every class in classes.txt beside the data{}",
                  column_advice(data)));
}

void match_classes(DataSet& data, const std::vector<std::string>& class_names,
                   std::string_view owner) {
  if (data.class_names == class_names) return;
  std::map<std::string_view, std::int32_t> numbers;
  for (const std::string& name : class_names) {
    numbers.emplace(name, static_cast<std::int32_t>(&name - class_names.data()));
  }
  // A spreadsheet may write the class 7 as 7.0.
  for (std::string& name : data.class_names) {
    if (!numbers.contains(name) && number_in(name) && numbers.contains(plainest_spelling(name))) {
      name = plainest_spelling(name);
    }
  }
  const auto unknown = std::find_if(data.class_names.begin(), data.class_names.end(),
                                    [&](const auto& name) { return !numbers.contains(name); });
  // A model converted from bare weights knows its classes only by number.
  const bool by_number = !data.named || (!class_names.empty() &&
                                         class_names.back() == std::to_string(numbers.size() - 1) &&
                                         data.class_names.size() == class_names.size());
  for (Images* images : {&data.train, &data.test}) {
    if (unknown == data.class_names.end()) {
      for (std::int32_t& label : images->labels) label = numbers.at(data.class_names[label]);
    } else if (by_number) {
      check_labels_below(*images, class_names.size(), fmt::format("{}'s classes", owner),
                         "Correct it, or remove that image");
    } else {
      throw DataError("{}: it has a class \"{}\" that {} does not know; rename or remove it",
                      (data.is_divided() ? data.test : data.train).source, *unknown, owner);
    }
  }
  if (unknown != data.class_names.end() && data.named) {
    data.notes.push_back(fmt::format("{}'s classes have no names; matching them in order", owner));
    data.is_matched_in_order = true;
  } else {
    data.class_names = class_names;
  }
}

}  // namespace specconv::io
