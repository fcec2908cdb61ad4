// An ONNX network that takes images, on its way to becoming a layer of one of the command's.
#pragma once

#include "io/models/backbone.hpp"
#include "plain_ends.hpp"

namespace specconv::cli {

// All of this may throw host::ModelError.
class ImageGraph {
 public:
  // Sizes that neither the graph nor `sizes` gives are those of ImageNet's classifiers. `is_ours`
  // says that it takes pixels of 0 to 1 and gives logits, whatever it looks like.
  ImageGraph(host::OwnedGraph graph, const io::ImageShape& sizes, bool is_ours);

  const io::PixelWish& pixels() const { return pixels_; }
  bool has_free_sizes() const { return has_free_sizes_; }
  // Whether it gives one number for each of two or more classes that exclude each other, and no
  // more.
  bool is_classifier() const;
  // Whether it takes float32, channels first, and gives a row of logits, as a file from `convert`
  // does.
  bool has_usual_interface() const;

  // Makes a classifier give a row of logits. Call this or take_off_head(), not both.
  void end_in_logits();
  // Leaves a vector of features for each image. Returns the number of the head's outputs, or 0 if
  // there was no head to take off.
  std::int64_t take_off_head();

  // A network of this one layer, which takes any number of images if the graph can be made to.
  // Without `levels`, the graph gets the pixels that it asks for. Call this last.
  io::LooseModel as_layer(const LevelOptions& levels);

 private:
  using Node = io::GraphDraft::Node;

  void find_shapes();
  const io::Sizes& shape(const std::string& name) const { return shapes_.at(name); }
  std::int64_t batch() const { return input_.shape[0]; }
  // Null for the input, and for a constant.
  const Node* producer(const std::string& name) const;
  io::Names varying_inputs(const Node& node) const;
  bool has_features_last(std::string map) const;
  void end_in_rows(const std::string& name, bool is_pooled = false);

  std::string free_sizes_for(const Node& node, io::GraphDraft& freed) const;
  io::GraphDraft with_free_batch() const;
  bool answers_alike(const io::GraphDraft& freed) const;

  io::GraphDraft graph_;
  FormerEnds former_ends_;
  sc_tensor input_;       // with every size filled in
  io::ImageShape image_;  // that the layer is to take
  bool has_channels_last_, has_free_sizes_, is_resized_;
  io::PixelWish pixels_;
  io::Ending ending_;
  std::map<std::string, io::Sizes> shapes_;
  std::map<std::string, std::size_t> producers_;
};

}  // namespace specconv::cli
