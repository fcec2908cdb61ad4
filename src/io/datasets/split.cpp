#include "io/datasets/split.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "base/random.hpp"

namespace specconv::io {
namespace {

constexpr ImageId kEndOfTestIds = UINT64_MAX / 5;

void move_to_test(DataSet& data, const std::vector<bool>& is_test) {
  data.test = data.train.take(is_test);
  data.test.labelled_by.clear();
}

}  // namespace

ImageId image_id(const ImageView& image) {
  const auto [channels, height, width] = image.shape;
  const std::int64_t green = 1 % channels, blue = 2 % channels;  // grey counts as all three
  ImageId id = width;
  for (std::int64_t y = 0; y < height; ++y) {
    std::uint64_t row = 0;
    for (std::int64_t x = 0; x < width; ++x) {
      const unsigned colour =
          image.at(0, y, x) << 16 | image.at(green, y, x) << 8 | image.at(blue, y, x);
      row = (std::rotl(row, 29) ^ colour) * 0x9E3779B97F4A7C15;
    }
    id = Random(row, Purpose::kSplit, id).next();
  }
  return id;
}

std::int64_t count_trained(const Images& images, const TrainingRecord& record) {
  return std::ranges::count_if(images.ids, [&](ImageId id) { return record.has(id); });
}

void remove_trained(Images& images, const TrainingRecord& record) {
  std::vector<bool> is_trained;
  is_trained.reserve(images.ids.size());
  for (const ImageId id : images.ids) is_trained.push_back(record.has(id));
  images.take(is_trained);
}

// This chooses among ids rather than positions, so that all copies of an image stay together.
void hold_out(DataSet& data, const TrainingRecord& record) {
  const Images& all = data.train;
  std::vector<std::vector<ImageId>> classes(data.class_names.size());
  for (std::int64_t i = 0; i < all.count(); ++i) classes[all.labels[i]].push_back(all.ids[i]);
  std::set<ImageId> chosen;
  for (std::vector<ImageId>& ids : classes) {
    std::ranges::sort(ids);
    bool has_one = false;
    for (const ImageId id : ids) {
      if (record.has(id) || (has_one && id >= kEndOfTestIds)) continue;
      chosen.insert(id);
      has_one = true;
    }
  }
  const auto is_chosen = [&](ImageId id) { return chosen.contains(id); };
  for (const std::vector<ImageId>& ids : classes) {
    if (!ids.empty() && std::ranges::all_of(ids, is_chosen)) chosen.erase(ids.back());
  }
  std::vector<bool> is_test(all.count());
  std::transform(all.ids.begin(), all.ids.end(), is_test.begin(), is_chosen);
  move_to_test(data, is_test);
}

void hold_out_by_seed(DataSet& data, std::uint64_t seed) {
  std::vector<std::int64_t> left = count_by_class(data.train, data.class_names.size());
  std::vector<std::int64_t> wanted = left;
  for (std::int64_t& count : wanted) count = (count + 3) / 5;
  Random random(seed, Purpose::kSplit, 0);
  std::vector<bool> is_test;
  for (const std::int32_t label : data.train.labels) {
    // Selection sampling: every subset of the wanted size is equally likely.
    is_test.push_back(random.below(static_cast<std::uint32_t>(left[label]--)) < wanted[label]);
    if (is_test.back()) --wanted[label];
  }
  move_to_test(data, is_test);
}

}  // namespace specconv::io
