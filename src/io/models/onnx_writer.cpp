// Writes graphs as ONNX files, and reads back the notes that go with a classifier.
#include "io/json.hpp"
#include "io/limits.hpp"
#include "io/models/graph.hpp"
#include "io/models/graph_draft.hpp"
#include "io/models/onnx_fields.hpp"
#include "io/models/onnx_node_writer.hpp"
#include "io/models/onnx_numbers.hpp"
#include "io/output_file.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

using namespace onnx;
using protozero::pbf_writer;
using Notes = std::map<std::string_view, std::string>;

// The version of the file's format, then the name of its writer. Only kClassifierOpening
// promises a classifier that takes pixels of 0 to 1.
constexpr std::string_view kClassifierOpening = "\x08\x06\x12\x08specconv";
constexpr std::string_view kCopyOpening = "\x08\x06\x12\x0dspecconv copy";

constexpr const char* kClassesKey = "specconv_classes";
constexpr const char* kDescriptionKey = "specconv_description";
constexpr const char* kLevelsKey = "specconv_levels";
constexpr const char* kRecordKey = "specconv_data";
constexpr const char* kSealKey = "specconv_crc32";

Notes notes_of(std::string_view file) {
  Notes notes;
  try {
    for_each_field(file, kMetadata, [&](std::string_view entry) {
      notes[field(entry, kKey)] = field(entry, kValue);
    });
  } catch (const protozero::exception&) {
    throw DataError("its metadata is damaged; export or fetch it again");
  }
  return notes;
}

std::string declaration(const sc_tensor& declared) {
  std::string bytes;
  pbf_writer value(bytes);
  value.add_string(kValueName, declared.name);
  std::string sizes, tensor, type;
  for (const std::int64_t size : shape_of(declared)) {
    std::string dim;
    if (size >= 0) pbf_writer(dim).add_int64(kDimValue, size);
    if (size < 0 && sizes.empty()) pbf_writer(dim).add_string(kDimName, "batch");
    pbf_writer(sizes).add_message(kDim, dim);
  }
  pbf_writer(tensor).add_int32(kElementType, declared.type);
  if (declared.rank >= 0) pbf_writer(tensor).add_message(kShape, sizes);
  pbf_writer(type).add_message(kTensorType, tensor);
  value.add_message(kValueType, type);
  return bytes;
}

// What a file says beside its graph.
struct Heading {
  std::string_view opening;
  std::string name;
  Notes notes;
  Notes declarations = {};  // of inputs and outputs, by name
};

std::string file_bytes(const sc_graph& view, const Heading& heading) {
  std::size_t weight_bytes = 0;
  for (const sc_tensor& constant : std::span(view.constants, view.constant_count))
    weight_bytes += bytes_of(constant).size();
  if (weight_bytes > kMaxOnnxBytes)
    throw DataError("it is over 2 GiB, which no ONNX file can be; write a .safetensors file");
  std::string bytes(heading.opening);
  pbf_writer file(bytes);
  NodeWriter nodes;
  file.add_string(kProducerVersion, sc_version());
  {
    pbf_writer graph(file, kGraph);
    nodes.write(graph, std::span(view.nodes, view.node_count));
    graph.add_string(kGraphName, heading.name);
    for (const sc_tensor& constant : std::span(view.constants, view.constant_count))
      write_tensor(graph, kInitializer, constant);
    const auto declare = [&](int field, const sc_tensor& tensor) {
      const auto given = heading.declarations.find(tensor.name);
      graph.add_message(field,
                        given != heading.declarations.end() ? given->second : declaration(tensor));
    };
    for (const sc_tensor& input : std::span(view.inputs, view.input_count))
      declare(kGraphInput, input);
    for (const char* output : std::span(view.outputs, view.output_count))
      declare(kGraphOutput, {0, output, SC_ELEMENT_FLOAT32, -1, {}, nullptr});
  }
  pbf_writer(file, kOpset).add_int64(kVersion, view.opset);
  nodes.write_functions(file);
  const auto write_note = [&](std::string_view key, std::string_view value) {
    pbf_writer entry(file, kMetadata);
    entry.add_string(kKey, std::string(key));
    entry.add_string(kValue, std::string(value));
  };
  for (const auto& [key, value] : heading.notes) write_note(key, value);
  write_note(kSealKey, kBlankSeal);
  return sealed(std::move(bytes));
}

}  // namespace

