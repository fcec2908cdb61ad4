// MNIST's IDX files: big-endian sizes, then bytes.
#include <algorithm>
#include <array>
#include <map>

#include "io/datasets/data_formats.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

template <int kRank>
std::array<std::int64_t, kRank> read_sizes(Stream& file, std::string_view content) {
  std::array<std::uint8_t, 4 + 4 * kRank> header{};
  const std::size_t got = file.read(header);
  if (got >= 4 && (header[0] != 0 || header[1] != 0 || header[2] != 8 || header[3] != kRank)) {
    throw DataError("it is not an IDX file of {}, which starts 00 00 08 0{}", content, kRank);
  }
  if (got < header.size()) throw DataError("the file is cut short, within its header");
  std::array<std::int64_t, kRank> sizes{};
  for (int i = 0; i < 4 * kRank; ++i) sizes[i / 4] = sizes[i / 4] << 8 | header[4 + i];
  if (std::count(sizes.begin(), sizes.end(), 0) > 0) throw DataError("it holds no {}", content);
  return sizes;
}

Pixels read_body(Stream& file, std::int64_t count, std::int64_t item_bytes) {
  // Grown as bytes arrive, so that a header alone cannot claim much memory.
  constexpr std::size_t kPiece = std::size_t{1} << 20;
  const auto total = static_cast<std::size_t>(count * item_bytes);
  Pixels body;
  body.reserve(std::min(total, 64 * kPiece));
  while (body.size() < total) {
    const std::size_t start = body.size();
    body.resize(std::min(total, start + kPiece));
    if (const std::size_t end = start + file.read(std::span(body).subspan(start));
        end < body.size()) {
      throw DataError("the file is cut short: it holds {} of the {} items in its header",
                      end / item_bytes, count);
    }
  }
  if (std::uint8_t extra = 0; file.read({&extra, 1}) > 0) {
    throw DataError("the file holds more than the {} items in its header", count);
  }
  return body;
}

constexpr std::string_view kImagesEnding = "images-idx3-ubyte";
constexpr std::string_view kLabelsEnding = "labels-idx1-ubyte";

// One spelling for train-images-idx3-ubyte and train-images.idx3-ubyte.gz.
std::string plain_name(const Path& file) {
  std::string name = lower_case(file.filename());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  std::ranges::replace_if(
      name, [](char c) { return c == '.' || c == '_'; }, '-');
  return name;
}

struct Pair {
  Path images, labels;

  bool is_absent() const { return images.empty() && labels.empty(); }
};

// Files of images and labels, keyed by their common prefix, such as "emnist-digits-train-".
std::map<std::string, Pair> find_pairs(const Path& folder) {
  std::map<std::string, Pair> pairs;
  for (const Path& entry : visible_entries(folder)) {
    const std::string name = plain_name(entry);
    const bool has_images = name.ends_with(kImagesEnding);
    if ((!has_images && !name.ends_with(kLabelsEnding)) || is_directory(entry)) continue;
    Pair& pair = pairs[name.substr(0, name.size() - kImagesEnding.size())];
    Path& file = has_images ? pair.images : pair.labels;
    if (file.empty()) file = entry;  // a plain file is preferred to its gzipped copy
  }
  return pairs;
}

// The one prefix that ends in any of `endings`, or nothing.
std::optional<std::string> find_part(const std::map<std::string, Pair>& pairs,
                                     std::initializer_list<std::string_view> endings) {
  std::optional<std::string> found;
  for (const auto& [prefix, pair] : pairs) {
    const std::string& name = prefix;
    if (std::ranges::none_of(endings, [&](auto ending) { return name.ends_with(ending); }))
      continue;
    if (found) {
      const auto file = [](const Pair& of) { return of.images.empty() ? of.labels : of.images; };
      throw DataError("both {} and {} may be meant; name one, as in --data {}",
                      file(pairs.at(*found)).string(), file(pair).string(),
                      shell_word(file(pairs.at(*found))));
    }
    found = prefix;
  }
  return found;
}

void read_pair(const Pair& pair, Images& images) {
  if (pair.images.empty() || pair.labels.empty()) {
    const Path& present = pair.images.empty() ? pair.labels : pair.images;
    const std::string name = plain_name(present);
    throw DataError("{}: {}{} is missing, plain or gzipped; put it beside that file",
                    present.string(), name.substr(0, name.size() - kImagesEnding.size()),
                    pair.images.empty() ? kImagesEnding : kLabelsEnding);
  }
  images.source = pair.images;
  images.labelled_by = pair.labels;
  read_binary_stream(pair.images, [&](Stream& file) { read_idx_images(file, images); });
  read_binary_stream(pair.labels, [&](Stream& file) { read_idx_labels(file, images); });
}

}  // namespace

bool is_idx_of_images(const Path& file) {
  return plain_name(file).ends_with("idx3-ubyte") && !is_directory(file);
}

void read_idx_images(Stream& file, Images& images) {
  const auto [count, height, width] = read_sizes<3>(file, "images");
  images.shape = {1, height, width};
  check_data_size(count, images.shape);
  images.pixels = read_body(file, count, images.shape.bytes());
  images.labels.resize(count);
}

void read_idx_labels(Stream& file, Images& images) {
  const auto [count] = read_sizes<1>(file, "labels");
  if (count != images.count())
    throw DataError("it has {} labels for {} images", count, images.count());
  const Pixels labels = read_body(file, count, 1);
  images.labels.assign(labels.begin(), labels.end());
}

std::optional<DataSet> find_idx(const Path& folder_or_file, const DataRequest& request) {
  const bool is_folder = is_directory(folder_or_file);
  const std::string name = plain_name(folder_or_file);
  if (!is_folder && !name.ends_with(kImagesEnding)) return std::nullopt;
  const Path above = folder_or_file.has_parent_path() ? folder_or_file.parent_path() : ".";
  std::map<std::string, Pair> pairs = find_pairs(is_folder ? folder_or_file : above);
  std::optional<std::string> first =
      is_folder ? find_part(pairs, {"train-"}) : name.substr(0, name.size() - kImagesEnding.size());
  Pair test;
  if (first && first->ends_with("train-") && request.parts != Parts::kTrain) {
    const std::string set = first->substr(0, first->rfind("train-"));
    test = pairs[pairs.contains(set + "t10k-") ? set + "t10k-" : set + "test-"];
  }
  if (is_folder && test.is_absent() && request.parts != Parts::kTrain) {
    std::erase_if(pairs, [](const auto& pair) { return pair.second.is_absent(); });
    if (const auto prefix = find_part(pairs, {"t10k-", "test-"})) test = pairs[*prefix];
  }
  if (!first && test.is_absent()) return std::nullopt;
  DataSet data;
  data.format = "IDX";
  if (!test.labels.empty() || !first) {
    read_pair(test, data.test);
  } else if (!test.images.empty()) {
    data.notes.push_back(unlabelled_note(test.images));
  }
  if (!data.is_divided() || request.parts != Parts::kTest) {
    if (!first) {
      throw DataError("{}: train-{} is missing, plain or gzipped; put it in that folder",
                      folder_or_file.string(), kImagesEnding);
    }
    read_pair(pairs[*first], data.train);
  }
  adjust_for_emnist((data.is_divided() ? data.test : data.train).source, request, data);
  return data;
}

}  // namespace specconv::io
