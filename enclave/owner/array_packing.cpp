#include "owner/array_packing.hpp"

#include "formats/array_network.hpp"
#include "io/error.hpp"
#include "io/models/graph_weights.hpp"
#include "owner/graph_records.hpp"

namespace specconv::enclave {
namespace {

// It points into the packed model.
struct OpenNetwork : ArrayNetwork {
  explicit OpenNetwork(const PackedModel& packed) {
    sc_error error;
    io::check(
        open(packed.head, reinterpret_cast<const std::uint8_t*>(packed.graphs.data()), &error),
        error);
  }
};

// The notes are an ONNX file without nodes. It has the metadata, and the inputs and outputs as the
// network's own file declares them.
std::string notes_of(const io::OnnxFile& file) {
  sc_graph ends = file.graph.view();
  ends.constant_count = ends.node_count = 0;
  return io::onnx_bytes(io::OnnxFile{host::OwnedGraph(ends), file.bytes});
}

[[noreturn]] void refuse_sizes() { throw io::DataError("the answers do not fit their own sizes"); }

std::string_view take(std::string_view& body, std::uint64_t bytes) {
  if (bytes > body.size()) refuse_sizes();
  return std::exchange(body, body.substr(bytes)).substr(0, bytes);
}

template <class Record>
Record take(std::string_view& body) {
  std::array<char, sizeof(Record)> bytes{};
  take(body, bytes.size()).copy(bytes.data(), bytes.size());
  return std::bit_cast<Record>(bytes);
}

}  // namespace

PackedModel pack_array_network(const io::OnnxFile& file) {
  const io::SplitGraph split = io::weights_as_inputs(file.graph, io::WeightsFor::kKeeping);
  const sc_graph view = split.graph.view();
  PackedModel packed;
  packed.head.array_count = view.input_count - split.weights.size();
  packed.graphs = graph_records(view);
  packed.notes = notes_of(file);
  for (const sc_tensor& weight : split.weights) {
    packed.weights.append(static_cast<const char*>(weight.data), bytes_in(weight));
  }
  packed.measure();
  sc_error error;
  io::check(OpenNetwork(packed).check(&error), error);
  return packed;
}

io::OnnxFile unpack_array_network(const PackedModel& packed) {
  const OpenNetwork checked(packed);
  io::GraphDraft draft(std::move(read_graphs(packed.graphs, 1).front()));
  const char* data = draft.storage.keep(packed.weights).data();
  for (sc_tensor weight : std::span(draft.inputs).subspan(checked.arrays().size())) {
    weight.data = std::exchange(data, data + bytes_in(weight));
    draft.constants[weight.name] = weight;
  }
  draft.inputs.resize(checked.arrays().size());
  const std::string_view notes = draft.storage.keep(packed.notes);
  return {draft.finish(), notes};
}

Names input_names(const PackedModel& network) {
  const OpenNetwork opened(network);
  Names names;
  for (const sc_tensor& input : opened.arrays()) names.emplace_back(input.name);
  return names;
}

std::string pack_inputs(const PackedModel& network, const std::vector<Array>& inputs) {
  OpenNetwork opened(network);
  if (inputs.size() != opened.arrays().size()) {
    throw io::DataError("the model takes {} arrays, not {}", opened.arrays().size(), inputs.size());
  }
  std::vector<StoredShape> shapes;
  std::string body(bytes_of(ArraysHead{inputs.size()}));
  for (const Array& input : inputs) body += bytes_of(shapes.emplace_back(input.shape));
  sc_graph_plan* unused = nullptr;
  sc_error error;
  io::check(opened.plan(shapes.data(), SC_MACHINE_INIT, unused, &error), error);
  for (const Array& input : inputs) body += input.elements;
  return body;
}

Outputs unpack_outputs(std::string_view body) {
  const auto head = take<ArraysHead>(body);
  const host::OwnedGraph notes = io::parse_onnx(take(body, head.notes_bytes), "notes");
  const sc_graph ends = notes.view();
  Outputs outputs = {{ends.outputs, ends.outputs + ends.output_count}, {}};
  if (head.count != outputs.names.size()) refuse_sizes();
  while (outputs.arrays.size() < head.count)
    outputs.arrays.push_back({take<StoredShape>(body), {}});
  for (Array& array : outputs.arrays) {
    if (sc_element_bytes(array.shape.type) == 0) refuse_sizes();
    array.elements = take(body, array.shape.bytes().value_or(UINT64_MAX));
  }
  return outputs;
}

}  // namespace specconv::enclave
