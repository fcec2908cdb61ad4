#include "ops/onnx/call.hpp"

#include "base/text.hpp"
#include "ops/onnx/arrays.hpp"
#include "ops/typed.hpp"

namespace specconv::onnx {

bool Call::require_known(std::size_t i) const {
  if (!input(i).is_constant()) {
    unsupported() << "needs input " << i
                  << " to follow from constants and shapes, but it depends on the data";
  }
  return ok();
}

Value& Call::widened(Value& value) {
  output_half = is_half(value.type) ? value.type : 0;
  return output_half != 0 ? cast(builder, value, builder.real_type()) : value;
}

Numbers Call::known(std::size_t i) const {
  return optional(i) != nullptr && require_known(i) ? Numbers(input(i)) : Numbers();
}

sc_attribute Call::find(const char* name) {
  for (std::int64_t i = 0; i < node_.attribute_count && ok(); ++i) {
    const sc_attribute attribute = element_of(builder, node_.attributes, i, "an attribute");
    if (attribute.name == nullptr || !same(attribute.name, name)) continue;
    read_ |= std::uint64_t{1} << i;
    return attribute;
  }
  return {};
}

bool Call::has(const char* name) { return find(name).name != nullptr; }

Numbers Call::numbers(const char* name) {
  const sc_attribute attribute = find(name);
  if (attribute.count > 0 && attribute.count <= kMostElements) {
    if (attribute.ints != nullptr) return {SC_ELEMENT_INT64, attribute.ints, attribute.count};
    if (attribute.reals != nullptr) return {SC_ELEMENT_FLOAT64, attribute.reals, attribute.count};
  }
  if (attribute.count != 0 || attribute.text != nullptr || attribute.tensor != nullptr) {
    invalid() << "needs numbers for " << name;
  }
  return {};
}

Number Call::single(const char* name, Number otherwise) {
  if (!has(name)) return otherwise;
  const Numbers all = numbers(name);
  if (all.size() == 1) return all.at(0);
  invalid() << "needs one number for " << name;
  return otherwise;
}

std::int64_t Call::integer(const char* name, std::int64_t otherwise) {
  return single(name, otherwise).integer;
}

double Call::real(const char* name, double otherwise) {
  const double number = single(name, otherwise).real;
  return builder.real_type() == SC_ELEMENT_FLOAT32 ? static_cast<float>(number) : number;
}

Value* Call::tensor(const char* name) {
  const sc_attribute attribute = find(name);
  if (attribute.name == nullptr) return nullptr;
  return &widened(borrow(builder, element_of(builder, attribute.tensor, 0, name)));
}

const char* Call::text(const char* name) {
  const sc_attribute attribute = find(name);
  if (attribute.name != nullptr && attribute.text == nullptr)
    invalid() << "needs a text for " << name;
  return attribute.text;
}

int Call::choice(const char* name, std::initializer_list<const char*> words) {
  const char* const given = text(name);
  if (given == nullptr) return 0;
  for (const char* const& word : words) {
    if (same(given, word)) return static_cast<int>(&word - words.begin());
  }
  unsupported() << "with " << name << " \"" << given << "\" is not supported";
  return 0;
}

void Call::refuse_unread_attributes() {
  for (std::int64_t i = 0; i < node_.attribute_count && ok(); ++i) {
    if ((read_ >> i & 1) != 0) continue;
    const char* const name = element_of(builder, node_.attributes, i, "an attribute").name;
    unsupported() << "with the attribute \"" << (name != nullptr ? name : "")
                  << "\" is not supported";
  }
}

int Call::axis(std::int64_t number, int rank) const {
  if (number >= -rank && number < rank)
    return static_cast<int>(number < 0 ? number + rank : number);
  misshapen() << "names axis " << number << " of a tensor with " << rank;
  return 0;
}

Axes Call::axes(const Numbers& numbers, int rank) const {
  Axes all = 0;
  for (std::int64_t i = 0; i < numbers.size() && ok(); ++i) {
    const int one = axis(numbers[i], rank);
    if (has_axis(all, one)) invalid() << "names axis " << one << " twice";
    all |= 1U << one;
  }
  return ok() ? all : 0;
}

Shape Call::shape(const Numbers& sizes) const {
  Shape result;
  for (std::int64_t i = 0; i < sizes.size() && ok(); ++i) builder.push(result, sizes[i]);
  return result;
}

}  // namespace specconv::onnx
