#include "io/datasets/other_tasks.hpp"

#include <cmath>
#include <map>
#include <set>

#include "io/datasets/part_names.hpp"
#include "io/datasets/table.hpp"
#include "io/error.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

using Tags = std::set<std::string>;

// What spreadsheets and pandas write where a value is missing.
void refuse_missing_values(const std::vector<std::string>& labels) {
  for (const std::string& label : labels) {
    if (is_one_of(lower_case(label), {"#n/a", "<na>", "n/a", "null"}) ||
        is_one_of(label, {"NaN", "inf", "nan"}) ||
        (label.starts_with('#') && (label.ends_with('!') || label.ends_with('?')))) {
      throw DataError("\"{}\" stands for a missing label; fill it in, or remove its row",
                      valid_utf8(label));
    }
  }
}

void refuse_measurements(const std::vector<std::string>& labels, std::size_t images) {
  std::vector<std::string> numbers = labels;
  std::erase_if(numbers, [](const std::string& label) { return !number_in(label); });
  if (2 * numbers.size() <= labels.size()) return;
  const auto fraction = std::ranges::find_if(numbers, [](const std::string& label) {
    const double number = number_in(label).value_or(0);
    return std::isfinite(number) && number != std::floor(number);
  });
  // Whole numbers that seldom repeat are ages, counts or ids.
  const bool seldom_repeat = numbers.size() > 10 && 2 * numbers.size() > images;
  if (fraction == numbers.end() && !seldom_repeat) return;
  throw DataError(
      "its labels are real-valued measurements, such as {}, and the command does no regression; "
      "group them into classes with names, or give another --label-column",
      fraction != numbers.end() ? *fraction : numbers[0]);
}

Tags tags_in(const std::string& label) {
  constexpr std::size_t kMostTags = 32;
  constexpr const char* kBetweenTags = " ,;|/+&[]'\"";
  Tags tags;
  for (std::size_t start = label.find_first_not_of(kBetweenTags);
       start != std::string::npos && tags.size() < kMostTags;) {
    const std::size_t end = label.find_first_of(kBetweenTags, start);
    tags.insert(label.substr(start, end - start));
    start = label.find_first_not_of(kBetweenTags, end);
  }
  return tags;
}

// A name may have several words too, as "red fox" does. Tags differ in that each of them turns up
// in other labels and, where only spaces part them, one label is another with a tag added.
void refuse_tags(const std::vector<std::string>& labels) {
  std::set<Tags> all;
  for (const std::string& label : labels) all.insert(tags_in(label));
  std::map<std::string, int> uses;
  for (const Tags& tags : all) {
    for (const std::string& tag : tags) ++uses[tag];
  }
  std::vector<std::string> tagged = labels;
  std::erase_if(tagged, [&](const std::string& label) {
    const Tags tags = tags_in(label);
    const auto is_shared = [&](const std::string& tag) { return uses[tag] > 1; };
    const auto is_added = [&](const std::string& tag) {
      Tags rest = tags;
      rest.erase(tag);
      return all.contains(rest);
    };
    const bool is_a_list = label.find_first_of(",;|") != std::string::npos;
    return tags.size() < 2 || !std::ranges::all_of(tags, is_shared) ||
           !(is_a_list || std::ranges::any_of(tags, is_added));
  });
  // Among many names, a few "sea lion"s are to be expected.
  if (tagged.empty() || 10 * tagged.size() < labels.size()) return;
  throw DataError(
      "its labels hold several tags, as in \"{}\", and the command gives an image one class; keep "
      "one tag each or, if that is one name, join its words with _",
      valid_utf8(tagged[0]));
}

bool names_masks(const std::string& word) {
  return word.find("mask") != std::string::npos ||
         is_one_of(word, {"annotation", "annotations", "groundtruth", "gt", "label", "labels",
                          "seg", "segmentation", "segmentations", "trimap", "trimaps", "truth"});
}

}  // namespace

void refuse_labels_that_are_no_classes(const std::vector<std::string>& labels, std::size_t images) {
  refuse_missing_values(labels);
  refuse_measurements(labels, images);
  refuse_tags(labels);
}

// A mask has such a word in its path, and its picture's name: masks/7.png, or 7_mask.png.
void refuse_masks(const std::vector<Path>& images, const Path& folder) {
  std::vector<const Path*> masks;
  std::map<std::string, const Path*> pictures;
  for (const Path& image : images) {
    if (std::ranges::any_of(words_of(image.native().substr(folder.native().size())), names_masks)) {
      masks.push_back(&image);
    } else {
      pictures.emplace(image.stem(), &image);
    }
  }
  std::vector<std::pair<const Path*, const Path*>> pairs;
  for (const Path* mask : masks) {
    const std::string stem = mask->stem();
    for (const std::string& name : {stem, stem.substr(0, stem.find_last_of("_-. ")),
                                    stem.substr(stem.find_first_of("_-. ") + 1)}) {
      if (!pictures.contains(name)) continue;
      pairs.emplace_back(mask, pictures[name]);
      break;
    }
  }
  if (2 * pairs.size() <= masks.size()) return;
  throw DataError(
      "{} looks like a mask for {}, and the command does no segmentation; move the masks away. If "
      "each folder is a class, give --no-split",
      pairs[0].first->string(), pairs[0].second->string());
}

}  // namespace specconv::io
