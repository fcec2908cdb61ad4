// Convolution and pooling.
#include "ops/onnx/lowering.hpp"
#include "ops/typed.hpp"

namespace specconv::onnx {
namespace {

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

class WindowReader {
 public:
  explicit WindowReader(Call& call)
      : call_(call),
        auto_pad_(static_cast<AutoPad>(
            call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
    const Shape& input = call.input().shape;
    if (input.rank < 3 || input.rank > 2 + SC_MAX_RANK) {
      call.misshapen() << "needs samples, channels and 1 to 3 more axes, not " << input;
      return;
    }
    window.rank = input.rank - 2;
    for (int a = 0; a < window.rank; ++a) {
      window.axis[a] = {number("kernel_shape", a, 1), number("strides", a, 1),
                        number("dilations", a, 1), number("pads", a, 0, 2),
                        number("pads", window.rank + a, 0, 2)};
    }
  }

  // One of a list with `per_axis` numbers for each axis. Its least value is its default too.
  std::int64_t number(const char* name, int index, std::int64_t least, int per_axis = 1) {
    const Numbers list = call_.numbers(name);
    if (list.empty()) return least;
    const int count = per_axis * window.rank;
    if (list.size() == count && list[index] >= least && list[index] <= kLargest) return list[index];
    call_.invalid() << "needs " << count << " numbers from " << least << " to " << kLargest
                    << " for " << name;
    return least;
  }

  void take_taps_from(const Shape& weights) {
    const bool is_stated = !call_.numbers("kernel_shape").empty();
    bool fits = weights.rank == 2 + window.rank && weights.elements() > 0;
    for (int a = 0; fits && a < window.rank; ++a) {
      fits = !is_stated || window.axis[a].taps == weights[2 + a];
      window.axis[a].taps = weights[2 + a];
    }
    if (!fits)
      call_.misshapen() << "has weights of " << weights << ", which do not suit its window";
  }

  bool keeps_size() const { return auto_pad_ >= AutoPad::kSameUpper; }

  void share_padding(Window::Axis& axis, std::int64_t total) const {
    axis.before = auto_pad_ == AutoPad::kSameUpper ? total / 2 : total - total / 2;
    axis.after = total - axis.before;
  }

  // The input's shape, with the window's places as its image. If it may pass the end, an axis can
  // have one window that does so by less than a stride.
  Shape slide(Shape shape, bool may_pass_end = false, bool rounds_up = false) {
    for (int a = 0; a < window.rank && call_.ok(); ++a) {
      Window::Axis& axis = window.axis[a];
      const std::int64_t size = shape[2 + a];
      if (keeps_size()) {
        const std::int64_t spanned = (ceil_div(size, axis.stride) - 1) * axis.stride + axis.reach();
        share_padding(axis, greater<std::int64_t>(spanned - size, 0));
      }
      const std::int64_t room = axis.before + size + axis.after - axis.reach();
      const bool overhangs = rounds_up && auto_pad_ == AutoPad::kNotSet;
      if (size == 0 || room <= (overhangs || may_pass_end ? -axis.stride : -1)) {
        call_.misshapen() << "has a window of " << axis.reach() << " that does not fit in axis "
                          << 2 + a << " of " << call_.input().shape;
      }
      std::int64_t last = overhangs ? ceil_div(room, axis.stride) : room / axis.stride;
      if (overhangs && last * axis.stride >= size + axis.before) --last;
      shape[2 + a] = last + 1;
    }
    return shape;
  }

  Window window;

 private:
  static constexpr std::int64_t kLargest = 1 << 30;

  Call& call_;
  AutoPad auto_pad_;
};

// If the value is another with borders of zeros, widens the window's padding and gives that one.
Value* strip_zeros(const Value& value, Window& window) {
  const Node* const concat = written_by(kConcat, value);
  if (concat == nullptr) return nullptr;
  const int axis = concat->attributes<Concat>().axis;
  if (axis < 2) return nullptr;
  Window::Axis padded = window.axis[axis - 2];
  Value* inner = nullptr;
  for (const Use& use : concat->inputs) {
    double number = 0;
    if (is_uniform(*use.value, number) && number == 0) {
      (inner == nullptr ? padded.before : padded.after) += use.value->shape[axis];
    } else if (inner == nullptr && use.value->shape[axis] > 0) {
      inner = use.value;
    } else {
      return nullptr;
    }
  }
  if (inner != nullptr) window.axis[axis - 2] = padded;
  return inner;
}

// Squeeze-and-excitation scales each channel of a sample. If the weights are far fewer than its
// pixels, they take the scale instead, which saves a pass over the image.
void move_scale_to_weights(Builder& builder, Value*& x, Value*& weights) {
  constexpr std::int64_t kPassesOverWeights = 8;
  const Node* const product = written_by(kMap, *x);
  if (product == nullptr || product->attributes<Formula>().binary != Binary::kMul ||
      product->has_input(kC) || weights->shape.channels() != x->shape.channels() ||
      kPassesOverWeights * weights->shape.elements() > x->shape.elements()) {
    return;
  }
  for (const int side : {0, 1}) {
    Value &image = product->input(side), &scale = product->input(1 - side);
    if (image.shape != x->shape || scale.shape != collapsed(x->shape, ~2U) || scale.is_constant())
      continue;
    weights = &combine(builder, Binary::kMul, *weights, scale);
    if (builder.ok()) weights->producer->label = product->label;
    x = &image;
    return;
  }
}

Value& convolve(Call& call, const Conv& conv, Value& x, Value& weights, const Shape& shape) {
  Builder& builder = call.builder;
  Value* bias = call.optional(2);
  if (bias != nullptr) bias = &along_channels(builder, *bias, Value{shape});
  return builder.compute(kConv, {&x, &weights, nullptr, bias}, &conv, shape);
}

// Whether the input's channels are those of the weights.
bool check_groups(Call& call, std::int64_t groups, std::int64_t channels) {
  const Shape &input = call.input().shape, &weights = call.input(1).shape;
  if (groups < 1 || groups > weights[0] || weights[0] % groups != 0 ||
      channels != input.channels()) {
    call.misshapen() << "has an input of " << input << " for weights of " << weights << " in "
                     << groups << (groups == 1 ? " group" : " groups");
  }
  return call.ok();
}

std::int64_t read_groups(Call& call) {
  return clamped<std::int64_t>(call.integer("group", 1), 0, kMostElements);
}

Value& conv(Call& call) {
  const Shape& weights = call.input(1).shape;
  const std::int64_t groups = read_groups(call);
  WindowReader reader(call);
  reader.take_taps_from(weights);
  if (!check_groups(call, groups, groups * weights[1])) return call.builder.nothing();
  Value* x = &call.input();
  Shape shape = reader.slide(x->shape);
  shape[1] = weights[0];
  while (Value* inner = strip_zeros(*x, reader.window)) x = inner;
  Value* kernels = &call.input(1);
  move_scale_to_weights(call.builder, x, kernels);
  return convolve(call, {Conv::Kind::kForward, reader.window, groups}, *x, *kernels, shape);
}

// Where a transposed convolution's windows tile its output, and its few channels would leave half
// of a vector empty, each tap becomes channels of a pointwise layer. Otherwise this is null.
Value* spread_pointwise(Call& call, const Window& window, const Shape& result) {
  Builder& builder = call.builder;
  const int few_channels = builder.target().machine.isa == SC_ISA_AVX512 ? 8 : 4;
  Value &x = call.input(), &weights = call.input(1);
  bool tiles = call.ok() && !builder.is_training() && !builder.is_quantized &&
               result.channels() <= few_channels && weights.shape[1] == result.channels() &&
               weights.shape.pixels() > 1;
  for (int a = 0; a < window.rank; ++a) {
    const Window::Axis& axis = window.axis[a];
    tiles = tiles && axis.taps == axis.stride && axis.reach() == axis.taps && axis.before == 0 &&
            result[2 + a] == x.shape[2 + a] * axis.taps;
  }
  if (!tiles) return nullptr;
  Shape wide = x.shape, filters = collapsed(weights.shape, ~0U), parts = result;
  filters[0] = wide[1] = weights.shape.sample_elements();
  filters[1] = x.shape.channels();
  int order[kMaxRank] = {0, 1};
  for (int a = 0; a < window.rank; ++a) {
    parts[2 + a] = window.axis[a].taps;
    builder.push(parts, x.shape[2 + a]);
    order[2 + 2 * a] = 2 + window.rank + a, order[3 + 2 * a] = 2 + a;
  }
  Value& rows = swap_last_axes(builder, reshape(builder, weights, {filters[1], filters[0]}));
  Value* bias = call.optional(2);
  if (bias != nullptr) {
    Value& each = expand(builder, along_channels(builder, *bias, Value{result}),
                         collapsed(weights.shape, 1U));
    bias = &reshape(builder, each, collapsed(wide, ~2U));
  }
  const Conv pointwise{.window = {.rank = window.rank}};
  Value& y = builder.compute(kConv, {&x, &reshape(builder, rows, filters), nullptr, bias},
                             &pointwise, wide);
  return &reshape(builder, transpose(builder, reshape(builder, y, parts), order), result);
}

Value& conv_transpose(Call& call) {
  const Shape& weights = call.input(1).shape;
  const std::int64_t groups = read_groups(call);
  WindowReader reader(call);
  reader.take_taps_from(weights);
  if (!check_groups(call, groups, weights[0])) return call.builder.nothing();
  Shape shape = call.input().shape;
  shape[1] = groups * weights[1];
  const Numbers asked = call.numbers("output_shape");
  const int rank = reader.window.rank;
  if (!asked.empty() && asked.size() != rank && asked.size() != 2 + rank) {
    return call.invalid() << "needs " << rank << " numbers for output_shape";
  }
  for (int a = 0; a < rank; ++a) {
    Window::Axis& axis = reader.window.axis[a];
    std::int64_t& size = shape[2 + a];
    const std::int64_t reached = (size - 1) * axis.stride + axis.reach();
    const std::int64_t whole = reached + reader.number("output_padding", a, 0);
    if (!asked.empty() || reader.keeps_size()) {
      size = asked.empty()
                 ? size * axis.stride
                 : clamped<std::int64_t>(asked[asked.size() - rank + a], 0, kMostElements + 1);
      reader.share_padding(axis, greater<std::int64_t>(whole - size, 0));
    } else {
      size = whole - axis.before - axis.after;
    }
    // A forward convolution of this output, with the same window, must give the input's size.
    const std::int64_t unreached = axis.before + size - reached;
    if (unreached >= axis.stride) {
      return (asked.empty() ? call.unsupported() : call.misshapen())
             << "cannot add a whole stride to its output";
    }
    axis.after = greater<std::int64_t>(-unreached, 0);
  }
  if (Value* y = spread_pointwise(call, reader.window, shape)) return *y;
  return convolve(call, {Conv::Kind::kTransposed, reader.window, groups}, call.input(),
                  call.input(1), shape);
}

template <bool kTakesMaximum>
Value& pool(Call& call) {
  call.has("storage_order");
  if (call.numbers("kernel_shape").empty()) return call.invalid() << "needs a kernel_shape";
  WindowReader reader(call);
  const bool counts_padding = call.flag("count_include_pad");
  // ONNX Runtime's opsets disagree on whether the cells past the end then count.
  const Shape shape = reader.slide(call.input().shape, !counts_padding, call.flag("ceil_mode"));
  const Pooling pooling{reader.window, kTakesMaximum, counts_padding};
  Builder& builder = call.builder;
  const sc_element_type type = call.input().type;
  Value& x =
      element_bytes(type) == 1 ? cast(builder, call.input(), builder.real_type()) : call.input();
  return cast(builder, builder.compute(kPool, {&x}, &pooling, shape), type);
}

constexpr Lowering kAll[] = {
    {"AveragePool", 1, 1, pool<false>},
    {"Conv", 2, 3, conv},
    {"ConvTranspose", 2, 3, conv_transpose},
    {"MaxPool", 1, 1, pool<true>},
};

}  // namespace

constinit const Family kWindows = {"windows", kAll};

}  // namespace specconv::onnx
