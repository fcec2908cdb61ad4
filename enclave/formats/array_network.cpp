#include "formats/array_network.hpp"

#include "base/failure.hpp"
#include "formats/speculation.hpp"

namespace specconv::enclave {

sc_status ArrayNetwork::open(const ModelHead& head, const std::uint8_t* records, sc_error* error) {
  SPECCONV_TRY(GraphReader({records, head.graphs_bytes}, heap_).read_next(graph_, error));
  bool fits = head.array_count <= inputs().size();
  array_count_ = lesser(head.array_count, inputs().size());
  std::uint64_t weights_bytes = 0;
  for (const sc_tensor& weight : weights()) {
    fits = fits && weight.type == SC_ELEMENT_FLOAT32 && StoredShape::of(weight).bytes();
    weights_bytes += bytes_in(weight);
  }
  if (!fits || weights_bytes != head.weights_bytes) {
    return Failure(error, SC_INVALID_SHAPE) << "the inputs of the model's graph do not fit its "
                                            << head.weights_bytes << " bytes of weights";
  }
  stop_speculation();
  return SC_OK;
}

sc_status ArrayNetwork::plan(const StoredShape* shapes, const sc_machine& machine,
                             sc_graph_plan*& plan, sc_error* error) {
  auto* const given = heap_.take<sc_tensor>(inputs().size());
  if (given == nullptr) return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for a plan";
  for (std::size_t i = 0; i < inputs().size(); ++i) {
    given[i] = i < array_count_ ? shapes[i].tensor() : inputs()[i];
  }
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.machine = &machine;
  options.flags = SC_GRAPH_OBLIVIOUS;
  return sc_graph_plan_init(&graph_, given, &options, WipedHeap::allocate, &heap_, &plan, error);
}

// Where sizes are free, a failure may be the fault of the guess. Only SC_UNSUPPORTED never is.
sc_status ArrayNetwork::try_likely_sizes(sc_error* error) {
  constexpr std::int64_t kLikelySize = 128;
  auto* const shapes = heap_.take<StoredShape>(array_count_);
  if (shapes == nullptr) return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for a plan";
  bool has_guessed = false;
  for (std::size_t i = 0; i < array_count_; ++i) {
    StoredShape& shape = shapes[i] = StoredShape::of(arrays()[i]);
    if (shape.rank < 0) return SC_OK;
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (shape.sizes[axis] >= 0) continue;
      shape.sizes[axis] = axis == 0 ? 1 : kLikelySize;
      has_guessed = true;
    }
  }
  sc_graph_plan* unused = nullptr;
  const sc_status status = plan(shapes, SC_MACHINE_INIT, unused, error);
  return has_guessed && status != SC_UNSUPPORTED ? SC_OK : status;
}

sc_status ArrayNetwork::check(sc_error* error) {
  SPECCONV_TRY(try_likely_sizes(error));
  for (const sc_tensor& array : arrays()) {
    if (array.type == SC_ELEMENT_FLOAT32) continue;
    return Failure(error, SC_UNSUPPORTED)
           << "input \"" << array.name << "\" is not float32, the only type that the enclave takes"
           << "; make it float32, or a constant of the network";
  }
  return SC_OK;
}

}  // namespace specconv::enclave
