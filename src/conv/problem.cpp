#include "conv/problem.hpp"

#include <cstdint>

#include "base/checks.hpp"
#include "base/sized_struct.hpp"

namespace specconv::conv {
namespace {

using std::int64_t;

// These leave room for the tiles that overhang a tensor, and for offsets in bytes.
constexpr bool kIs64Bit = sizeof(Index) == 8;
constexpr int64_t kLargestSize = int64_t{1} << (kIs64Bit ? 30 : 20);
constexpr int64_t kLargestSpan = int64_t{1} << (kIs64Bit ? 52 : 26);

struct Bounded {
  const char* name;
  int64_t value;
  int64_t least;
};

sc_status check_bounds(Bounded number, sc_error* error) {
  if (number.value < number.least) {
    return Failure(error, SC_INVALID_SHAPE)
           << number.name << " is " << number.value << " but must be at least " << number.least;
  }
  if (number.value > kLargestSize) {
    return Failure(error, SC_TOO_LARGE)
           << number.name << " is " << number.value << ", over the limit of " << kLargestSize;
  }
  return SC_OK;
}

sc_status read_channels(const sc_conv_problem& given, Problem& problem, sc_error* error) {
  const int64_t in_channels = given.input_shape[1];
  const int64_t out_channels = given.weight_shape[0];
  const Bounded numbers[] = {{"the batch size", given.input_shape[0], 0},
                             {"the input's channel count", in_channels, 1},
                             {"the weight's output channel count", out_channels, 1},
                             {"the weight's input channel count", given.weight_shape[1], 1},
                             {"groups", given.groups, 1}};
  for (const Bounded& number : numbers) SPECCONV_TRY(check_bounds(number, error));
  const ShapeText weight{given.weight_shape, 2 + given.rank};
  if (const int64_t expected = given.weight_shape[1] * given.groups; in_channels != expected) {
    return Failure(error, SC_INVALID_SHAPE)
           << "input has " << in_channels << (in_channels == 1 ? " channel" : " channels")
           << " but the weight expects " << expected << " (weight " << weight << ", groups "
           << given.groups << ")";
  }
  if (out_channels % given.groups != 0) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the weight's " << out_channels << " output channels do not divide into "
           << given.groups << " groups (weight " << weight << ")";
  }
  problem.batch = static_cast<Index>(given.input_shape[0]);
  problem.groups = static_cast<Index>(given.groups);
  problem.group_inputs = static_cast<Index>(given.weight_shape[1]);
  problem.group_outputs = static_cast<Index>(out_channels / given.groups);
  return SC_OK;
}

sc_status read_axis(const sc_conv_problem& given, int a, Axis& axis, sc_error* error) {
  const int64_t input = given.input_shape[2 + a];
  const int64_t taps = given.weight_shape[2 + a];
  const Bounded numbers[] = {{"a spatial size of the input", input, 1},
                             {"a kernel size of the weight", taps, 1},
                             {"stride", given.stride[a], 1},
                             {"dilation", given.dilation[a], 1},
                             {"padding", given.padding_before[a], 0},
                             {"padding", given.padding_after[a], 0}};
  for (const Bounded& number : numbers) SPECCONV_TRY(check_bounds(number, error));
  const int64_t padded = given.padding_before[a] + input + given.padding_after[a];
  const int64_t window = (taps - 1) * given.dilation[a] + 1;
  SPECCONV_TRY(check_bounds({"a padded image size", padded, 1}, error));
  if (window > padded) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the kernel spans " << window << " points along spatial axis " << a
           << " but the padded input has only " << padded << " (input "
           << ShapeText{given.input_shape, 2 + given.rank} << ", weight "
           << ShapeText{given.weight_shape, 2 + given.rank} << ")";
  }
  axis = {static_cast<Index>(input),
          static_cast<Index>((padded - window) / given.stride[a] + 1),
          static_cast<Index>(taps),
          static_cast<Index>(given.stride[a]),
          static_cast<Index>(given.dilation[a]),
          static_cast<Index>(given.padding_before[a])};
  return SC_OK;
}

class LayoutReader {
 public:
  LayoutReader(const Problem& problem, sc_error* error) : problem_(problem), error_(error) {}

