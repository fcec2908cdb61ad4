#include "trusted/array_job.hpp"

namespace specconv::enclave {
namespace {

// Any type's elements are aligned at such a step.
std::uint64_t padded(std::uint64_t bytes) { return round_up<std::uint64_t>(bytes, sizeof(double)); }

}  // namespace

sc_status ArrayJob::Arrays::measure(sc_error* error) {
  for (std::size_t i = 0; i < count; ++i) {
    elements_bytes += padded(shapes.get()[i].bytes().value_or(kMaxBodyBytes));
    if (elements_bytes < kMaxBodyBytes) continue;
    return Failure(error, SC_TOO_LARGE)
           << "the arrays have impossible sizes, or pass " << (kMaxBodyBytes >> 30) << " GiB";
  }
  stop_speculation();
  return SC_OK;
}

sc_status ArrayJob::Arrays::allocate(std::size_t spare, sc_error* error) {
  SPECCONV_TRY(elements.allocate(elements_bytes, error));
  SPECCONV_TRY(starts.allocate(count + spare, error));
  for (std::uint64_t i = 0, offset = 0; i < count; offset += padded(bytes_of(i++))) {
    starts.get()[i] = elements.get() + offset;
  }
  return SC_OK;
}

std::uint64_t ArrayJob::Arrays::stored_bytes() const {
  std::uint64_t bytes = sizeof(ArraysHead) + count * sizeof(StoredShape);
  for (std::size_t i = 0; i < count; ++i) bytes += bytes_of(i);
  return bytes;
}

sc_status ArrayJob::read_shapes(sc_error* error) {
  ArraysHead head;
  SPECCONV_TRY(query_.read_body(&head, sizeof head, error));
  inputs_.count = network_.arrays().size();
  if (head.count != inputs_.count) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the model takes " << inputs_.count << " arrays but the query has " << head.count;
  }
  SPECCONV_TRY(query_.read_body(inputs_.shapes, inputs_.count, error));
  SPECCONV_TRY(inputs_.measure(error));
  if (head.notes_bytes == 0 && inputs_.stored_bytes() == query_.header().body_bytes) return SC_OK;
  return Failure(error, SC_INVALID_SHAPE) << "the shapes of the query's arrays do not fit its "
                                          << query_.header().body_bytes << " bytes";
}

sc_status ArrayJob::plan(sc_error* error) {
  sc_machine machine;
  SPECCONV_TRY(workers_.describe(machine, error));
  const auto checked = [&](sc_status status) {
    return check_planning(status, network_.heap(), error);
  };
  SPECCONV_TRY(checked(network_.open(model_.head(), model_.graphs(), error)));
  SPECCONV_TRY(read_shapes(error));
  SPECCONV_TRY(checked(network_.plan(inputs_.shapes.get(), machine, plan_, error)));
  outputs_.count = network_.graph().output_count;
  SPECCONV_TRY(outputs_.shapes.allocate(outputs_.count, error));
  for (std::int64_t i = 0; i < network_.graph().output_count; ++i) {
    sc_tensor output = SC_TENSOR_INIT;
    SPECCONV_TRY(sc_graph_describe_output(plan_, i, &output, error));
    outputs_.shapes.get()[i] = StoredShape::of(output);
  }
  return outputs_.measure(error);
}

std::uint64_t ArrayJob::answers_body_bytes() const {
  return outputs_.stored_bytes() + model_.head().notes_bytes;
}

std::uint64_t ArrayJob::heap_bytes() const {
  const std::size_t tensors = network_.graph().input_count + outputs_.count;
  return network_.heap().asked_bytes() + sc_graph_workspace_bytes(plan_) + inputs_.elements_bytes +
         outputs_.elements_bytes + tensors * (sizeof(StoredShape) + sizeof(void*));
}

sc_status ArrayJob::run(sc_error* error) {
  const std::size_t workspace_bytes = sc_graph_workspace_bytes(plan_);
  Private<std::byte> workspace;
  SPECCONV_TRY(workspace.allocate(workspace_bytes, error));
  SPECCONV_TRY(model_.load(0, error));
  SPECCONV_TRY(inputs_.allocate(network_.weights().size(), error));
  SPECCONV_TRY(outputs_.allocate(0, error));
  void** input = inputs_.starts.get();
  for (std::size_t i = 0; i < inputs_.count; ++i) {
    SPECCONV_TRY(query_.read_body(*input++, inputs_.bytes_of(i), error));
  }
  auto* weights = static_cast<std::uint8_t*>(model_.weights());
  for (const sc_tensor& weight : network_.weights()) {
    *input++ = std::exchange(weights, weights + bytes_in(weight));
  }
  const sc_context context = workers_.context(workspace, workspace_bytes);
  SPECCONV_TRY(sc_graph_prepare(plan_, &context, error));
  return sc_graph_run(plan_, inputs_.starts.get(), outputs_.starts.get(), &context, error);
}

sc_status ArrayJob::write(StreamWriter& answers, sc_error* error) const {
  const ArraysHead head = {outputs_.count, model_.head().notes_bytes};
  SPECCONV_TRY(answers.append_body(&head, sizeof head, error));
  SPECCONV_TRY(answers.append_body(model_.notes(), head.notes_bytes, error));
  SPECCONV_TRY(answers.append_body(outputs_.shapes.get(), head.count * sizeof(StoredShape), error));
  for (std::size_t i = 0; i < head.count; ++i) {
    SPECCONV_TRY(answers.append_body(outputs_.starts.get()[i], outputs_.bytes_of(i), error));
  }
  return SC_OK;
}

sc_status check_array_network(const Model& model, sc_error* error) {
  ArrayNetwork network;
  sc_status status = network.open(model.head(), model.graphs(), error);
  if (status == SC_OK) status = network.check(error);
  return check_planning(status, network.heap(), error);
}

}  // namespace specconv::enclave
