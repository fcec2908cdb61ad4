// Reads an ONNX file, which is not trusted.
#include <set>

#include "host/model/error.hpp"
#include "io/models/graph.hpp"
#include "io/models/onnx_nodes.hpp"
#include "io/models/onnx_numbers.hpp"

namespace specconv::io {
namespace {

using host::OwnedGraph;
using std::string_view;

using namespace onnx;

class OnnxReader {
 public:
  explicit OnnxReader(std::size_t file_bytes) : allowance_(file_bytes) {}

  OwnedGraph read(string_view file, const Path& path) && {
    const string_view graph = field(file, kGraph);
    if (graph.empty()) throw protozero::exception();
    TensorReader tensors(graph_, path);
    read_onnx_nodes(file, tensors, allowance_, graph_);
    for (const string_view output : all(graph, kGraphOutput))
      graph_.add_output(declare(output).name);
    // Older files list their weights among the inputs too.
    std::set<string_view> weights;
    for (const string_view tensor : all(graph, kInitializer))
      weights.insert(field(tensor, kTensorName));
    for (const string_view tensor : all(graph, kSparseInitializer))
      weights.insert(field(field(tensor, kSparseValues), kTensorName));
    for (const string_view input : all(graph, kGraphInput)) {
      if (!weights.contains(field(input, kValueName))) graph_.add_input(declare(input));
    }
    read_notes(file, graph);
    return std::move(graph_);
  }

 private:
  std::vector<string_view> all(string_view message, unsigned number) {
    return allowance_.all(message, number);
  }

  // Notes an input or an output.
  sc_tensor declare(string_view message) {
    const string_view type = field(field(message, kValueType), kTensorType);
    std::optional<OwnedGraph::Sizes> shape;
    OwnedGraph::Names size_names;
    for (const string_view sizes : all(type, kShape)) {
      shape.emplace();
      size_names.clear();
      for (const string_view size : all(sizes, kDim)) {
        const auto value = integer_field(size, kDimValue);
        shape->push_back(value > 0 ? value : -1);
        size_names.emplace_back(field(size, kDimName));
      }
    }
    const std::string name(field(message, kValueName));
    const auto element = static_cast<sc_element_type>(integer_field(type, kElementType));
    const sc_tensor tensor = graph_.make_tensor(name, element, shape);
    graph_.notes.declarations[name] = {tensor, size_names};
    return tensor;
  }

  void read_notes(string_view file, string_view graph) {
    for (const string_view entry : all(file, kMetadata))
      graph_.notes.metadata[std::string(field(entry, kKey))] = field(entry, kValue);
    const std::int64_t version = integer_field(file, kModelVersion);
    const auto note = [&](const char* key, string_view text) {
      if (!text.empty()) graph_.notes.origin[key] = text;
    };
    note("producer", field(file, kProducer));
    note("producer_version", field(file, kProducerVersion));
    note("domain", field(file, kModelDomain));
    note("model_version", version != 0 ? std::to_string(version) : "");
    note("description", field(file, kDescription));
    note("graph_name", field(graph, kGraphName));
  }

  OwnedGraph graph_;
  Allowance allowance_;
};

}  // namespace

OwnedGraph parse_onnx(string_view file, const Path& path) {
  if (file.size() > kMaxOnnxBytes) throw DataError("it is over 2 GiB, which no ONNX file can be");
  try {
    return OnnxReader(file.size()).read(file, path);
  } catch (const protozero::exception&) {
    throw DataError("it is not an ONNX file, or it is cut short; export or fetch it again");
  } catch (const host::ModelError& error) {
    throw DataError("{}", error.what());
  }
}

}  // namespace specconv::io
