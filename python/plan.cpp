// specconv._core.Plan: one convolution's plan, for the CPU or a GPU.
#include "conv/plan.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>

#include <bit>
#include <memory>
#include <numeric>

#include "arguments.hpp"
#include "host/pages.hpp"
#include "interrupts.hpp"
#include "kernels/precision.hpp"
#include "module.hpp"

namespace specconv::python {
namespace {

using host::call_or_throw;

// A tensor is an array, which is checked against the plan, or an address, which the caller has
// checked. PyTorch gives tensors and streams as addresses. 0 leaves a tensor out.
using Address = std::uintptr_t;
using Source = std::variant<Address, nb::ndarray<nb::ro, nb::device::cpu>>;
using Target = std::variant<Address, nb::ndarray<nb::device::cpu>>;
using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig>;

class Plan {
 public:
  // Every tensor that the passes use needs a strided layout.
  Plan(nb::handle problem, nb::handle layouts, sc_passes passes, nb::handle wanted,
       const std::optional<nb::capsule>& create_on_gpu)
      : problem_(read_problem(problem)), passes_(passes), is_on_gpu_(create_on_gpu.has_value()) {
    read_layouts(layouts, problem_);
    const sc_conv_options options = read_options(wanted, passes);
    call_or_throw(sc_conv_output_shape, &problem_, output_shape_);
    auto* create = &sc_conv_plan_create;
    if (create_on_gpu) create = reinterpret_cast<decltype(create)>(create_on_gpu->data());
    sc_conv_plan* plan = nullptr;
    call_or_throw(create, &problem_, &options, &plan);
    plan_.reset(plan);
    // This many products take one core a tenth of a second or more.
    constexpr double kManyProducts = 1e10;
    may_take_long_ = elements(output_shape_) * elements(problem_.weight_shape, 1) > kManyProducts;
  }

  std::size_t workspace_bytes() const { return sc_conv_workspace_bytes(plan_.get()); }
  std::size_t prepared_bytes() const { return sc_conv_prepared_bytes(plan_.get()); }

  nb::tuple describe(sc_passes pass) const {
    sc_conv_pass_info info = SC_CONV_PASS_INFO_INIT;
    call_or_throw(sc_conv_describe, plan_.get(), pass, &info);
    const sc_conv_plan& plan = *plan_;
    const bool rounds_to_int16 = plan.device == nullptr && pass != SC_PASS_BIAS_GRAD &&
                                 plan.has_sweep(pass) && plan.sweep_of(pass).int16() != nullptr;
    return nb::make_tuple(sc_algorithm_name(info.algorithm), as_tuple(info.tile, problem_.rank),
                          info.estimated_cycles, rounds_to_int16);
  }

  void prepare(const Source& weight, const Bytes& prepared) const {
    const void* source = data(weight, problem_.weight_shape, problem_.weight);
    void* target = prepared_data(prepared);
    compute_on_cpu([&](const sc_context* context, sc_error* error) {
      return sc_conv_prepare(plan_.get(), source, target, prepared_bytes(), context, error);
    });
  }

  void run(const Bytes& prepared, const Source& input, const Source& weight, const Source& bias,
           const Source& output_grad, const Source& input_grad_bias, const Target& output,
           const Target& input_grad, const Target& weight_grad, const Target& bias_grad,
           Address gpu_workspace, Address gpu_stream) const {
    sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
    tensors.input = data(input, problem_.input_shape, problem_.input);
    tensors.weight = data(weight, problem_.weight_shape, problem_.weight);
    tensors.output = data(output, output_shape_, problem_.output);
    tensors.input_grad = data(input_grad, problem_.input_shape, problem_.input_grad);
    tensors.weight_grad = data(weight_grad, problem_.weight_shape, problem_.weight_grad);
    tensors.output_grad = data(output_grad, output_shape_, problem_.output_grad);
    tensors.bias = vector_data(bias, output_shape_[1]);
    tensors.bias_grad = vector_data(bias_grad, output_shape_[1]);
    tensors.input_grad_bias = vector_data(input_grad_bias, problem_.input_shape[1]);
    tensors.prepared = prepared_data(prepared);
    is_on_gpu_ ? run_on_gpu(tensors, gpu_workspace, gpu_stream) : run_on_cpu(tensors);
  }

 private:
  double elements(const int64_t* shape, int first_axis = 0) const {
    return std::accumulate(shape + first_axis, shape + 2 + problem_.rank, 1.0, std::multiplies());
  }

