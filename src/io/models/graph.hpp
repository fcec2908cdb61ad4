// Any model's file as a graph for inference.
#pragma once

#include "host/model/owned_graph.hpp"
#include "io/models/model.hpp"

namespace specconv::io {

// By its suffix or its first bytes.
bool is_onnx(const Path& path);

// External data is read only from within the folder of `path`, or of the file that it links to.
host::OwnedGraph parse_onnx(std::string_view file, const Path& path);

// Of a file that parses. Only those of onnx_bytes() have any.
std::vector<std::string> onnx_class_names(std::string_view file);

// Gives a model the levels and the record that onnx_bytes() noted in a file that parses, if any.
void read_onnx_notes(std::string_view file, Model& model);

std::string onnx_bytes(const Model& model);
bool is_own_onnx(std::string_view file);

// From images between 0 and 1 to logits.
host::OwnedGraph graph_of(const Model& model);

// An ONNX file, a checkpoint or a model.dat.
host::OwnedGraph load_graph(const Path& path);

}  // namespace specconv::io
