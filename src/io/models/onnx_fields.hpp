// The fields of a Protobuf message, as ONNX uses them. One of another wire type is passed over.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace specconv::io {

class WireFields {
 public:
  explicit WireFields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    if (is_unread_) reader_.skip();
    return is_unread_ = reader_.next();
  }

  // Each reads the field in hand if it has this number, and says whether it did.
  bool read(unsigned number, std::string_view& bytes) {
    if (!takes(number, Wire::length_delimited)) return false;
    const protozero::data_view view = reader_.get_view();
    bytes = {view.data(), view.size()};
    return true;
  }
  bool read(unsigned number, std::int64_t& value) {
    if (!takes(number, Wire::varint)) return false;
    value = reader_.get_int64();
    return true;
  }

  // These add to a list, whether it is packed or not.
  void append(unsigned number, std::vector<std::int64_t>& values) {
    if (takes(number, Wire::varint)) values.push_back(reader_.get_int64());
    if (takes(number, Wire::length_delimited)) extend(values, reader_.get_packed_int64());
  }
  void append(unsigned number, std::vector<float>& values) {
    if (takes(number, Wire::fixed32)) values.push_back(reader_.get_float());
    if (takes(number, Wire::length_delimited)) extend(values, reader_.get_packed_float());
  }
  void append(unsigned number, std::vector<double>& values) {
    if (takes(number, Wire::fixed64)) values.push_back(reader_.get_double());
    if (takes(number, Wire::length_delimited)) extend(values, reader_.get_packed_double());
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool takes(unsigned number, Wire wire) {
    const bool is_it = is_unread_ && reader_.tag() == number && reader_.wire_type() == wire;
    is_unread_ = is_unread_ && !is_it;
    return is_it;
  }

  template <class T, class Range>
  static void extend(std::vector<T>& values, const Range& range) {
    for (const T value : range) values.push_back(value);
  }

  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

}  // namespace specconv::io
