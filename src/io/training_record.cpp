#include "io/training_record.hpp"

#include <algorithm>
#include <charconv>

#include "io/json.hpp"

namespace specconv::io {
namespace {

constexpr std::size_t kDigits = 2 * sizeof(ImageId);

std::vector<ImageId> read_images(const std::string& text) {
  std::vector<ImageId> images;
  for (std::size_t at = 0; at < text.size(); at += kDigits) {
    const char* const digits = &text[at];
    if (text.size() - at < kDigits ||
        std::from_chars(digits, digits + kDigits, images.emplace_back(), 16).ptr !=
            digits + kDigits) {
      throw DataError("\"images\" must have {} hexadecimal digits for each", kDigits);
    }
  }
  return images;
}

}  // namespace

bool TrainingRecord::has(ImageId image) const { return std::ranges::binary_search(images, image); }

void TrainingRecord::add(std::span<const ImageId> more) {
  images.insert(images.end(), more.begin(), more.end());
  std::ranges::sort(images);
  images.erase(std::unique(images.begin(), images.end()), images.end());
}

Json record_json(const TrainingRecord& record, bool with_images) {
  Json all = {{"complete", record.is_complete},
              {"test_data", record.choices.test_path},
              {"label_column", record.choices.label_column},
              {"no_split", record.choices.no_split},
              {"skip_bad_images", record.choices.skip_bad_images}};
  if (!with_images) return all;
  std::string text;
  for (const ImageId image : record.images) text += fmt::format("{:0{}x}", image, kDigits);
  all["images"] = std::move(text);
  return all;
}

TrainingRecord read_record(const Json& object) {
  const Fields fields(object);
  TrainingRecord record;
  fields.get("complete", record.is_complete);
  fields.get("test_data", record.choices.test_path);
  fields.get("label_column", record.choices.label_column);
  fields.get("no_split", record.choices.no_split);
  fields.get("skip_bad_images", record.choices.skip_bad_images);
  std::string text;
  fields.get("images", text);
  record.add(read_images(text));
  return record;
}

}  // namespace specconv::io
