// Writes a trained network as an ONNX file, and reads back the notes that go with it.
#include <protozero/pbf_writer.hpp>

#include "io/json.hpp"
#include "io/models/graph.hpp"
#include "io/models/onnx_fields.hpp"
#include "io/models/onnx_numbers.hpp"
#include "io/output_file.hpp"

namespace specconv::io {
namespace {

using namespace onnx;
using protozero::pbf_writer;

// The version of the file's format, then the name of its writer.
constexpr std::string_view kOpening = "\x08\x06\x12\x08specconv";

constexpr const char* kLevelsKey = "specconv_levels";
constexpr const char* kRecordKey = "specconv_data";
constexpr const char* kSealKey = "specconv_crc32";

void write_value(pbf_writer& graph, int field, const char* name,
                 std::span<const std::int64_t> shape) {
  pbf_writer value(graph, field);
  value.add_string(kValueName, name);
  pbf_writer type(value, kValueType);
  pbf_writer tensor(type, kTensorType);
  tensor.add_int32(kElementType, SC_ELEMENT_FLOAT32);
  pbf_writer sizes(tensor, kShape);
  for (const std::int64_t size : shape) {
    pbf_writer dim(sizes, kDim);
    size < 0 ? dim.add_string(kDimName, "batch") : dim.add_int64(kDimValue, size);
  }
}

void write_constant(pbf_writer& graph, const sc_tensor& constant) {
  pbf_writer tensor(graph, kInitializer);
  std::size_t bytes = sc_element_bytes(constant.type);
  for (const std::int64_t size : std::span(constant.shape, constant.rank)) {
    tensor.add_int64(kDims, size);
    bytes *= size;
  }
  tensor.add_int32(kDataType, constant.type);
  tensor.add_string(kTensorName, constant.name);
  tensor.add_bytes(kRawData, static_cast<const char*>(constant.data), bytes);
}

// A trained network's attributes are single numbers, or lists of several integers.
void write_node(pbf_writer& graph, const sc_node& node) {
  pbf_writer message(graph, kNode);
  for (const char* input : std::span(node.inputs, node.input_count))
    message.add_string(kInput, input);
  message.add_string(kOutput, node.outputs[0]);
  message.add_string(kNodeName, std::string(node.name) + node.outputs[0]);  // each must be unique
  message.add_string(kOp, node.op);
  for (const sc_attribute& given : std::span(node.attributes, node.attribute_count)) {
    pbf_writer attribute(message, kAttribute);
    attribute.add_string(kAttributeName, given.name);
    if (given.reals != nullptr) {
      attribute.add_float(kFloat, static_cast<float>(given.reals[0]));
      attribute.add_int32(kKind, kIsFloat);
      continue;
    }
    for (const std::int64_t number : std::span(given.ints, given.count))
      attribute.add_int64(given.count > 1 ? kInts : kInt, number);
    attribute.add_int32(kKind, given.count > 1 ? kIsInts : kIsInt);
  }
}

void write_note(pbf_writer& file, const char* key, const std::string& value) {
  pbf_writer entry(file, kMetadata);
  entry.add_string(kKey, key);
  entry.add_string(kValue, value);
}

}  // namespace

std::string onnx_bytes(const Model& model) {
  const host::OwnedGraph owned = graph_of(model);
  const sc_graph view = owned.view();
  std::string bytes(kOpening);
  pbf_writer file(bytes);
  file.add_string(kProducerVersion, sc_version());
  {
    pbf_writer graph(file, kGraph);
    for (const sc_node& node : std::span(view.nodes, view.node_count)) write_node(graph, node);
    graph.add_string(kGraphName, model.description.name);
    for (const sc_tensor& constant : std::span(view.constants, view.constant_count))
      write_constant(graph, constant);
    write_value(graph, kGraphInput, view.inputs->name, {view.inputs->shape, 4});
    const std::int64_t logits[] = {-1, std::ssize(model.class_names)};
    write_value(graph, kGraphOutput, view.outputs[0], logits);
  }
  pbf_writer(file, kOpset).add_int64(kVersion, view.opset);
  write_note(file, kClassesKey, json_text(model.class_names));
  if (const std::optional<Levels>& levels = model.description.levels) {
    write_note(file, kLevelsKey, json_text(levels_json(*levels)));
  }
  if (!model.record.images.empty()) {
    write_note(file, kRecordKey, json_text(record_json(model.record, true)));
  }
  write_note(file, kSealKey, std::string(kBlankSeal));
  return sealed(std::move(bytes));
}

void read_onnx_notes(std::string_view file, Model& model) {
  for (WireFields fields(file); fields.next();) {
    std::string_view entry, key, value;
    if (!fields.read(kMetadata, entry)) continue;
    for (WireFields pair(entry); pair.next();) {
      if (!pair.read(kKey, key)) pair.read(kValue, value);
    }
    within(key, [&] {
      if (key == kLevelsKey) model.description.levels = read_levels(parse_json(value));
      if (key == kRecordKey) model.record = read_record(parse_json(value));
    });
  }
}

// Earlier releases wrote no seal.
bool is_own_onnx(std::string_view file) {
  return file.starts_with(kOpening) &&
         (has_intact_seal(file) || file.rfind(kSealKey) == std::string_view::npos);
}

}  // namespace specconv::io
