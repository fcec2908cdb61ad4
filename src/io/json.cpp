#include "io/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "io/file.hpp"
#include "io/limits.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

[[noreturn]] void refuse(std::string_view key, const Json& value, std::string_view expected) {
  throw DataError("\"{}\" is {} but must be {}", key, valid_utf8(json_text(value).substr(0, 60)),
                  expected);
}

// A first pass over the JSON that builds nothing, and so takes time and memory in proportion to the
// text.
class Inspector : public Json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t /*size*/) override {
    if (open_.size() == kMaxJsonDepth) throw DataError("it nests deeper than {}", kMaxJsonDepth);
    open_.emplace_back();
    return true;
  }

  bool end_object() override {
    open_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    if (!open_.back().insert(name).second) throw DataError("the key \"{}\" is given twice", name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string message = error.what();
    // In a DataError, a semicolon would pass for the start of the next step.
    for (std::size_t at = 0; (at = message.find("; ", at)) != std::string::npos;) message[at] = ',';
    throw DataError("not valid JSON: {}", valid_utf8(message.substr(message.find("] ") + 2, 300)));
  }

 private:
  std::vector<std::set<std::string>> open_;
};

}  // namespace

Json parse_json(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    throw DataError("it is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  }
  Inspector inspector;
  Json::sax_parse(text, &inspector, Json::input_format_t::json, true, true);
  return Json::parse(text, nullptr, true, true);
}

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string valid_utf8(const std::string& text) { return parse_json(json_text(text)); }

std::int64_t as_integer(const Json& value, std::string_view key, std::int64_t least,
                        std::int64_t most) {
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (number != std::floor(number) || number < static_cast<double>(least) ||
      number > static_cast<double>(most)) {
    refuse(key, value, fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<std::int64_t>(number);
}

std::string as_text(const Json& value, std::string_view key) {
  if (!value.is_string()) refuse(key, value, "a string");
  return value;
}

const Json::array_t& as_list(const Json& value, std::string_view key) {
  if (!value.is_array()) refuse(key, value, "a list");
  return value.get_ref<const Json::array_t&>();
}

Fields::Fields(const Json& object) : object_(object) {
  if (!object.is_object()) throw DataError("expected {{...}}, not a JSON {}", object.type_name());
}

void Fields::allow_only(const Words& keys) const {
  for (const auto& [key, value] : object_.get_ref<const Json::object_t&>()) {
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) {
      throw DataError("unknown key \"{}\"; the keys here are {}", key, fmt::join(keys, ", "));
    }
  }
}

const Json* Fields::find(std::string_view key) const {
  const auto found = object_.find(key);
  return found == object_.end() ? nullptr : &*found;
}

const Json& Fields::need(std::string_view key) const {
  if (const Json* value = find(key)) return *value;
  throw DataError("\"{}\" is missing", key);
}

void Fields::get(std::string_view key, bool& result) const {
  if (const Json* value = find(key)) {
    if (!value->is_boolean()) refuse(key, *value, "true or false");
    result = value->get<bool>();
  }
}

void Fields::get(std::string_view key, std::string& result) const {
  if (const Json* value = find(key)) result = as_text(*value, key);
}

void Fields::get(std::string_view key, std::int64_t& result, std::int64_t least,
                 std::int64_t most) const {
  if (const Json* value = find(key)) result = as_integer(*value, key, least, most);
}

void Fields::get(std::string_view key, double& result, double end) const {
  if (const Json* value = find(key)) {
    result = value->is_number() ? value->get<double>() : -1;
    if (result < 0 || result >= end)
      refuse(key, *value, fmt::format("at least 0 and below {}", end));
  }
}

void Fields::get(std::string_view key, std::int32_t& result, const Words& choices) const {
  if (const Json* value = find(key)) {
    const std::string word = lower_case(std::string(trimmed(as_text(*value, key))));
    const auto found = std::find(choices.begin(), choices.end(), word);
    if (found == choices.end())
      refuse(key, *value, fmt::format("one of {}", fmt::join(choices, ", ")));
    result = static_cast<std::int32_t>(found - choices.begin());
  }
}

}  // namespace specconv::io
