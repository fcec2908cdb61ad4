// Data sets of image files: decoding them all, at one size and with the same levels.
#include <specconv/host.h>

#include <algorithm>

#include "base/team.hpp"
#include "io/datasets/data_formats.hpp"
#include "io/datasets/folder_parts.hpp"
#include "io/datasets/split.hpp"

namespace specconv::io {
namespace {

// Photographs are shrunk to this unless the user asks for more.
constexpr std::int64_t kLargestNaturalSide = 64;

// The median size of a few images, spread over all of them.
ImageShape natural_shape(const Images& images) {
  const std::int64_t samples = std::min<std::int64_t>(images.count(), 15);
  std::vector<std::int64_t> heights;
  std::vector<std::int64_t> widths;
  for (std::int64_t i = 0; i < samples; ++i) {
    const std::int64_t end = (i + 1) * images.count() / samples;
    for (std::int64_t file = i * images.count() / samples; file < end; ++file) {
      try {
        const ImageShape shape =
            read_picture(images.files[file], {}, Pages::kFirst).upright().shape;
        heights.push_back(shape.height);
        widths.push_back(shape.width);
        break;
      } catch (const DataError&) {
        continue;  // decode_all() names it with the others
      }
    }
  }
  if (heights.empty()) return {3, 1, 1};
  std::sort(heights.begin(), heights.end());
  std::sort(widths.begin(), widths.end());
  const std::int64_t height = heights[heights.size() / 2];
  const std::int64_t width = widths[widths.size() / 2];
  const std::int64_t longest = std::max({height, width, kLargestNaturalSide});
  return {3, ceil_div(height * kLargestNaturalSide, longest),
          ceil_div(width * kLargestNaturalSide, longest)};
}

// What decoding showed, besides the pixels.
struct Finding {
  std::string fault;
  std::optional<Window> deep_range;
};

std::vector<Finding> decode_all(Images& images, ImageShape shape, const Levels& levels,
                                const DataRequest& request) {
  const Pages pages = request.rules == DataRules::kCurrent ? Pages::kOne : Pages::kFirst;
  within(images.source, [&] { check_data_size(images.count(), shape); });
  images.shape = shape;
  images.pixels.resize(images.count() * shape.bytes());
  images.ids.resize(images.count());
  sc_machine machine = SC_MACHINE_INIT;
  sc_context context = SC_CONTEXT_INIT;
  sc_host_machine(&machine, nullptr);  // on failure, these leave one thread
  sc_host_context(0, &context, nullptr);
  std::vector<Finding> findings(images.count());
  Team(context, machine.threads).split(images.count(), [&](int, Range mine) {
    for (Index i = mine.begin; i < mine.end; ++i) {
      try {
        const Picture picture = read_picture(images.files[i], levels, pages);
        if (!picture.range_fault.empty() && request.rules == DataRules::kCurrent)
          throw DataError("{}: {}", images.files[i], picture.range_fault);
        fit_image(picture.upright(), shape, &images.pixels[i * shape.bytes()], request.framing);
        findings[i] = {"", picture.deep_range};
        images.ids[i] = image_id(picture.upright());
      } catch (const DataError& error) {
        findings[i].fault = error.what();
      } catch (const std::bad_alloc&) {
        findings[i].fault = images.files[i] + ": out of memory";
      }
    }
  });
  return findings;
}

// A window that spans all images of more than 8 bits, or else their type's full range.
Levels levels_around(const std::vector<Finding>& findings) {
  std::optional<Window> all;
  for (const Finding& finding : findings) {
    if (!finding.deep_range) continue;
    const Window one = *finding.deep_range;
    all = all ? Window{std::min(all->black, one.black), std::max(all->white, one.white)} : one;
  }
  return all && all->width() > 0 ? Levels{Levels::kWindow, *all} : Levels();
}

void drop_unreadable(const std::vector<Finding>& findings, Images& images, DataSet& data) {
  std::vector<bool> is_unreadable;
  for (const Finding& finding : findings) {
    is_unreadable.push_back(!finding.fault.empty());
    if (is_unreadable.back()) data.unreadable.push_back(finding.fault);
  }
  if (images.take(is_unreadable).count() > 0 && images.count() == 0) {
    refuse_unreadable(data.unreadable, fmt::format("No image in {} can be read; save them as {}",
                                                   images.source, kImageFormats));
  }
}

void decode_parts(ImageShape shape, const DataRequest& request, DataSet& data) {
  Levels levels = request.levels;
  const auto decode = [&](Images& images) { return decode_all(images, shape, levels, request); };
  std::vector<Finding> of_train = decode(data.train);
  const auto is_deep = [](const Finding& finding) { return finding.deep_range.has_value(); };
  if (levels == Levels{Levels::kWindow}) {
    levels = levels_around(of_train);
    if (std::ranges::any_of(of_train, is_deep)) of_train = decode(data.train);
  }
  const auto take = [&](const std::vector<Finding>& findings, Images& images) {
    if (std::ranges::any_of(findings, is_deep)) data.levels = levels;
    drop_unreadable(findings, images, data);
  };
  take(of_train, data.train);
  take(decode(data.test), data.test);
}

bool is_grey(const Images& images) {
  const std::int64_t plane = images.shape.height * images.shape.width;
  for (std::int64_t i = 0; i < images.count(); ++i) {
    const std::uint8_t* red = images.image(i);
    if (!std::equal(red, red + 2 * plane, red + plane)) return false;
  }
  return true;
}

void keep_first_channel(Images& images) {
  const std::int64_t plane = images.shape.height * images.shape.width;
  for (std::int64_t i = 1; i < images.count(); ++i) {
    std::copy_n(images.image(i), plane, &images.pixels[i * plane]);
  }
  images.shape.channels = 1;
  images.pixels.resize(images.count() * plane);
}

}  // namespace

std::vector<std::string> first_faults(const std::vector<std::string>& faults) {
  constexpr std::size_t kMostNamed = 20;
  if (faults.size() <= kMostNamed) return faults;
  std::vector<std::string> lines(faults.begin(), faults.begin() + kMostNamed);
  lines.push_back(fmt::format("{} more images that cannot be read", faults.size() - kMostNamed));
  return lines;
}

void refuse_unreadable(const std::vector<std::string>& faults, std::string_view advice) {
  std::string message;
  for (const std::string& line : first_faults(faults)) message += line + "\n";
  throw DataError("{}{}", message, advice);
}

std::optional<DataSet> find_image_files(const Path& folder, const DataRequest& request) {
  DataSet data;
  data.format = "image folders";
  if (!read_folder_layout(folder, request, data)) return std::nullopt;
  const Images& first = data.train.count() > 0 ? data.train : data.test;
  const bool sized = request.shape.height > 0 && request.shape.width > 0;
  const ImageShape shape =
      choose_shape(request, sized ? ImageShape{3, 0, 0} : natural_shape(first));
  decode_parts(shape, request, data);
  if (request.shape.channels == 0 && is_grey(data.train) && is_grey(data.test)) {
    keep_first_channel(data.train);
    keep_first_channel(data.test);
  }
  return data;
}

}  // namespace specconv::io
