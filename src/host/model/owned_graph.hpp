// An sc_graph that a reader fills, and that keeps alive all that it points to.
#pragma once

#include <specconv/graph.h>

#include <algorithm>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace specconv::host {

// The type of a constant that its file stores as a sparse tensor, which a model refuses.
inline constexpr sc_element_type kSparse = -1;

// Empty if the rank is free.
inline std::vector<std::int64_t> shape_of(const sc_tensor& tensor) {
  return {tensor.shape, tensor.shape + std::clamp(tensor.rank, 0, SC_MAX_TENSOR_RANK)};
}

// What a model's file says beside its graph.
struct Notes {
  template <class T>
  using ByName = std::map<std::string, T, std::less<>>;
  struct Declaration {
    sc_tensor tensor;                     // its type is 0 if the file gives none
    std::vector<std::string> size_names;  // one for each axis, which may be empty
  };

  ByName<std::string> metadata;
  ByName<std::string> origin;        // such as the producer
  ByName<Declaration> declarations;  // of the inputs and outputs
  std::vector<std::string> classes;
};

class OwnedGraph {
 public:
  using Sizes = std::vector<std::int64_t>;
  using Names = std::vector<std::string>;
  struct Attribute {
    std::string name;
    std::variant<Sizes, std::vector<double>, std::string, sc_tensor> value;
  };

  OwnedGraph() = default;
  // Copies only the graph's own lists. Have keep() hold what those point to.
  explicit OwnedGraph(const sc_graph& graph)
      : opset_(graph.opset),
        inputs_(graph.inputs, graph.inputs + graph.input_count),
        constants_(graph.constants, graph.constants + graph.constant_count),
        nodes_(graph.nodes, graph.nodes + graph.node_count),
        outputs_(graph.outputs, graph.outputs + graph.output_count) {}

  // A shape that is absent leaves the rank free.
  sc_tensor make_tensor(const std::string& name, sc_element_type type,
                        const std::optional<Sizes>& shape, const void* data = nullptr);

  void set_opset(std::int64_t opset) { opset_ = opset; }
  void add_input(const sc_tensor& tensor) { inputs_.push_back(tensor); }
  void add_constant(const sc_tensor& tensor) { constants_.push_back(tensor); }
  void add_node(const std::string& op, const std::string& name, const Names& inputs,
                const Names& outputs, const std::vector<Attribute>& attributes = {});
  void add_output(const std::string& name) { outputs_.push_back(keep_text(name)); }

  // Holds a value for as long as the graph lives, at one address.
  template <class T>
  T& keep(T value) {
    const auto held = std::make_shared<T>(std::move(value));
    kept_.push_back(held);
    return *held;
  }

  // Valid until more is added.
  sc_graph view() const;

  Notes notes;

 private:
  // Each plan reads all the nodes, so their texts and lists lie together, in the nodes' order.
  template <class T>
  T* keep_list(const T* first, std::size_t count);
  const char* keep_text(const std::string& text);
  const char* const* keep_names(const Names& names);

  std::int64_t opset_ = 0;
  std::vector<sc_tensor> inputs_, constants_;
  std::vector<sc_node> nodes_;
  std::vector<const char*> outputs_;
  std::vector<std::shared_ptr<void>> kept_;
  std::shared_ptr<std::pmr::monotonic_buffer_resource> lists_;
};

}  // namespace specconv::host
