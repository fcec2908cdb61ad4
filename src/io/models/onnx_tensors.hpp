// Reads ONNX's TensorProto into memory that a graph owns.
#pragma once

#include <map>

#include "host/model/owned_graph.hpp"
#include "io/file.hpp"

namespace specconv::io {

class TensorReader {
 public:
  // `model` is empty for one that has no file.
  TensorReader(host::OwnedGraph& graph, const Path& model);

  // A tensor of a type that graphs cannot hold gets no data, and the core refuses it by name.
  sc_tensor read(std::string_view message);

 private:
  const void* read_data(std::string_view message, sc_element_type type, std::int64_t count);
  const void* read_external(std::string_view message, std::size_t bytes);
  char* allocate(std::size_t bytes);

  host::OwnedGraph& graph_;
  // In Hugging Face's cache, the model and its data are both links into another folder.
  Path folder_, resolved_folder_;
  std::map<Path, std::size_t> bytes_read_;
};

}  // namespace specconv::io