  // Sets the strides of a tensor that already has its sizes.
  sc_status read(const char* name, const sc_layout& layout, TensorLayout& tensor) const {
    double elements = 1;
    for (const Index size : tensor.size) elements *= static_cast<double>(greater<Index>(size, 1));
    if (elements > static_cast<double>(kLargestSpan)) return too_large(name);
    switch (layout.kind) {
      case SC_LAYOUT_DEFAULT:
      case SC_LAYOUT_CHANNELS_FIRST:
        pack({4, 3, 2, 1, 0}, tensor);
        break;
      case SC_LAYOUT_CHANNELS_LAST:
        pack({1, 4, 3, 2, 0}, tensor);
        break;
      case SC_LAYOUT_STRIDED:
        for (int a = 0; a < kTensorAxes; ++a) {
          const int64_t stride =
              tensor.size[a] > 1 ? layout.strides[a < 2 ? a : a - (kAxes - problem_.rank)] : 0;
          if (stride < -kLargestSpan || stride > kLargestSpan) return too_large(name);
          tensor.stride[a] = static_cast<Index>(stride);
        }
        break;
      default:
        return Failure(error_, SC_INVALID_ARGUMENT)
               << "the layout of " << name << " has the unknown kind " << layout.kind;
    }
    if (padded_span(tensor) > static_cast<double>(kLargestSpan)) return too_large(name);
    return SC_OK;
  }

 private:
  static void pack(const int (&innermost_first)[kTensorAxes], TensorLayout& tensor) {
    Index stride = 1;
    for (const int a : innermost_first) {
      tensor.stride[a] = stride;
      stride *= tensor.size[a];
    }
  }

  // Offsets are also worked out, though never used, for points in the padding.
  double padded_span(const TensorLayout& tensor) const {
    double span = 0;
    for (int a = 0; a < kTensorAxes; ++a) {
      Index reach = tensor.size[a];
      if (a >= 2) {
        const Axis& axis = problem_.axis[a - 2];
        reach += (axis.output - 1) * axis.stride + (axis.taps - 1) * axis.dilation;
      }
      const Index step = greater(tensor.stride[a], -tensor.stride[a]);
      span += static_cast<double>(reach) * static_cast<double>(step);
    }
    return span;
  }

  sc_status too_large(const char* name) const {
    return Failure(error_, SC_TOO_LARGE)
           << name << " is too large: it spans more than " << kLargestSpan << " elements";
  }

  const Problem& problem_;
  sc_error* error_;
};

sc_status read_layouts(const sc_conv_problem& given, Problem& p, sc_error* error) {
  const auto [d, h, w] = p.axis;
  const Index out_channels = p.groups * p.group_outputs;
  p.input = p.input_grad = {{p.batch, p.groups * p.group_inputs, d.input, h.input, w.input}, {}};
  p.weight = p.weight_grad = {{out_channels, p.group_inputs, d.taps, h.taps, w.taps}, {}};
  p.output = p.output_grad = {{p.batch, out_channels, d.output, h.output, w.output}, {}};
  const auto or_else = [](const sc_layout& layout, const sc_layout& fallback) {
    return layout.kind == SC_LAYOUT_DEFAULT ? fallback : layout;
  };
  const LayoutReader reader(p, error);
  SPECCONV_TRY(reader.read("input", given.input, p.input));
  SPECCONV_TRY(reader.read("weight", given.weight, p.weight));
  SPECCONV_TRY(reader.read("output", given.output, p.output));
  SPECCONV_TRY(reader.read("input_grad", or_else(given.input_grad, given.input), p.input_grad));
  SPECCONV_TRY(reader.read("weight_grad", or_else(given.weight_grad, given.weight), p.weight_grad));
  return reader.read("output_grad", or_else(given.output_grad, given.output), p.output_grad);
}

}  // namespace

sc_status read_problem(const sc_conv_problem* given, Problem& problem, sc_error* error) {
  sc_conv_problem copy = SC_CONV_PROBLEM_INIT;
  SPECCONV_TRY(read_sized(given, "problem", copy, error));
  SPECCONV_TRY(check_known(copy.dtype >= 0 && copy.dtype < kTypeCount, "dtype", copy.dtype, error));
  if (copy.rank < 1 || copy.rank > SC_MAX_RANK) {
    return Failure(error, SC_INVALID_SHAPE) << "rank is " << copy.rank << " but must be 1, 2 or 3";
  }
  problem.dtype = copy.dtype;
  problem.rank = copy.rank;
  SPECCONV_TRY(read_channels(copy, problem, error));
  for (int a = 0; a < kAxes; ++a) {
    problem.axis[a] = {1, 1, 1, 1, 1, 0};
    const int given_axis = a - (kAxes - copy.rank);
    if (given_axis >= 0) SPECCONV_TRY(read_axis(copy, given_axis, problem.axis[a], error));
  }
  SPECCONV_TRY(read_layouts(copy, problem, error));
  set_types({copy.dtype, copy.dtype, copy.dtype, copy.dtype, copy.dtype}, problem);
  return SC_OK;
}

void set_types(const TensorTypes& types, Problem& problem) {
  problem.input.type = types.input;
  problem.output.type = types.output;
  problem.input_grad.type = types.input_grad;
  problem.output_grad.type = types.output_grad;
  problem.weight.type = problem.weight_grad.type = types.weights;
}

}  // namespace specconv::conv
