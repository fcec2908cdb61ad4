// Any model's file as a graph for inference, and graphs as files.
#pragma once

#include "host/model/owned_graph.hpp"
#include "io/models/model.hpp"

namespace specconv::io {

// An ONNX file, a checkpoint or a model.dat.
host::OwnedGraph load_graph(const Path& path);
host::OwnedGraph parse_graph(std::string_view file);

// From images between 0 and 1 to logits.
host::OwnedGraph graph_of(Model model);

// An ONNX file, by its suffix or its first bytes, or a checkpoint that holds just an ONNX graph.
bool is_onnx(const Path& path);

// The graph of an ONNX file, or of a checkpoint that holds just a graph.
struct OnnxFile {
  host::OwnedGraph graph;
  // For its metadata, and its inputs and outputs as it declares them. It may lack the weights.
  std::string_view bytes;
  std::shared_ptr<const void> storage = {};  // of those bytes
};
OnnxFile load_onnx(const Path& path);

// External data is read only from within the folder of `path`, or of the file that it links to.
// Without a path, it is refused.
host::OwnedGraph parse_onnx(std::string_view file, const Path& path = {});

// A classifier, with its classes, levels and training record in the metadata.
std::string onnx_bytes(const Model& model);
// Whether onnx_bytes() wrote the file from a Model, and nobody has edited it since.
bool is_own_onnx(std::string_view file);
// A model with just the classes, levels and record that a file's metadata has.
Model read_onnx_notes(std::string_view file);
// If the file is our own and describes its layers, gives them to `model` with their weights.
bool read_own_layers(const OnnxFile& file, Model& model);

// Any network, as it is but for its training record.
std::string onnx_bytes(const OnnxFile& file);
// For a runtime to load at once: it declares no shapes.
std::string bare_onnx_bytes(const sc_graph& graph);
bool is_whole_copy(std::string_view file);  // whether onnx_bytes() wrote it from an OnnxFile
std::string checkpoint_bytes(const OnnxFile& whole);
// Defines NAME_graph, and NAME_parts for the algorithm. The name must be a C name.
std::string c_source(const OnnxFile& file, std::string_view name, sc_algorithm algorithm);

// The inverse of checkpoint_bytes(), for a checkpoint that has no description.
bool holds_just_a_graph(const Safetensors& file);
OnnxFile read_graph_checkpoint(const Safetensors& file);

}  // namespace specconv::io