  template <class Tensor>
  void* checked_data(const Tensor& tensor, std::size_t axes, const int64_t* shape,
                     const int64_t* strides) const {
    if (const auto* address = std::get_if<Address>(&tensor)) return std::bit_cast<void*>(*address);
    const auto& array = std::get<1>(tensor);
    if (!array.is_valid()) return nullptr;
    using Code = nb::dlpack::dtype_code;
    const nb::dlpack::dtype planned{
        static_cast<std::uint8_t>(problem_.dtype == SC_BFLOAT16 ? Code::Bfloat : Code::Float),
        static_cast<std::uint8_t>(8 * bytes_of(problem_.dtype)), 1};
    bool as_planned = array.ndim() == axes && array.dtype() == planned;
    for (std::size_t axis = 0; as_planned && axis < axes; ++axis) {
      // NumPy and PyTorch may give any stride for an axis of length 1, or an empty array.
      const bool stride_matters = shape[axis] > 1 && array.size() > 0;
      as_planned = array.shape_ptr()[axis] == shape[axis] &&
                   (!stride_matters || array.stride(axis) == strides[axis]);
    }
    if (!as_planned) throw nb::value_error("an array's type, shape or strides are not the plan's");
    return const_cast<void*>(array.data());
  }

  template <class Tensor>
  void* data(const Tensor& tensor, const int64_t* shape, const sc_layout& layout) const {
    return checked_data(tensor, 2 + problem_.rank, shape, layout.strides);
  }

  template <class Tensor>
  void* vector_data(const Tensor& tensor, int64_t length) const {
    const int64_t stride = 1;
    return checked_data(tensor, 1, &length, &stride);
  }

  void* prepared_data(const Bytes& prepared) const {
    if (!prepared.is_valid()) return nullptr;
    if (prepared.size() != prepared_bytes()) {
      throw nb::value_error("the prepared kernels are not this plan's");
    }
    return prepared.data();
  }

  template <class Call>
  void compute_on_cpu(Call call) const {
    call_interruptibly([&](host::Stop stop) {
      sc_context context = SC_CONTEXT_INIT;
      call_or_throw(sc_host_context, workspace_bytes(), &context);
      context.should_stop = stop.should_stop;
      context.stop_argument = stop.argument;
      const auto run = [&] { call_or_throw(call, &context); };
      // While it waits at OpenMP's barrier, this thread cannot see Ctrl-C. Our own threads let it.
      may_take_long_ ? host::with_standby_threads(run, host::thread_count(), stop) : run();
    });
  }

  void run_on_cpu(const sc_conv_tensors& tensors) const {
    const auto bytes_in = [&](const int64_t* shape) {
      return static_cast<std::size_t>(elements(shape)) * bytes_of(problem_.dtype);
    };
    host::advise_huge_pages(tensors.output, bytes_in(output_shape_));
    host::advise_huge_pages(tensors.input_grad, bytes_in(problem_.input_shape));
    host::advise_huge_pages(tensors.weight_grad, bytes_in(problem_.weight_shape));
    compute_on_cpu([&](const sc_context* context, sc_error* error) {
      return sc_conv_run(plan_.get(), passes_, &tensors, context, error);
    });
  }

  void run_on_gpu(const sc_conv_tensors& tensors, Address workspace, Address stream) const {
    sc_context context = SC_CONTEXT_INIT;
    context.workspace = std::bit_cast<void*>(workspace);
    context.workspace_bytes = workspace_bytes();
    context.stream = std::bit_cast<void*>(stream);
    const nb::gil_scoped_release unlocked;  // a full queue makes a launch wait
    call_or_throw(sc_conv_run, plan_.get(), passes_, &tensors, &context);
  }

  sc_conv_problem problem_;
  sc_passes passes_;
  bool is_on_gpu_;
  bool may_take_long_ = false;
  int64_t output_shape_[2 + SC_MAX_RANK] = {};
  std::unique_ptr<sc_conv_plan, void (*)(sc_conv_plan*)> plan_{nullptr, &sc_conv_plan_destroy};
};

// Without noconvert, a result could be written to a temporary copy.
auto tensor(const char* name) { return nb::arg(name).noconvert().none() = 0; }

}  // namespace

void define_plan(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<nb::handle, nb::handle, sc_passes, nb::handle, std::optional<nb::capsule>>(),
           "problem"_a, "layouts"_a, "passes"_a, "options"_a, "create_on_gpu"_a = nb::none())
      .def_prop_ro("workspace_bytes", &Plan::workspace_bytes)
      .def_prop_ro("prepared_bytes", &Plan::prepared_bytes)
      .def("describe", &Plan::describe)
      .def("prepare", &Plan::prepare, "weight"_a.noconvert(), "prepared"_a.noconvert())
      .def("run", &Plan::run, "prepared"_a.noconvert() = nb::none(), tensor("input"),
           tensor("weight"), tensor("bias"), tensor("output_grad"), tensor("input_grad_bias"),
           tensor("output"), tensor("input_grad"), tensor("weight_grad"), tensor("bias_grad"),
           "gpu_workspace"_a = 0, "gpu_stream"_a = 0);
}

}  // namespace specconv::python
