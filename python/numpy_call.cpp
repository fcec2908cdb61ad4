// specconv._core.call: a model on NumPy's arrays. A small network takes only microseconds, so an
// array that needs no conversion passes through no code of Python's.
#include <bit>
#include <cstring>

#include "arguments.hpp"
#include "host/model/model.hpp"
#include "interrupts.hpp"
#include "module.hpp"

namespace specconv::python {
namespace {

// Holds an array's memory in place.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  // False, with no error set, unless the array is aligned, and dense in C's order.
  bool open(nb::handle array) {
    PyBuffer_Release(&view_);
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_ND) == 0)
      return view_.len == 0 || reinterpret_cast<std::uintptr_t>(view_.buf) % view_.itemsize == 0;
    PyErr_Clear();
    return false;
  }
  const Py_buffer* operator->() const { return &view_; }

 private:
  Py_buffer view_ = {};
};

// NumPy has no bfloat16, so such an output is written to the front half of an array of float32.
void widen(std::span<float> array) {
  for (std::size_t i = array.size(); i-- > 0;) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, reinterpret_cast<const char*>(array.data()) + i * sizeof bits, sizeof bits);
    array[i] = std::bit_cast<float>(std::uint32_t{bits} << 16);
  }
}

struct Numpy {
  nb::handle ndarray, empty, dtype_name;  // never freed

  nb::object call(host::Model& model, const nb::tuple& arrays, const nb::dict& dtypes,
                  const nb::callable& convert) const {
    const sc_graph& graph = model.graph();
    if (std::ssize(arrays) != graph.input_count) throw nb::value_error("an input is missing");
    std::vector<Buffer> buffers(graph.input_count);
    std::vector<sc_tensor> inputs(graph.inputs, graph.inputs + graph.input_count);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const nb::handle array = arrays[i];
      Buffer& buffer = buffers[i];
      const bool fits = array.type().is(ndarray) && inputs[i].type != SC_ELEMENT_BFLOAT16 &&
                        array.attr(dtype_name).equal(dtypes[nb::int_(inputs[i].type)]);
      if (!(fits && buffer.open(array)) && !buffer.open(convert(i, array))) throw std::bad_alloc();
      if (buffer->ndim > SC_MAX_TENSOR_RANK) throw nb::value_error("an array has more than 8 axes");
      inputs[i].rank = buffer->ndim;
      std::copy_n(buffer->shape, buffer->ndim, inputs[i].shape);
      inputs[i].data = buffer->buf;
    }
    const auto plan = [&] {
      const nb::gil_scoped_release unlocked;
      return model.plan_for(inputs.data());
    }();
    nb::list results;
    std::vector<std::span<float>> narrow;
    std::vector<void*> outputs(graph.output_count);
    for (std::int64_t i = 0; i < graph.output_count; ++i) {
      const sc_tensor wanted = plan->output(i);
      const nb::object result =
          empty(as_tuple(wanted.shape, wanted.rank), dtypes[nb::int_(wanted.type)]);
      Buffer buffer;  // nothing else has the array, so its memory stays
      if (!buffer.open(result)) throw std::bad_alloc();
      host::advise_huge_pages(outputs[i] = buffer->buf, buffer->len);
      if (wanted.type == SC_ELEMENT_BFLOAT16)
        narrow.emplace_back(static_cast<float*>(buffer->buf), buffer->len / sizeof(float));
      results.append(result);
    }
    call_interruptibly(
        [&](host::Stop stop) { model.run(*plan, inputs.data(), outputs.data(), stop); });
    for (const std::span<float> array : narrow) widen(array);
    return outputs.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
  }
};

}  // namespace

void define_numpy_call(nb::module_& module) {
  const auto find = [](const char* name) {
    return nb::getattr(nb::module_::import_("numpy"), name).release();
  };
  const Numpy numpy{find("ndarray"), find("empty"), PyUnicode_InternFromString("dtype")};
  module.def("call", [numpy](host::Model& model, const nb::tuple& arrays, const nb::dict& dtypes,
                             const nb::callable& convert) {
    return numpy.call(model, arrays, dtypes, convert);
  });
}

}  // namespace specconv::python
