#include "support/tensor.hpp"

#include <algorithm>
#include <numeric>

#include "support/element.hpp"

namespace conv_test {
namespace {

// Outermost first.
std::vector<int> axis_order(int count, Layout layout, Random& random) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  const bool either = layout == Layout::kReversed || layout == Layout::kBroadcast;
  if (layout == Layout::kChannelsLast || layout == Layout::kPaddedLast ||
      (either && random.one_in(2))) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  } else if (layout == Layout::kBatchLast) {
    std::rotate(order.begin(), order.begin() + 1, order.end());
  } else if (layout == Layout::kShuffled) {
    for (int i = count - 1; i > 0; --i) std::swap(order[i], order[random.between(0, i)]);
  }
  return order;
}

std::int32_t kind_of(Layout layout) {
  if (layout == Layout::kDefault) return SC_LAYOUT_DEFAULT;
  if (layout == Layout::kChannelsFirst) return SC_LAYOUT_CHANNELS_FIRST;
  return layout == Layout::kChannelsLast ? SC_LAYOUT_CHANNELS_LAST : SC_LAYOUT_STRIDED;
}

}  // namespace

const char* layout_name(Layout layout) {
  static constexpr const char* kNames[] = {"kDefault",   "kChannelsFirst", "kChannelsLast",
                                           "kBatchLast", "kPaddedFirst",   "kPaddedLast",
                                           "kShuffled",  "kReversed",      "kBroadcast"};
  return kNames[static_cast<int>(layout)];
}

Arrangement arrange(const Sizes& sizes, Layout layout, Random& random) {
  const auto count = static_cast<int>(sizes.size());
  const std::vector<int> order = axis_order(count, layout, random);
  const bool gaps = layout == Layout::kPaddedFirst || layout == Layout::kPaddedLast ||
                    layout == Layout::kShuffled;
  const std::int64_t chosen_axis = random.between(0, count - 1);
  Sizes strides(count);
  std::int64_t span = layout == Layout::kShuffled ? random.between(1, 2) : 1;
  for (int i = count - 1; i >= 0; --i) {
    const int axis = order[i];
    if (layout == Layout::kBroadcast && axis == chosen_axis) continue;
    const bool reversed = layout == Layout::kReversed && (axis == chosen_axis || random.one_in(2));
    strides[axis] = reversed ? -span : span;
    span = span * std::max<std::int64_t>(sizes[axis], 1) + (gaps ? random.between(0, 3) : 0);
  }
  return {sizes, strides, kind_of(layout)};
}

sc_layout Arrangement::for_problem() const {
  sc_layout layout = {kind, {}};
  if (kind == SC_LAYOUT_STRIDED) std::copy(strides.begin(), strides.end(), layout.strides);
  return layout;
}

Sizes Arrangement::offsets() const {
  Sizes offsets = {0};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Sizes finer;
    finer.reserve(offsets.size() * sizes[axis]);
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < sizes[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Tensor::Tensor(const Arrangement& arrangement, sc_dtype dtype, const Placement& placement)
    : offsets_(arrangement.offsets()), dtype_(dtype), poison_(placement.poison) {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  for (std::int64_t& offset : offsets_) {
    offset *= element_bytes(dtype);
    begin = std::min(begin, offset);
    end = std::max(end, offset + element_bytes(dtype));
  }
  buffer_.reset(end - begin, placement);
  origin_ = buffer_.data() - begin;
}

void Tensor::fill(const Values& values) {
  for (std::size_t i = 0; i < offsets_.size(); ++i) {
    store_element(dtype_, values.at(i), origin_ + offsets_[i]);
  }
  buffer_.make_read_only();
}

Values Tensor::values() const {
  Values values;
  values.reserve(offsets_.size());
  for (const std::int64_t offset : offsets_) {
    values.push_back(load_element(dtype_, origin_ + offset));
  }
  return values;
}

bool Tensor::untouched() const {
  const std::byte* begin = buffer_.data();
  return std::all_of(begin, begin + buffer_.bytes(), [&](std::byte b) { return b == poison_; });
}

bool Tensor::gaps_and_guards_intact() const {
  if (!buffer_.guards_intact()) return false;
  if (buffer_.bytes() == offsets_.size() * element_bytes(dtype_)) return true;
  std::vector<std::byte> gaps(buffer_.data(), buffer_.data() + buffer_.bytes());
  for (const std::int64_t offset : offsets_) {
    std::fill_n(&gaps[origin_ + offset - buffer_.data()], element_bytes(dtype_), poison_);
  }
  return std::all_of(gaps.begin(), gaps.end(), [&](std::byte b) { return b == poison_; });
}

}  // namespace conv_test
