#include "arguments.hpp"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>
#include <vector>

#include "base/text.hpp"

namespace specconv::python {
namespace {

// Copies a tuple of integers, and returns its length.
int read_sizes(nb::handle tuple, std::span<int64_t> target) {
  std::vector<int64_t> values;
  if (!nb::try_cast(tuple, values)) throw nb::value_error("a size does not fit in 64 bits");
  if (values.size() > target.size()) throw nb::value_error("a convolution has 1 to 3 spatial axes");
  std::copy(values.begin(), values.end(), target.begin());
  return static_cast<int>(values.size());
}

}  // namespace

nb::str as_text(std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it
  PyObject* const text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace");
  return nb::steal<nb::str>(text);
}

sc_algorithm algorithm_named(nb::handle name) {
  const nb::str wanted(name);
  sc_algorithm found = 0;
  while (sc_algorithm_name(found) != nullptr && !same(sc_algorithm_name(found), wanted.c_str()))
    ++found;
  return found;
}

sc_conv_problem read_problem(nb::handle source) {
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  const int item_bytes = field<int>(source, "item_bytes");
  problem.dtype = item_bytes == 8 ? SC_FLOAT64 : SC_FLOAT32;
  if (item_bytes == 2) problem.dtype = field<bool>(source, "is_float16") ? SC_FLOAT16 : SC_BFLOAT16;
  problem.rank = read_sizes(source.attr("input_shape"), problem.input_shape) - 2;
  read_sizes(source.attr("weight_shape"), problem.weight_shape);
  read_sizes(source.attr("stride"), problem.stride);
  read_sizes(source.attr("dilation"), problem.dilation);
  read_sizes(source.attr("padding_before"), problem.padding_before);
  read_sizes(source.attr("padding_after"), problem.padding_after);
  read_sizes(nb::make_tuple(source.attr("groups")), {&problem.groups, 1});
  return problem;
}

void read_layouts(nb::handle layouts, sc_conv_problem& problem) {
  const auto read = [&](const char* name, sc_layout& layout) {
    const nb::object strides = layouts.attr(name);
    if (strides.is_none()) return;
    layout.kind = SC_LAYOUT_STRIDED;
    read_sizes(strides, layout.strides);
  };
  read("input", problem.input);
  read("weight", problem.weight);
  read("output", problem.output);
  read("input_grad", problem.input_grad);
  read("weight_grad", problem.weight_grad);
  read("output_grad", problem.output_grad);
}

sc_conv_options read_options(nb::handle source, sc_passes passes) {
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  options.passes = passes;
  options.workspace_cap_bytes = field<std::size_t>(source, "workspace_cap_bytes");
  if (field<bool>(source, "prepared")) options.flags |= SC_CONV_PREPARED;
  if (field<bool>(source, "tune")) options.flags |= SC_CONV_TUNE;
  if (field<bool>(source, "transposed")) options.flags |= SC_CONV_TRANSPOSED;
  if (field<bool>(source, "allows_bfloat16")) options.flags |= SC_CONV_ALLOW_BFLOAT16;
  if (field<bool>(source, "allows_int16")) options.flags |= SC_CONV_ALLOW_INT16;
  if (field<bool>(source, "allows_tf32")) options.flags |= SC_CONV_ALLOW_TF32;
  options.algorithm = algorithm_named(source.attr("algorithm"));
  return options;
}

nb::tuple as_tuple(const int64_t* values, int64_t count) {
  nb::list all;
  for (const int64_t value : std::span(values, count)) all.append(value);
  return nb::tuple(all);
}

}  // namespace specconv::python
