#include "io/models/onnx_tensors.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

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

}  // namespace

struct TensorReader::Stored {
  std::vector<std::int64_t> shape, integers;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::string_view raw, file, offset, length;
  std::int64_t type = 0, location = 0;

  explicit Stored(std::string_view message) {
    for (WireFields fields(message); fields.next();) {
      fields.append(kDims, shape);
      fields.append(kFloatData, floats);
      fields.append(kDoubleData, doubles);
      fields.append(kInt32Data, integers);
      fields.append(kInt64Data, integers);
      fields.read(kDataType, type);
      fields.read(kRawData, raw);
      fields.read(kLocation, location);
      if (std::string_view entry; fields.read(kExternalEntry, entry)) read_entry(entry);
    }
  }

  void read_entry(std::string_view message) {
    std::string_view key, value;
    for (WireFields fields(message); fields.next();) {
      fields.read(kKey, key);
      fields.read(kValue, value);
    }
    if (key == "location") file = value;
    if (key == "offset") offset = value;
    if (key == "length") length = value;
  }

  std::int64_t count() const {
    std::int64_t product = 1;
    for (const std::int64_t size : shape) {
      if (size < 0 || size > INT32_MAX || product * size > INT32_MAX) {
        throw DataError("its shape is negative, or over the limit of {} elements", INT32_MAX);
      }
      product *= size;
    }
    return product;
  }
};

TensorReader::TensorReader(host::OwnedGraph& graph, const Path& model)
    : graph_(graph),
      folder_(weakly_canonical(absolute(model).parent_path())),
      resolved_folder_(weakly_canonical(absolute(model)).parent_path()) {}

std::string_view TensorReader::name_of(std::string_view message) {
  std::string_view name;
  for (WireFields fields(message); fields.next();) fields.read(kTensorName, name);
  return name;
}

char* TensorReader::allocate(std::size_t bytes) {
  char* const memory = graph_.keep(std::make_unique_for_overwrite<char[]>(bytes)).get();
  host::advise_huge_pages(memory, bytes);
  return memory;
}

const void* TensorReader::read_external(const Stored& stored, std::size_t bytes) {
  std::error_code failure;
  const Path path = std::filesystem::weakly_canonical(folder_ / stored.file, failure);
  if (stored.file.find('\0') != std::string_view::npos ||
      !(is_within(path, folder_) || is_within(path, resolved_folder_))) {
    throw DataError("its data, \"{}\", lies outside the model's folder", stored.file);
  }
  if (!std::filesystem::is_regular_file(path, failure)) {
    throw DataError("its data, \"{}\", is missing; keep that beside the model", stored.file);
  }
  const std::size_t offset = to_size(stored.offset, 0), size = file_size(path);
  if (to_size(stored.length, bytes) != bytes || bytes > size || offset > size - bytes) {
    throw DataError("\"{}\" does not hold its {} bytes at {}", stored.file, bytes, offset);
  }
  // Or a small file could be read into memory any number of times.
  bytes_read_[path] += bytes;
  if (bytes_read_[path] > 2 * size) throw DataError("the tensors in \"{}\" overlap", stored.file);
  // A mapping would hold a large tensor in memory twice.
  std::ifstream file(path, std::ios::binary);
  char* const data = allocate(bytes);
  file.seekg(static_cast<std::streamoff>(offset)).read(data, static_cast<std::streamsize>(bytes));
  check_opened(file.good());
  return data;
}

const void* TensorReader::read_data(const Stored& stored, std::int64_t count) {
  const auto type = static_cast<sc_element_type>(stored.type);
  const std::size_t bytes = count * sc_element_bytes(type);
  if (stored.location == kExternal) return read_external(stored, bytes);
  const auto keep_as = [&]<class T>(T, const auto& values) -> const void* {
    if (std::ssize(values) != count) throw DataError("it does not hold its {} elements", count);
    return graph_.keep(std::vector<T>(values.begin(), values.end())).data();
  };
  if (stored.raw.size() == bytes) {
    char* const data = allocate(bytes);
    std::ranges::copy(stored.raw, data);
    return data;
  }
  switch (type) {
    case SC_ELEMENT_FLOAT32:
      return keep_as(float{}, stored.floats);
    case SC_ELEMENT_FLOAT64:
      return keep_as(double{}, stored.doubles);
    case SC_ELEMENT_INT32:
      return keep_as(std::int32_t{}, stored.integers);
    case SC_ELEMENT_BOOL:
      return keep_as(std::uint8_t{}, stored.integers);
    default:
      return keep_as(std::int64_t{}, stored.integers);
  }
}

sc_tensor TensorReader::read(std::string_view message) {
  const std::string name(name_of(message));
  return within(fmt::format("tensor \"{}\" cannot be read", name), [&] {
    const Stored stored(message);
    sc_tensor tensor =
        graph_.make_tensor(name, static_cast<sc_element_type>(stored.type), stored.shape);
    if (sc_element_bytes(tensor.type) > 0) tensor.data = read_data(stored, stored.count());
    return tensor;
  });
}

}  // namespace specconv::io
