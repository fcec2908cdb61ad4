// A graph that ONNX Runtime shows the provider, in plain structs. It points into ONNX Runtime's
// weights, so it is good only during the call that showed it.
#pragma once

#include <unordered_map>

#include "host/model/owned_graph.hpp"
#include "runtime.hpp"

namespace specconv::provider {

using Names = host::OwnedGraph::Names;
using Members = std::vector<int>;  // some of a graph's nodes, by their places, in order

struct Tensor {
  sc_element_type type = 0;  // 0 for anything that specconv cannot hold
  std::optional<host::OwnedGraph::Sizes> shape;
  const void* data = nullptr;  // of a weight
  bool is_constant = false;    // a weight that no call can replace
  int producer = -1;
  Members readers;
  bool is_output = false;

  // -1 if a size is free.
  std::int64_t elements() const;
};

struct Node {
  Ort::ConstNode original;
  std::string op, name;
  Names inputs, outputs;
  Names reads;  // the inputs that are given, and what its subgraphs read
  std::vector<host::OwnedGraph::Attribute> attributes;
  // Whether it is one of ONNX's own, with tensors and attributes that an sc_node can hold, and no
  // provider has it yet.
  bool is_available = false;
};

class SessionGraph {
 public:
  explicit SessionGraph(Ort::ConstGraph graph);

  const std::vector<Node>& nodes() const { return nodes_; }
  const Tensor& tensor(const std::string& name) const { return tensors_.at(name); }

  // What the members make for the graph's outputs, or for other nodes.
  Names outputs_of(const Members& members) const;

  // Constants are borrowed in either case.
  enum class Weights { kBorrowed, kCopied };
  host::OwnedGraph extract(const Members& members, const Names& outputs, Weights weights) const;

 private:
  std::string add_tensor(Ort::ConstValueInfo value);
  void add_node(Ort::ConstNode original);
  // Empty for a kind that specconv cannot hold.
  std::optional<host::OwnedGraph::Attribute> read_attribute(Ort::ConstOpAttr attribute);

  std::int64_t opset_ = 0;
  std::vector<Node> nodes_;
  std::unordered_map<std::string, Tensor> tensors_;
  std::vector<Ort::Value> attribute_tensors_;
};

// The type, shape and data of one of ONNX Runtime's tensors.
sc_tensor view_of(Ort::ConstValue value);
std::size_t byte_count(const sc_tensor& tensor);

}  // namespace specconv::provider
