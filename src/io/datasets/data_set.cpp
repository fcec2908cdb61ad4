// Finding out what a folder holds, and what every format shares.
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "io/datasets/data_formats.hpp"
#include "io/datasets/folder_parts.hpp"
#include "io/datasets/split.hpp"
#include "io/limits.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

namespace fs = std::filesystem;

// Where torchvision and the official archives put things, below the folder that a user names.
std::optional<DataSet> find_nested(const DataRequest& request) {
  std::vector<Path> places;
  for (const Path& entry : visible_entries(request.path)) {
    const Path name = entry.filename();
    if (name == "raw" || name == "gzip" || name == "cifar-10-batches-bin" ||
        name == "cifar-100-binary") {
      places.push_back(entry);
    } else if (lower_case(name).ends_with("mnist") && fs::is_directory(entry / "raw")) {
      places.push_back(entry / "raw");
    }
  }
  if (places.size() > 1) {
    throw DataError("both {} and {} may hold data; name one, as in --data {}", places[0].string(),
                    places[1].string(), shell_word(places[0]));
  }
  if (places.empty() || !fs::is_directory(places[0])) return std::nullopt;
  if (auto data = find_idx(places[0], request)) return data;
  return find_cifar(places[0], request);
}

[[noreturn]] void refuse_as_no_data(const Path& path) {
  const Listing files = fs::is_directory(path) ? FolderTree().gather(path) : Listing();
  if (!files.images.empty()) {
    throw DataError(
        "{}: nothing gives two or more classes to its {}. Sort them into a folder for each class, "
        "or list each file and its label in labels.csv. `specconv predict` takes them as they are",
        path.string(), some_of(files.images, "image"));
  }
  if (!files.foreign_pictures.empty()) {
    throw DataError("{}: cannot read its {}. Convert them to {}", path.string(),
                    some_of(files.foreign_pictures, "picture"), kImageFormats);
  }
  throw DataError(
      "{}: found no data. Name a folder that holds one folder of images for each class, IDX files "
      "or CIFAR's binary files, or name a CSV file. Unpack archives first",
      path.string());
}

DataSet find_any(const DataRequest& request) {
  const Path& path = request.path;
  if (!fs::exists(path)) {
    throw DataError("{}: no such file or folder; check its spelling", path.string());
  }
  if (auto data = find_idx(path, request)) return std::move(*data);
  if (fs::is_directory(path)) {
    if (auto data = find_cifar(path, request)) return std::move(*data);
    if (auto data = find_nested(request)) return std::move(*data);
    if (auto data = find_image_files(path, request)) return std::move(*data);
  }
  if (auto data = find_csv(path, request)) return std::move(*data);
  refuse_as_no_data(path);
}

// Hashes and resizes images from a table. For image files, decoding has done both.
void identify_and_fit(Images& images, ImageShape shape, Framing framing) {
  const ImageShape own = std::exchange(images.shape, shape);
  if (std::ssize(images.ids) == images.count()) return;
  const auto view = [&](std::int64_t i) {
    return ImageView::planar(&images.pixels[i * own.bytes()], own);
  };
  for (std::int64_t i = 0; i < images.count(); ++i) images.ids.push_back(image_id(view(i)));
  if (own == shape && framing == Framing::kWhole) return;
  check_data_size(images.count(), shape);
  Pixels pixels(images.count() * shape.bytes());
  for (std::int64_t i = 0; i < images.count(); ++i) {
    fit_image(view(i), shape, &pixels[i * shape.bytes()], framing);
  }
  images.pixels = std::move(pixels);
}

DataSet load_one(const DataRequest& request) {
  DataSet data = find_any(request);
  if (data.is_divided() && data.train.count() > 0 && data.train.shape != data.test.shape) {
    throw DataError(
        "{}: the training images are {}x{} but the test images are {}x{}. To resize them, give "
        "--test-data {}",
        request.path.string(), data.train.shape.width, data.train.shape.height,
        data.test.shape.width, data.test.shape.height, shell_word(data.test.source));
  }
  name_classes(data, fs::is_directory(request.path) ? request.path : request.path.parent_path(),
               request);
  const ImageShape shape = choose_shape(request, data.shape());
  identify_and_fit(data.train, shape, request.framing);
  identify_and_fit(data.test, shape, request.framing);
  return data;
}

// Loads the test part, or everything if the data is undivided.
DataSet load_test_data(DataRequest request) {
  request.path = request.choices.test_path;
  request.parts = Parts::kTest;
  DataSet data = load_one(request);
  if (!data.is_divided()) std::swap(data.train, data.test);
  return data;
}

