#include "owner/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <map>
#include <span>

#include "base/arithmetic.hpp"
#include "io/error.hpp"
#include "io/file.hpp"
#include "io/half.hpp"

namespace specconv::enclave {
namespace {

// A file is this, two bytes of version, the header's length, the header, and the elements.
constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLengthOffset = kMagic.size() + 2;

[[noreturn]] void refuse_damage() {
  throw io::DataError("its header is damaged or cut short; save it again with numpy.save");
}

// Takes the header from the front of the file. It is a Python dictionary, such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::string_view take_header(std::string_view& file) {
  if (file.starts_with("PK")) {
    throw io::DataError("it is an .npz archive; save each array by itself with numpy.save");
  }
  if (!file.starts_with(kMagic)) {
    throw io::DataError("it is not an .npy file; save the network's input with numpy.save");
  }
  std::uint32_t length = 0;
  if (file.size() < kLengthOffset + sizeof length) refuse_damage();
  const char version = file[kMagic.size()];
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, &file[kLengthOffset], length_bytes);
  file.remove_prefix(kLengthOffset + length_bytes);
  if (version < 1 || version > 3 || length > file.size()) refuse_damage();
  const std::string_view header = file.substr(0, length);
  file.remove_prefix(length);
  return header;
}

// The rest of the header, from the start of the key's value.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) refuse_damage();
  return io::trimmed(header.substr(colon + 1));
}

StoredShape read_shape(std::string_view tuple) {
  if (!tuple.starts_with('(') || tuple.find(')') == std::string_view::npos) refuse_damage();
  StoredShape shape;
  for (tuple = tuple.substr(1, tuple.find(')') - 1);;) {
    tuple = io::trimmed(tuple, " ,L");  // Python 2 wrote 3L
    if (tuple.empty()) return shape;
    if (shape.rank == SC_MAX_TENSOR_RANK) {
      throw io::DataError("it has more than {} axes, which no network takes", SC_MAX_TENSOR_RANK);
    }
    const auto [end, fault] =
        std::from_chars(tuple.begin(), tuple.end(), shape.sizes[shape.rank++]);
    if (fault != std::errc()) refuse_damage();
    tuple = {end, tuple.end()};
  }
}

struct ElementType {
  std::size_t bytes;
  float (*to_float)(std::uint64_t bits);
  bool is_big_endian = false;

  template <class T>
  static ElementType of() {
    return {sizeof(T), [](std::uint64_t bits) {
              T value{};
              std::memcpy(&value, &bits, sizeof value);
              return static_cast<float>(value);
            }};
  }

  float read(const char* element) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, element, bytes);
    return to_float(is_big_endian ? __builtin_bswap64(bits) >> (64 - 8 * bytes) : bits);
  }
};

// From a quoted code such as '<f4': the byte order, the kind and the number of bytes.
ElementType read_type(std::string_view quoted) {
  using Type = ElementType;
  const std::map<std::string_view, Type> types = {
      {"f2", {2, [](std::uint64_t bits) { return io::from_half(bits); }}},
      {"f4", Type::of<float>()},
      {"f8", Type::of<double>()},
      {"b1", Type::of<std::uint8_t>()},
      {"i1", Type::of<std::int8_t>()},
      {"u1", Type::of<std::uint8_t>()},
      {"i2", Type::of<std::int16_t>()},
      {"u2", Type::of<std::uint16_t>()},
      {"i4", Type::of<std::int32_t>()},
      {"u4", Type::of<std::uint32_t>()},
      {"i8", Type::of<std::int64_t>()},
      {"u8", Type::of<std::uint64_t>()}};
  const bool is_code = quoted.size() > 4 && quoted[4] == quoted[0];
  const auto found = is_code ? types.find(quoted.substr(2, 2)) : types.end();
  if (found == types.end()) {
    throw io::DataError(
        "its elements are not plain real numbers; save the array after .astype(numpy.float32)");
  }
  return {found->second.bytes, found->second.to_float, quoted[1] == '>'};
}

// Where the element lies in a file whose first axis is fastest.
std::size_t fortran_place(const StoredShape& shape, std::size_t index) {
  std::size_t place = 0;
  for (int axis = shape.rank - 1; axis >= 0; index /= shape.sizes[axis--]) {
    place = place * shape.sizes[axis] + index % shape.sizes[axis];
  }
  return place;
}

}  // namespace

Array parse_npy(std::string_view file) {
  const std::string_view header = take_header(file);
  const ElementType type = read_type(value_of(header, "descr"));
  const bool is_fortran = value_of(header, "fortran_order").starts_with("True");
  Array array = {read_shape(value_of(header, "shape")), {}};
  const std::optional<std::uint64_t> bytes = array.shape.bytes();
  if (!bytes) throw io::DataError("it is too large for a query; split it");
  const std::size_t count = *bytes / sizeof(float);
  if (file.size() != count * type.bytes) {
    throw io::DataError(
        "it has {} bytes of elements but its shape needs {}; save one whole array to the file",
        file.size(), count * type.bytes);
  }
  array.elements.resize(*bytes);
  for (std::size_t i = 0; i < count; ++i) {
    const float value =
        type.read(&file[(is_fortran ? fortran_place(array.shape, i) : i) * type.bytes]);
    std::memcpy(&array.elements[i * sizeof value], &value, sizeof value);
  }
  return array;
}

std::string npy_bytes(const Array& array) {
  const std::map<sc_element_type, std::string_view> codes = {{SC_ELEMENT_FLOAT32, "<f4"},
                                                             {SC_ELEMENT_FLOAT64, "<f8"},
                                                             {SC_ELEMENT_INT32, "<i4"},
                                                             {SC_ELEMENT_INT64, "<i8"},
                                                             {SC_ELEMENT_BOOL, "|b1"}};
  const StoredShape& shape = array.shape;
  std::string header = fmt::format(
      "{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", codes.at(shape.type),
      fmt::join(std::span(shape.sizes).first(shape.rank), ", "), shape.rank == 1 ? "," : "");
  // The header ends in a line break, and the elements start at a multiple of 64 bytes.
  constexpr std::size_t kHeaderOffset = kLengthOffset + 2;
  header.resize(round_up<std::size_t>(kHeaderOffset + header.size() + 1, 64) - kHeaderOffset, ' ');
  header.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + version_and_length + header + array.elements;
}

}  // namespace specconv::enclave
