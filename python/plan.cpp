#include "plan.hpp"

#include <numeric>

#include "host/pages.hpp"
#include "interrupts.hpp"
#include "kernels/precision.hpp"

namespace specconv::python {
namespace {

template <typename Tensor>
auto checked_data(const Tensor& array, sc_dtype dtype, std::size_t axes, const int64_t* shape,
                  const int64_t* strides) -> decltype(array.data()) {
  if (!array.is_valid()) return nullptr;
  using Code = nb::dlpack::dtype_code;
  const nb::dlpack::dtype planned{
      static_cast<std::uint8_t>(dtype == SC_BFLOAT16 ? Code::Bfloat : Code::Float),
      static_cast<std::uint8_t>(8 * bytes_of(dtype)), 1};
  bool as_planned = array.ndim() == axes && array.dtype() == planned;
  for (std::size_t axis = 0; as_planned && axis < axes; ++axis) {
    // NumPy and PyTorch may give any stride for an axis of length 1, or an empty array.
    const bool stride_matters = shape[axis] > 1 && array.size() > 0;
    as_planned = array.shape_ptr()[axis] == shape[axis] &&
                 (!stride_matters || array.stride(axis) == strides[axis]);
  }
  if (!as_planned) throw nb::value_error("an array's type, shape or strides are not the plan's");
  return array.data();
}

}  // namespace

Plan::Plan(const sc_conv_problem& problem, const sc_conv_options& options)
    : problem_(problem), passes_(options.passes), plan_(nullptr, &sc_conv_plan_destroy) {
  sc_error error;
  check(sc_conv_output_shape(&problem, output_shape_, &error), error);
  // This many products take one core a tenth of a second or more.
  constexpr double kManyProducts = 1e10;
  const auto elements = [&](const int64_t* shape, int first) {
    return std::accumulate(shape + first, shape + 2 + problem.rank, 1.0, std::multiplies());
  };
  may_take_long_ = elements(output_shape_, 0) * elements(problem.weight_shape, 1) > kManyProducts;
  sc_conv_plan* plan = nullptr;
  check(sc_conv_plan_create(&problem, &options, &plan, &error), error);
  plan_.reset(plan);
}

template <typename Tensor>
auto Plan::data(const Tensor& array, const int64_t* shape, const sc_layout& layout) const {
  return checked_data(array, problem_.dtype, 2 + problem_.rank, shape, layout.strides);
}

template <typename Tensor>
auto Plan::vector_data(const Tensor& array, int64_t length) const {
  const int64_t stride = 1;
  return checked_data(array, problem_.dtype, 1, &length, &stride);
}

void* Plan::prepared_data(const Bytes& prepared) const {
  if (!prepared.is_valid()) return nullptr;
  if (prepared.size() != prepared_bytes()) {
    throw nb::value_error("the prepared kernels are not this plan's");
  }
  return prepared.data();
}

template <typename Call>
void Plan::compute(Call call) const {
  sc_error error;
  sc_status status = SC_OK;
  call_interruptibly([&](host::Stop stop) {
    sc_context context = SC_CONTEXT_INIT;
    status = sc_host_context(workspace_bytes(), &context, &error);
    if (status != SC_OK) return;
    context.should_stop = stop.should_stop;
    context.stop_argument = stop.argument;
    const auto run = [&] { status = call(&context, &error); };
    // While it waits at OpenMP's barrier, this thread cannot see Ctrl-C. Our own threads let it.
    may_take_long_ ? host::with_standby_threads(run, host::thread_count(), stop) : run();
  });
  check(status, error);
}

void Plan::prepare(const ConstArray& weight, const Bytes& prepared) const {
  const void* source = data(weight, problem_.weight_shape, problem_.weight);
  void* target = prepared_data(prepared);
  compute([&](const sc_context* context, sc_error* error) {
    return sc_conv_prepare(plan_.get(), source, target, prepared_bytes(), context, error);
  });
}

void Plan::run(const Arrays& arrays) const {
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.input = data(arrays.input, problem_.input_shape, problem_.input);
  tensors.weight = data(arrays.weight, problem_.weight_shape, problem_.weight);
  tensors.output = data(arrays.output, output_shape_, problem_.output);
  tensors.input_grad = data(arrays.input_grad, problem_.input_shape, problem_.input_grad);
  tensors.weight_grad = data(arrays.weight_grad, problem_.weight_shape, problem_.weight_grad);
  tensors.output_grad = data(arrays.output_grad, output_shape_, problem_.output_grad);
  tensors.bias = vector_data(arrays.bias, output_shape_[1]);
  tensors.bias_grad = vector_data(arrays.bias_grad, output_shape_[1]);
  tensors.input_grad_bias = vector_data(arrays.input_grad_bias, problem_.input_shape[1]);
  run_at(tensors, arrays.prepared);
}

void Plan::run_at(sc_conv_tensors tensors, const Bytes& prepared) const {
  tensors.prepared = prepared_data(prepared);
  const auto bytes_of = [&](const int64_t* shape) {
    const std::size_t item_bytes = specconv::bytes_of(problem_.dtype);
    return std::accumulate(shape, shape + 2 + problem_.rank, item_bytes, std::multiplies());
  };
  host::advise_huge_pages(tensors.output, bytes_of(output_shape_));
  host::advise_huge_pages(tensors.input_grad, bytes_of(problem_.input_shape));
  host::advise_huge_pages(tensors.weight_grad, bytes_of(problem_.weight_shape));
  compute([&](const sc_context* context, sc_error* error) {
    return sc_conv_run(plan_.get(), passes_, &tensors, context, error);
  });
}

}  // namespace specconv::python
