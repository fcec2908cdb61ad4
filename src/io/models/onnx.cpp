// Reads an ONNX file, which is not trusted. Nested graphs are never entered.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "host/model/error.hpp"
#include "io/error.hpp"
#include "io/limits.hpp"
#include "io/models/graph.hpp"
#include "io/models/onnx_fields.hpp"
#include "io/models/onnx_numbers.hpp"
#include "io/models/onnx_tensors.hpp"

namespace specconv::io {
namespace {

using host::OwnedGraph;
using std::string_view;

using namespace onnx;

bool is_own(string_view domain) { return domain.empty() || domain == "ai.onnx"; }

class OnnxReader {
 public:
  explicit OnnxReader(const Path& path) : tensors_(graph_, path) {}

  OwnedGraph read(string_view file) && {
    std::int64_t opset = 0;  // which the core refuses
    for (const string_view entry : all(file, kOpset)) {
      if (is_own(field(entry, kOpsetDomain)))
        opset = std::max(opset, integer_field(entry, kVersion));
    }
    graph_.set_opset(opset);
    const string_view graph = field(file, kGraph);
    if (graph.empty()) throw protozero::exception();
    for (const string_view node : all(graph, kNode)) read_node(node);
    for (const string_view output : all(graph, kGraphOutput)) {
      graph_.add_output(std::string(*read_names_.insert(declare(output).name).first));
    }
    // Older files list their weights among the inputs too.
    std::set<string_view> weights;
    for (const string_view tensor : all(graph, kInitializer)) {
      const string_view name = *weights.insert(field(tensor, kTensorName)).first;
      if (read_names_.contains(name)) graph_.add_constant(tensors_.read(tensor));
    }
    for (const string_view tensor : all(graph, kSparseInitializer)) {
      const string_view name =
          *weights.insert(field(field(tensor, kSparseValues), kTensorName)).first;
      if (read_names_.contains(name))
        throw DataError("tensor \"{}\" is a sparse initializer; save it as a dense one", name);
    }
    for (const string_view input : all(graph, kGraphInput)) {
      if (!weights.contains(field(input, kValueName))) graph_.add_input(declare(input));
    }
    read_notes(file, graph);
    return std::move(graph_);
  }

 private:
  std::vector<string_view> all(string_view message, unsigned number) {
    std::vector<string_view> found;
    for_each_field(message, number, [&](string_view bytes) {
      if (parts_left_-- == 0)
        throw DataError("it has over {} nodes, names and attributes", kMaxOnnxParts);
      found.push_back(bytes);
    });
    return found;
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

  OwnedGraph::Attribute read_attribute(string_view message) {
    const std::string name(field(message, kAttributeName));
    switch (const auto kind = integer_field(message, kKind)) {
      case kIsFloat:
      case kIsFloats: {
        std::vector<float> reals = numbers<float>(message, kind == kIsFloat ? kFloat : kFloats);
        if (kind == kIsFloat && reals.empty()) reals = {0};  // a writer may leave out a zero
        return {name, std::vector<double>(reals.begin(), reals.end())};
      }
      case kIsInt:
        return {name, OwnedGraph::Sizes{integer_field(message, kInt)}};
      case kIsInts:
        return {name, numbers<std::int64_t>(message, kInts)};
      case kIsTexts:
        return {name, fmt::to_string(fmt::join(all(message, kTexts), ","))};
      case kIsTensor:
        return {name, tensors_.read(field(message, kTensor))};
      default:  // empty for a kind that no operator of ours takes
        return {name, std::string(field(message, kText))};
    }
  }

  void read_node(string_view message) {
    const std::vector<string_view> inputs = all(message, kInput), outputs = all(message, kOutput);
    read_names_.insert(inputs.begin(), inputs.end());
    std::vector<OwnedGraph::Attribute> attributes;
    for (const string_view each : all(message, kAttribute))
      attributes.push_back(read_attribute(each));
    const string_view domain = field(message, kDomain), op = field(message, kOp);
    graph_.add_node(is_own(domain) ? std::string(op) : fmt::format("{}.{}", domain, op),
                    std::string(field(message, kNodeName)), {inputs.begin(), inputs.end()},
                    {outputs.begin(), outputs.end()}, std::move(attributes));
  }

  OwnedGraph graph_;
  TensorReader tensors_;
  std::set<string_view> read_names_;
  std::size_t parts_left_ = kMaxOnnxParts;
};

}  // namespace

OwnedGraph parse_onnx(string_view file, const Path& path) {
  if (file.size() > kMaxOnnxBytes) throw DataError("it is over 2 GiB, which no ONNX file can be");
  try {
    return OnnxReader(path).read(file);
  } catch (const protozero::exception&) {
    throw DataError("it is not an ONNX file, or it is cut short; export or fetch it again");
  } catch (const host::ModelError& error) {
    throw DataError("{}", error.what());
  }
}

}  // namespace specconv::io
