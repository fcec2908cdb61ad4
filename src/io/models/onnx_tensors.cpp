#include "io/models/onnx_tensors.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "base/arithmetic.hpp"
#include "host/pages.hpp"
#include "io/descriptor.hpp"
#include "io/error.hpp"
#include "io/models/onnx_fields.hpp"
#include "io/models/onnx_numbers.hpp"

namespace specconv::io {
namespace {

using namespace onnx;

std::size_t to_size(std::string_view text, std::size_t otherwise) {
  if (text.empty()) return otherwise;
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) throw DataError("\"{}\" is not a size", text);
  return value;
}

bool is_within(const Path& path, const Path& folder) {
  const Path inside = path.lexically_relative(folder);
  return !inside.empty() && *inside.begin() != "..";
}

std::int64_t checked_count(const std::vector<std::int64_t>& shape) {
  std::int64_t product = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > INT32_MAX || product * size > INT32_MAX) {
      throw DataError("its shape is negative, or over the limit of {} elements", INT32_MAX);
    }
    product *= size;
  }
  return product;
}

}  // namespace

TensorReader::TensorReader(host::OwnedGraph& graph, const Path& model) : graph_(graph) {
  if (model.empty()) return;
  folder_ = weakly_canonical(absolute(model).parent_path());
  resolved_folder_ = weakly_canonical(absolute(model)).parent_path();
}

// On a cache line, since some weights are read where they lie, a vector at a time.
char* TensorReader::allocate(std::size_t bytes) {
  const auto& room = graph_.keep(std::make_unique_for_overwrite<char[]>(bytes + kCacheLineBytes));
  char* const memory = reinterpret_cast<char*>(align_to_line(room.get()));
  host::advise_huge_pages(memory, bytes);
  return memory;
}

const void* TensorReader::read_external(std::string_view message, std::size_t bytes) {
  std::map<std::string_view, std::string_view> entries;
  for_each_field(message, kExternalEntry, [&](std::string_view entry) {
    entries[field(entry, kKey)] = field(entry, kValue);
  });
  const std::string_view name = entries["location"];
  if (folder_.empty())
    throw DataError("its data is in another file, \"{}\"; load the model by its path", name);
  std::error_code failure;
  const Path path = std::filesystem::weakly_canonical(folder_ / name, failure);
  if (name.find('\0') != std::string_view::npos ||
      !(is_within(path, folder_) || is_within(path, resolved_folder_))) {
    throw DataError("its data, \"{}\", lies outside the model's folder", name);
  }
  if (!std::filesystem::is_regular_file(path, failure)) {
    throw DataError("its data, \"{}\", is missing; keep that beside the model", name);
  }
  const std::size_t offset = to_size(entries["offset"], 0), size = file_size(path);
  if (to_size(entries["length"], bytes) != bytes || bytes > size || offset > size - bytes) {
    throw DataError("\"{}\" does not hold its {} bytes at {}", name, bytes, offset);
  }
  // Without this limit, many tensors could name the same bytes of a small file, and fill memory.
  bytes_read_[path] += bytes;
  if (bytes_read_[path] > 2 * size) throw DataError("the tensors in \"{}\" overlap", name);
  // A mapping would hold a large tensor in memory twice.
  std::ifstream file(path, std::ios::binary);
  char* const data = allocate(bytes);
  file.seekg(static_cast<std::streamoff>(offset)).read(data, static_cast<std::streamsize>(bytes));
  check_opened(file.good());
  return data;
}

const void* TensorReader::read_data(std::string_view message, sc_element_type type,
                                    std::int64_t count) {
  const std::size_t bytes = count * sc_element_bytes(type);
  if (integer_field(message, kLocation) == kExternal) return read_external(message, bytes);
  const auto keep_as = [&]<class T>(T, const auto& values) -> const void* {
    if (std::ssize(values) != count) throw DataError("it does not hold its {} elements", count);
    return graph_.keep(std::vector<T>(values.begin(), values.end())).data();
  };
  if (const std::string_view raw = field(message, kRawData); raw.size() == bytes) {
    char* const data = allocate(bytes);
    std::ranges::copy(raw, data);
    return data;
  }
  switch (type) {
    case SC_ELEMENT_FLOAT32:
      return keep_as(float{}, numbers<float>(message, kFloatData));
    case SC_ELEMENT_FLOAT64:
      return keep_as(double{}, numbers<double>(message, kDoubleData));
    case SC_ELEMENT_INT32:
      return keep_as(std::int32_t{}, numbers<std::int64_t>(message, kInt32Data));
    case SC_ELEMENT_FLOAT16:
    case SC_ELEMENT_BFLOAT16:
      return keep_as(std::uint16_t{}, numbers<std::int64_t>(message, kInt32Data));
    case SC_ELEMENT_UINT8:
    case SC_ELEMENT_INT8:
    case SC_ELEMENT_BOOL:
      return keep_as(std::uint8_t{}, numbers<std::int64_t>(message, kInt32Data));
    default:
      return keep_as(std::int64_t{}, numbers<std::int64_t>(message, kInt64Data));
  }
}

sc_tensor TensorReader::read(std::string_view message) {
  const std::string name(field(message, kTensorName));
  return within(fmt::format("tensor \"{}\" cannot be read", name), [&] {
    const auto type = static_cast<sc_element_type>(integer_field(message, kDataType));
    const std::vector<std::int64_t> shape = numbers<std::int64_t>(message, kDims);
    sc_tensor tensor = graph_.make_tensor(name, type, shape);
    if (sc_element_bytes(type) > 0) tensor.data = read_data(message, type, checked_count(shape));
    return tensor;
  });
}

}  // namespace specconv::io
