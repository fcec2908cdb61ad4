#include "io/models/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "io/json.hpp"
#include "io/limits.hpp"

namespace specconv::io {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie");

constexpr std::size_t kLengthBytes = 8;
constexpr std::string_view kMetadata = "__metadata__";

StoredTensor read_entry(const Json& entry, std::string_view data) {
  const Fields fields(entry);
  StoredTensor tensor;
  tensor.dtype = as_text(fields.need("dtype"), "dtype");
  for (const Json& size : as_list(fields.need("shape"), "shape")) {
    tensor.shape.push_back(as_integer(size, "shape", 0, std::int64_t{1} << 40));
  }
  const Json::array_t& offsets = as_list(fields.need("data_offsets"), "data_offsets");
  if (offsets.size() != 2) throw DataError("\"data_offsets\" must be two numbers");
  const std::int64_t end = as_integer(offsets[1], "data_offsets", 0, std::int64_t{1} << 52);
  const std::int64_t begin = as_integer(offsets[0], "data_offsets", 0, end);
  if (end > std::ssize(data)) throw DataError("the file is cut short");
  tensor.bytes = data.substr(begin, end - begin);
  return tensor;
}

Safetensors parse(std::string_view file) {
  if (!looks_like_safetensors(file)) throw DataError("it is not a safetensors file");
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  file.remove_prefix(kLengthBytes);
  if (length > kMaxHeaderBytes) {
    throw DataError("its header of {} bytes passes the limit of {}", length, kMaxHeaderBytes);
  }
  if (length > file.size()) throw DataError("the file is cut short, within its header");
  if (file.substr(0, length).find('\0') != file.npos) throw DataError("its header is damaged");
  const Json header = within("header", [&] { return parse_json(file.substr(0, length)); });
  Safetensors contents;
  for (const auto& item : header.items()) {
    within(item.key(), [&] {
      if (item.key() != kMetadata) {
        contents.tensors[item.key()] = read_entry(item.value(), file.substr(length));
        return;
      }
      for (const auto& field : item.value().items()) {
        contents.metadata[field.key()] = as_text(field.value(), field.key());
      }
    });
  }
  return contents;
}

}  // namespace

bool looks_like_safetensors(std::string_view file) {
  // The header's length is below 2^48, so its last two bytes are zero. Then the JSON begins.
  return file.size() > kLengthBytes && file.substr(6, 3) == std::string_view("\0\0{", 3);
}

Safetensors parse_safetensors(std::string_view file) {
  return advising("use another copy of it", [&] { return parse(file); });
}

std::string serialize(const Safetensors& contents) {
  Json header;
  header[kMetadata] = contents.metadata;
  // Tensors of bytes go last, so that the others stay aligned.
  std::vector<std::pair<std::string, StoredTensor>> tensors(contents.tensors.begin(),
                                                            contents.tensors.end());
  std::stable_partition(tensors.begin(), tensors.end(),
                        [](const auto& each) { return each.second.dtype != "U8"; });
  std::size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.dtype},
                    {"shape", tensor.shape},
                    {"data_offsets", {end, end + tensor.bytes.size()}}};
    end += tensor.bytes.size();
  }
  std::string text = json_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');  // so that the tensors are aligned
  const std::uint64_t length = text.size();
  if (length > kMaxHeaderBytes) {
    throw DataError("a header of {} bytes would pass the limit of {}", length, kMaxHeaderBytes);
  }
  std::string file(reinterpret_cast<const char*>(&length), kLengthBytes);
  file.reserve(kLengthBytes + length + end);
  file += text;
  for (const auto& [name, tensor] : tensors) file += tensor.bytes;
  return file;
}

}  // namespace specconv::io
