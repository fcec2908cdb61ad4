// What planning and running an ONNX graph on one image tell about it: every tensor's shape, and
// the value of each that does not depend on the pixels.
#pragma once

#include <map>
#include <set>

#include "host/model/owned_graph.hpp"
#include "io/images/image.hpp"

namespace specconv::io {

using Sizes = host::OwnedGraph::Sizes;

std::int64_t product_of(std::span<const std::int64_t> sizes);

// A node's attributes. A list that it lacks is empty.
Sizes integers_of(const sc_node& node, std::string_view name);
double number_of(const sc_node& node, std::string_view name, double otherwise);
std::string_view text_of(const sc_node& node, std::string_view name);

class GraphFacts {
 public:
  // The graph must take one batch of images. `free_sizes` has those that it leaves open.
  GraphFacts(host::OwnedGraph graph, ImageShape free_sizes);

  const sc_graph& graph() const { return graph_; }
  const sc_tensor& input() const { return input_; }
  ImageShape image() const { return image_; }
  bool takes_channels_last() const { return takes_channels_last_; }
  // The first output, or what goes into the softmax that ends it.
  const std::string& result() const { return result_; }
  bool drops_softmax() const { return drops_softmax_; }

  // Null for the image, and for the file's own constants.
  const sc_node* producer(const std::string& name) const;
  bool is_constant(const std::string& name) const { return !varying_.contains(name); }
  int readers(const std::string& name) const { return readers_.at(name); }
  const Sizes& shape(const std::string& name) const { return tensor(name).shape; }
  // Of a constant, or of the result.
  std::vector<float> values(const std::string& name) const;

  // What the graph ran on, as [channel][row][column].
  const std::vector<float>& probe() const { return probe_; }

 private:
  struct Tensor {
    Sizes shape;
    sc_element_type type;
    const void* data;
  };

  const Tensor& tensor(const std::string& name) const;
  void read_input(ImageShape free_sizes);
  void trace_nodes();
  void observe(const std::vector<const char*>& names, bool needs_values);
  std::vector<float> make_batch();

  host::OwnedGraph owned_;
  sc_graph graph_;
  sc_tensor input_ = SC_TENSOR_INIT;
  ImageShape image_;
  bool takes_channels_last_ = false;
  std::string result_;
  bool drops_softmax_ = false;
  std::map<std::string, const sc_node*> producers_;
  std::set<std::string> varying_;
  std::map<std::string, int> readers_;
  std::map<std::string, Tensor> tensors_;
  std::vector<float> probe_;
};

}  // namespace specconv::io
