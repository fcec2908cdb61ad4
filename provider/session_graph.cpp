#include "session_graph.hpp"

#include <fmt/ranges.h>

#include <cstring>
#include <numeric>
#include <set>

#include "host/model/blocks.hpp"
#include "host/model/error.hpp"

namespace specconv::provider {
namespace {

using host::OwnedGraph;

template <class T>
std::vector<T> values_of(Ort::ConstOpAttr attribute, bool is_list) {
  std::vector<T> values(is_list ? 0 : 1);
  Ort::ThrowOnError(is_list ? attribute.GetValueArray(values) : attribute.GetValue(values[0]));
  return values;
}

void read_type(Ort::ConstValueInfo value, Tensor& tensor) {
  const OrtTypeInfo* info = nullptr;
  const Ort::Status status(Ort::GetApi().GetValueInfoTypeInfo(value, &info));
  if (!status.IsOK() || info == nullptr) return;
  const Ort::ConstTypeInfo type(info);
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return;
  const auto layout = type.GetTensorTypeAndShapeInfo();
  if (layout.HasShape()) tensor.shape = layout.GetShape();
  const sc_element_type element = layout.GetElementType();
  if (sc_element_bytes(element) > 0 && layout.GetDimensionsCount() <= SC_MAX_TENSOR_RANK)
    tensor.type = element;
}

// Some exporters list every weight among the inputs too, where a call may replace it. Those count
// as weights, but a single number there is more likely a setting.
void read_weight(Ort::ConstValueInfo value, Tensor& tensor) {
  Ort::ConstValue weight(nullptr);
  if (tensor.type == 0 || !value.GetInitializer(weight).IsOK() || weight == nullptr) return;
  if (!weight.IsTensor()) return;
  const sc_tensor view = view_of(weight);
  tensor.is_constant = value.IsConstantInitializer();
  if (!tensor.is_constant && byte_count(view) <= sc_element_bytes(view.type)) return;
  tensor.shape = host::shape_of(view);
  tensor.data = view.data;
}

// On a cache line, since some weights are read where they lie, a vector at a time.
const void* copy_of(const sc_tensor& weight, host::Blocks& memory) {
  const std::size_t bytes = byte_count(weight);
  void* const room = host::Blocks::allocate(&memory, bytes + kCacheLineBytes);
  if (room == nullptr) throw std::bad_alloc();
  return std::memcpy(align_to_line(room), weight.data, bytes);
}

}  // namespace

sc_tensor view_of(Ort::ConstValue value) {
  static constexpr std::int64_t kNothing = 0;
  const auto layout = value.GetTensorTypeAndShapeInfo();
  const std::vector<std::int64_t> shape = layout.GetShape();
  if (shape.size() > SC_MAX_TENSOR_RANK)
    throw host::ModelError(SC_TOO_LARGE, fmt::format("a tensor has {} axes", shape.size()));
  sc_tensor view = SC_TENSOR_INIT;
  view.type = layout.GetElementType();
  view.rank = static_cast<std::int32_t>(shape.size());
  std::ranges::copy(shape, view.shape);
  view.data = value.GetTensorRawData();
  if (view.data == nullptr) view.data = &kNothing;  // an empty tensor is known too
  return view;
}

std::size_t byte_count(const sc_tensor& tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.rank, sc_element_bytes(tensor.type),
                         std::multiplies());
}

std::int64_t Tensor::elements() const {
  if (!shape) return -1;
  std::int64_t product = 1;
  for (const std::int64_t size : *shape) {
    if (size < 0 || __builtin_mul_overflow(product, size, &product)) return -1;
  }
  return product;
}

SessionGraph::SessionGraph(Ort::ConstGraph graph) {
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    if (domain.empty() || domain == "ai.onnx") opset_ = std::max(opset_, version);
  }
  for (const auto& node : graph.GetNodes()) add_node(node);
  for (const auto& output : graph.GetOutputs()) tensors_[add_tensor(output)].is_output = true;
}

// Returns its name, which is empty for an optional one that is left out.
std::string SessionGraph::add_tensor(Ort::ConstValueInfo value) {
  if (value == nullptr) return "";
  const auto [place, is_new] = tensors_.try_emplace(value.GetName());
  if (is_new) {
    read_type(value, place->second);
    read_weight(value, place->second);
  }
  return place->first;
}

