// A graph in a form that is easy to edit.
#pragma once

#include <map>
#include <set>

#include "host/model/model.hpp"

namespace specconv::io {

using Sizes = host::OwnedGraph::Sizes;
using Names = host::OwnedGraph::Names;
using NameSet = std::set<std::string, std::less<>>;

using host::shape_of;
std::int64_t element_count(const sc_tensor& tensor);
std::string_view bytes_of(const sc_tensor& constant);

// Runs a model that has one input and one output. Empty if that output is not float32.
std::vector<float> only_output(host::Model& model, sc_tensor input, const float* values);

// The same numbers in another type, in memory that `storage` keeps.
sc_tensor converted(const sc_tensor& tensor, sc_element_type type, host::OwnedGraph& storage);

struct GraphDraft {
  struct Node {
    std::string op, name;
    Names inputs, outputs;
    std::vector<host::OwnedGraph::Attribute> attributes = {};

    // One of an attribute's numbers.
    std::int64_t integer(std::string_view attribute, std::int64_t otherwise,
                         std::size_t index = 0) const;
  };

  explicit GraphDraft(host::OwnedGraph graph);

  // Leaves out the nodes and constants that no output needs.
  host::OwnedGraph finish() const;

  // `wanted`, with a number after it if the graph has had that name.
  std::string new_name(const std::string& wanted);
  // Each returns the new tensor's name.
  std::string add_integers(const Sizes& values);
  std::string add_node(const char* op, Names operands,
                       std::vector<host::OwnedGraph::Attribute> attributes = {});

  // The tensors that depend on the inputs' values, and not just on their shapes.
  NameSet varying() const;

  // Puts float32 wherever the graph has a real type of 16 bits. Returns whether it had one.
  bool widen();

  // Both may throw host::ModelError. The first replaces the nodes that read only constants by their
  // results. The second replaces each If by the branch that an only input of this shape takes.
  void fold_constants();
  void take_branches(sc_tensor input);

  host::OwnedGraph storage;  // of all that the tensors point to
  std::int64_t opset;
  std::vector<sc_tensor> inputs;
  std::map<std::string, sc_tensor> constants;
  std::vector<Node> nodes;
  Names outputs;

 private:
  void drop_unused();
  // For each node, whether it lies in a branch. An If's own nodes lie where the If does.
  std::vector<bool> in_branches() const;
  // The tensors' values, which live in `storage`.
  std::vector<sc_tensor> compute(const Names& names, const sc_tensor* given);

  std::map<std::string, int> names_;  // with the last number that each was given
};

}  // namespace specconv::io