std::string onnx_bytes(const Model& model) {
  const Description& description = model.description;
  Heading heading{
      kClassifierOpening, description.name, {{kClassesKey, json_text(model.class_names)}}};
  if (std::ranges::none_of(description.layers, &Layer::has_graph))
    heading.notes[kDescriptionKey] = json_text(description_json(description));
  if (description.levels) heading.notes[kLevelsKey] = json_text(levels_json(*description.levels));
  if (!model.record.images.empty())
    heading.notes[kRecordKey] = json_text(record_json(model.record, true));
  heading.declarations["logits"] = declaration(
      {0, "logits", SC_ELEMENT_FLOAT32, 2, {-1, std::ssize(model.class_names)}, nullptr});
  return file_bytes(graph_of(model).view(), heading);
}

std::string onnx_bytes(const OnnxFile& file) {
  const std::string_view graph = field(file.bytes, kGraph), name = field(graph, kGraphName);
  Heading heading{kCopyOpening, std::string(name.empty() ? "graph" : name), notes_of(file.bytes)};
  for (const char* key : {kRecordKey, kSealKey}) heading.notes.erase(key);
  for (const unsigned list : {kGraphInput, kGraphOutput}) {
    for_each_field(graph, list, [&](std::string_view value) {
      heading.declarations.emplace(field(value, kValueName), value);
    });
  }
  // Older files list their weights among the inputs too, and need not give their shapes there.
  for_each_field(graph, kInitializer, [&](std::string_view tensor) {
    heading.declarations.erase(field(tensor, kTensorName));
  });
  return file_bytes(file.graph.view(), heading);
}

std::string bare_onnx_bytes(const sc_graph& graph) {
  Heading heading{kCopyOpening, "graph", {}};
  for (const sc_tensor& input : std::span(graph.inputs, graph.input_count))
    heading.declarations[input.name] = declaration({0, input.name, input.type, -1, {}, nullptr});
  for (const char* output : std::span(graph.outputs, graph.output_count))
    pbf_writer(heading.declarations[output]).add_string(kValueName, output);
  return file_bytes(graph, heading);
}

Model read_onnx_notes(std::string_view file) {
  Model model;
  Notes notes = notes_of(file);
  if (notes.contains(kClassesKey)) {
    const Json names = parse_json(notes[kClassesKey]);
    if (!names.is_array() || !std::ranges::all_of(names, &Json::is_string))
      throw DataError("its {} are not a list of names; give --classes", kClassesKey);
    names.get_to(model.class_names);
  }
  if (notes.contains(kRecordKey))
    model.record = within(kRecordKey, [&] { return read_record(parse_json(notes[kRecordKey])); });
  if (notes.contains(kLevelsKey)) {
    model.description.levels =
        within(kLevelsKey, [&] { return read_levels(parse_json(notes[kLevelsKey])); });
  }
  return model;
}

bool read_own_layers(const OnnxFile& file, Model& model) {
  const Notes notes = notes_of(file.bytes);
  if (!notes.contains(kDescriptionKey) || !is_own_onnx(file.bytes)) return false;
  model.description = parse_description(notes.at(kDescriptionKey));
  const Network network(model.description, {});
  const GraphDraft graph(file.graph);
  Safetensors state;
  for (const TensorPlace& place : network.tensors()) {
    const auto found = graph.constants.find(place.name);
    if (found != graph.constants.end()) state.tensors[place.name] = stored(found->second);
  }
  model.weights = weights_from_tensors(state, network);
  return std::ssize(model.class_names) == network.info().class_count;
}

bool is_whole_copy(std::string_view file) { return file.starts_with(kCopyOpening); }

// Earlier releases wrote no seal.
bool is_own_onnx(std::string_view file) {
  return file.starts_with(kClassifierOpening) &&
         (has_intact_seal(file) || file.rfind(kSealKey) == std::string_view::npos);
}

}  // namespace specconv::io
