// specconv._core.Model and Pending: a graph that runs, and its backward pass.
#include "host/model/model.hpp"

#include <nanobind/stl/vector.h>

#include "graph.hpp"
#include "interrupts.hpp"
#include "module.hpp"

namespace specconv::python {
namespace {

using Output = nb::ndarray<nb::c_contig, nb::device::cpu>;

void make_model(host::Model* memory, nb::handle graph, int threads, const nb::str& algorithm,
                std::size_t prepared_cap_bytes, std::vector<std::uint8_t> wants_gradient) {
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.algorithm = algorithm_named(algorithm);
  options.prepared_cap_bytes = prepared_cap_bytes;
  options.dtype = field<int>(graph, "real") == SC_ELEMENT_FLOAT64 ? SC_FLOAT64 : SC_FLOAT32;
  options.precision = field<int>(graph, "precision");
  sc_machine machine = SC_MACHINE_INIT;
  if (threads != 0) {
    host::call_or_throw(sc_host_machine, &machine);
    machine.threads = threads;
    options.machine = &machine;
  }
  new (memory) host::Model(from_python(graph), &options, std::move(wants_gradient));
}

// The arrays of one call, and its plan.
struct Call {
  Call(host::Model& model, const nb::list& given) {
    if (std::ssize(given) != model.graph().input_count)
      throw nb::value_error("an input is missing");
    for (const nb::handle array : given)
      inputs.push_back(tensor_of(arrays.emplace_back(nb::cast<Input>(array, false))));
    const nb::gil_scoped_release unlocked;
    plan = model.plan_for(inputs.data());
  }

  std::vector<Input> arrays;
  std::vector<sc_tensor> inputs;
  std::shared_ptr<host::Model::Plan> plan;
};

// New arrays for some of a plan's outputs.
struct Results {
  Results(const host::Model::Plan& plan, std::int64_t first, std::int64_t end,
          const nb::callable& allocate)
      : data(end) {
    for (std::int64_t i = first; i < end; ++i) {
      const sc_tensor wanted = plan.output(i);
      const nb::object result = allocate(wanted.type, as_tuple(wanted.shape, wanted.rank));
      const auto array = nb::cast<Output>(result, false);
      host::advise_huge_pages(data[i] = array.data(), array.nbytes());
      arrays.append(result);
    }
  }

  nb::list arrays;
  std::vector<void*> data;
};

nb::list run(host::Model& model, const nb::list& given, const nb::callable& allocate) {
  const Call call(model, given);
  const Results results(*call.plan, 0, model.graph().output_count, allocate);
  call_interruptibly([&](host::Stop stop) {
    model.run(*call.plan, call.inputs.data(), results.data.data(), stop);
  });
  return results.arrays;
}

// Runs a forward pass, and holds its activations for the backward pass.
class Pending {
 public:
  Pending(host::Model& model, const nb::list& given, const nb::callable& allocate) : model_(model) {
    const Call call(model, given);
    plan_ = call.plan;
    const Results made(*plan_, 0, model.graph().output_count, allocate);
    results_ = made.arrays;
    std::vector<const void*> data;
    data.reserve(call.inputs.size());
    for (const sc_tensor& input : call.inputs) data.push_back(input.data);
    call_interruptibly([&](host::Stop stop) {
      saved_ = model.forward(*plan_, data.data(), made.data.data(), stop);
    });
  }

  nb::object take_results() { return std::move(results_); }

  std::vector<bool> reads() const {
    std::vector<bool> all(model_.graph().input_count + model_.graph().output_count);
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i] = plan_->backward_reads(static_cast<std::int64_t>(i));
    return all;
  }

  nb::list backward(const nb::list& given, bool retains, const nb::callable& allocate) {
    const host::Model::Saved saved = retains ? saved_ : std::move(saved_);
    if (!saved)
      throw std::runtime_error(
          "the backward pass has already run; give it retain_graph=True the first time");
    const std::vector<bool> is_read = reads();
    const std::int64_t inputs = model_.graph().input_count;
    std::vector<Input> arrays;
    std::vector<const void*> data(is_read.size());
    for (std::int64_t i = 0; i < std::ssize(is_read); ++i) {
      if (!is_read[i]) continue;
      const sc_tensor array = tensor_of(arrays.emplace_back(nb::cast<Input>(given[i], false)));
      const sc_tensor output = i >= inputs ? plan_->output(i - inputs) : sc_tensor{};
      const std::span<const std::int64_t> planned =
          i >= inputs ? std::span<const std::int64_t>(output.shape, output.rank)
                      : std::span(plan_->input_shape(i));
      if (array.type != plan_->output(0).type ||
          !std::ranges::equal(planned, std::span(array.shape, array.rank))) {
        throw nb::value_error("a tensor has changed its type or shape since the forward pass");
      }
      data[i] = array.data;
    }
    const Results gradients(*plan_, model_.graph().output_count, plan_->output_count(), allocate);
    call_interruptibly([&](host::Stop stop) {
      model_.backward(*plan_, saved, retains, data.data(), gradients.data.data(), stop);
    });
    return gradients.arrays;
  }

 private:
  host::Model& model_;
  std::shared_ptr<host::Model::Plan> plan_;
  host::Model::Saved saved_;
  nb::object results_;
};

nb::list profiles(const host::Model& model) {
  nb::list all;
  for (const host::Profile& profile : model.profiles()) {
    nb::list steps;
    for (const host::Profile::Step& step : profile.steps) {
      steps.append(nb::make_tuple(as_text(step.name), as_text(step.work), as_text(step.method),
                                  step.shape, step.seconds, step.is_backward));
    }
    all.append(nb::make_tuple(profile.runs, steps));
  }
  return all;
}

}  // namespace

void define_model(nb::module_& module) {
  nb::class_<Pending>(module, "Pending")
      .def(nb::init<host::Model&, const nb::list&, const nb::callable&>(), nb::keep_alive<1, 2>())
      .def("take_results", &Pending::take_results)
      .def("reads", &Pending::reads)
      .def("backward", &Pending::backward);
  nb::class_<host::Model>(module, "Model", nb::is_weak_referenceable())
      .def("__init__", &make_model, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg("wants_gradient") = nb::list())
      .def("run", &run)
      .def("profiles", &profiles)
      .def("reset_profiles", &host::Model::reset_profiles)
      .def_prop_ro("plans_made", [](const host::Model& model) { return model.planning().plans; })
      .def_prop_ro("planning_seconds",
                   [](const host::Model& model) { return model.planning().seconds; })
      .def_prop_ro("prepared_bytes", &host::Model::prepared_bytes);
}

}  // namespace specconv::python