DataSet load_two(DataRequest request) {
  request.parts = Parts::kTrain;
  DataSet data = load_one(request);
  request.shape = data.train.shape;
  request.known_classes = data.class_names;
  if (data.levels || request.levels == Levels{Levels::kWindow}) {
    request.levels = data.levels.value_or(Levels());
  }
  DataSet test = load_test_data(request);
  match_classes(test, data.class_names, "the training data");
  data.test = std::move(test.test);
  if (!data.levels) data.levels = test.levels;
  for (const auto lines : {&DataSet::notes, &DataSet::warnings, &DataSet::unreadable}) {
    (data.*lines).insert((data.*lines).end(), (test.*lines).begin(), (test.*lines).end());
  }
  return data;
}

}  // namespace

Images Images::take(const std::vector<bool>& marks) {
  Images taken{source, labelled_by, shape, {}, {}, {}};
  const std::int64_t bytes = shape.bytes();
  taken.pixels.resize(std::count(marks.begin(), marks.end(), true) * bytes);
  std::int64_t kept = 0;
  for (std::int64_t i = 0; i < count(); ++i) {
    if (marks[i]) {
      std::copy_n(image(i), bytes, &taken.pixels[taken.count() * bytes]);
      taken.labels.push_back(labels[i]);
      taken.ids.push_back(ids[i]);
      if (!files.empty()) taken.files.push_back(files[i]);
    } else if (kept++ < i) {
      std::copy_n(image(i), bytes, &pixels[(kept - 1) * bytes]);
      labels[kept - 1] = labels[i];
      ids[kept - 1] = ids[i];
      if (!files.empty()) files[kept - 1] = files[i];
    }
  }
  pixels.resize(kept * bytes);
  labels.resize(kept);
  ids.resize(kept);
  if (!files.empty()) files.resize(kept);
  return taken;
}

void check_data_size(std::int64_t count, ImageShape shape) {
  if (std::max(shape.height, shape.width) > kMaxInputSide) {
    throw DataError("images of {}x{} pass the limit of {} a side; shrink them", shape.width,
                    shape.height, kMaxInputSide);
  }
  if (count > kMaxImages || count * shape.bytes() > kMaxDataBytes) {
    throw DataError(
        "{} images of {} bytes pass the limit of {} images or {} GiB; use fewer, or a smaller "
        "--size",
        count, shape.bytes(), kMaxImages, kMaxDataBytes >> 30);
  }
}

ImageShape choose_shape(const DataRequest& request, ImageShape natural) {
  const auto side = [&](std::int64_t wanted, std::int64_t found) {
    return wanted > 0 ? wanted : std::max(found, request.min_side);
  };
  return {request.shape.channels > 0 ? request.shape.channels : natural.channels,
          side(request.shape.height, natural.height), side(request.shape.width, natural.width)};
}

std::string unlabelled_note(const Path& part) {
  return fmt::format("{} has no labels, so it is set aside; `specconv predict` takes it",
                     part.string());
}

DataSet load_data_set(const DataRequest& request) {
  DataSet data = request.choices.test_path.empty() ? load_one(request)
                 : request.parts == Parts::kTest   ? load_test_data(request)
                                                   : load_two(request);
  if (data.unreadable.empty()) return data;
  if (!request.choices.skip_bad_images) {
    refuse_unreadable(data.unreadable, "Remove or replace them, or give --skip-bad-images");
  }
  for (const std::string& fault : first_faults(data.unreadable)) {
    data.warnings.push_back("skipping " + fault);
  }
  return data;
}

std::optional<Images> load_table_of_images(const DataRequest& request) {
  Images images;
  images.source = request.path;
  if (is_csv(request.path)) {
    read_stream(request.path, [&](Stream& file) { read_csv(file, request, images); });
  } else if (is_idx_of_images(request.path)) {
    read_binary_stream(request.path, [&](Stream& file) { read_idx_images(file, images); });
  } else {
    return std::nullopt;
  }
  if (is_emnist(request.path)) transpose(images);
  return images;
}

std::uint32_t fingerprint(const DataSet& data) {
  uLong sum = 0;
  for (const Images* images : {&data.train, &data.test}) {
    if (images->count() == 0) continue;
    sum = crc32_z(sum, images->pixels.data(), images->pixels.size());
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(images->labels.data()),
                  images->labels.size() * sizeof(std::int32_t));
  }
  return static_cast<std::uint32_t>(sum);
}

}  // namespace specconv::io
