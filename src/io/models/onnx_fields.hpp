// The fields of a Protobuf message, by number. One of another wire type is passed over.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace specconv::io::onnx {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// Calls visit(bytes) for each string or nested message.
template <class Visit>
void for_each_field(std::string_view message, unsigned number, const Visit& visit) {
  Reader reader(message.data(), message.size());
  while (reader.next(number, Wire::length_delimited)) {
    const protozero::data_view bytes = reader.get_view();
    visit(std::string_view(bytes.data(), bytes.size()));
  }
}

// Of a field that is given twice, the last counts. One that is absent is empty, or 0.
inline std::string_view field(std::string_view message, unsigned number) {
  std::string_view last;
  for_each_field(message, number, [&](std::string_view bytes) { last = bytes; });
  return last;
}

inline std::int64_t integer_field(std::string_view message, unsigned number) {
  std::int64_t last = 0;
  Reader reader(message.data(), message.size());
  while (reader.next(number, Wire::varint)) last = reader.get_int64();
  return last;
}

// A list of float, double or std::int64_t, whether it is packed or not.
template <class T>
std::vector<T> numbers(std::string_view message, unsigned number) {
  std::vector<T> values;
  const auto read = [&](Wire single, auto get, auto get_packed) {
    for (Reader reader(message.data(), message.size()); reader.next(number);) {
      if (reader.wire_type() == single) {
        values.push_back((reader.*get)());
      } else if (reader.wire_type() == Wire::length_delimited) {
        for (const T value : (reader.*get_packed)()) values.push_back(value);
      } else {
        reader.skip();
      }
    }
  };
  if constexpr (std::is_same_v<T, float>) {
    read(Wire::fixed32, &Reader::get_float, &Reader::get_packed_float);
  } else if constexpr (std::is_same_v<T, double>) {
    read(Wire::fixed64, &Reader::get_double, &Reader::get_packed_double);
  } else {
    read(Wire::varint, &Reader::get_int64, &Reader::get_packed_int64);
  }
  return values;
}

}  // namespace specconv::io::onnx