void SessionGraph::add_node(Ort::ConstNode original) {
  const int place = static_cast<int>(nodes_.size());
  Node& node = nodes_.emplace_back();
  node.original = original;
  node.op = original.GetOperatorType();
  node.name = original.GetName();
  const std::string domain = original.GetDomain(), owner = original.GetEpName();
  node.is_available =
      (domain.empty() || domain == "ai.onnx") && (owner.empty() || owner == kProviderName);

  for (const auto& input : original.GetInputs()) node.inputs.push_back(add_tensor(input));
  node.reads = node.inputs;
  for (const auto& input : original.GetImplicitInputs()) node.reads.push_back(add_tensor(input));
  std::erase(node.reads, "");
  for (const std::string& name : node.reads) {
    tensors_[name].readers.push_back(place);
    node.is_available = node.is_available && tensors_[name].type != 0;
  }
  for (const auto& output : original.GetOutputs()) {
    const std::string& name = node.outputs.emplace_back(add_tensor(output));
    if (name.empty()) continue;
    tensors_[name].producer = place;
    node.is_available = node.is_available && tensors_[name].type != 0;
  }
  if (!node.is_available) return;
  for (const auto& given : original.GetAttributes()) {
    auto attribute = read_attribute(given);
    node.is_available = node.is_available && attribute.has_value();
    if (attribute) node.attributes.push_back(std::move(*attribute));
  }
}

std::optional<OwnedGraph::Attribute> SessionGraph::read_attribute(Ort::ConstOpAttr attribute) {
  const std::string name = attribute.GetName();
  OrtOpAttrType kind = ORT_OP_ATTR_UNDEFINED;
  if (!Ort::Status(Ort::GetApi().OpAttr_GetType(attribute, &kind)).IsOK()) return {};
  switch (kind) {
    case ORT_OP_ATTR_INT:
    case ORT_OP_ATTR_INTS:
      return {{name, values_of<std::int64_t>(attribute, kind == ORT_OP_ATTR_INTS)}};
    case ORT_OP_ATTR_FLOAT:
    case ORT_OP_ATTR_FLOATS: {
      const auto reals = values_of<float>(attribute, kind == ORT_OP_ATTR_FLOATS);
      return {{name, std::vector<double>(reals.begin(), reals.end())}};
    }
    case ORT_OP_ATTR_STRING:
    case ORT_OP_ATTR_STRINGS: {
      const auto texts = values_of<std::string>(attribute, kind == ORT_OP_ATTR_STRINGS);
      return {{name, fmt::to_string(fmt::join(texts, ","))}};
    }
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value& value = attribute_tensors_.emplace_back(nullptr);
      if (!attribute.GetTensorAttributeAsOrtValue(value).IsOK()) return {};
      return {{name, view_of(value.GetConst())}};
    }
    default:
      return {};
  }
}

Names SessionGraph::outputs_of(const Members& members) const {
  const auto is_outside = [&](int node) { return !std::ranges::binary_search(members, node); };
  Names outputs;
  for (const int member : members) {
    for (const std::string& name : nodes_[member].outputs) {
      if (name.empty()) continue;
      if (tensor(name).is_output || std::ranges::any_of(tensor(name).readers, is_outside))
        outputs.push_back(name);
    }
  }
  return outputs;
}

OwnedGraph SessionGraph::extract(const Members& members, const Names& outputs,
                                 Weights weights) const {
  OwnedGraph graph;
  graph.set_opset(opset_);
  host::Blocks& memory = *graph.keep(std::make_unique<host::Blocks>());
  const auto kept = [&](const std::string& name, sc_tensor weight) {
    if (weights == Weights::kCopied) weight.data = copy_of(weight, memory);
    return graph.make_tensor(name, weight.type, host::shape_of(weight), weight.data);
  };
  std::set<std::string_view> declared;
  for (const int member : members) {
    const Node& node = nodes_[member];
    for (const std::string& name : node.reads) {
      if (!declared.insert(name).second) continue;
      const Tensor& given = tensor(name);
      const sc_tensor view = graph.make_tensor(name, given.type, given.shape, given.data);
      if (given.data == nullptr) {
        graph.add_input(view);
      } else {
        graph.add_constant(given.is_constant ? view : kept(name, view));
      }
    }
    std::vector<OwnedGraph::Attribute> attributes = node.attributes;
    for (auto& [name, value] : attributes) {
      if (auto* const weight = std::get_if<sc_tensor>(&value)) *weight = kept(name, *weight);
    }
    graph.add_node(node.op, node.name, node.inputs, node.outputs, attributes);
    declared.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const std::string& name : outputs) graph.add_output(name);
  return graph;
}

}  // namespace specconv::provider
