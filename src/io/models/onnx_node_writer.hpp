// Writes a flat graph's nodes as ONNX has them, with each If's branches inside it.
#pragma once

#include <protozero/pbf_writer.hpp>

#include "io/models/graph_draft.hpp"

namespace specconv::io::onnx {

void write_tensor(protozero::pbf_writer& parent, int field, const sc_tensor& constant);

class NodeWriter {
 public:
  using Nodes = std::span<const sc_node>;

  void write(protozero::pbf_writer& graph, Nodes nodes);
  // A node with an opset of its own became a call, since only a function can have one.
  void write_functions(protozero::pbf_writer& file) const;

 private:
  void write_head(protozero::pbf_writer& message, const sc_node& node);
  // Returns the nodes after the If's last.
  Nodes write_if(protozero::pbf_writer& graph, Nodes nodes);
  void write_branch(protozero::pbf_writer& node, const char* name, Nodes nodes, Nodes ends,
                    int place);

  NameSet names_;  // ONNX Runtime refuses a name that two nodes have
  std::vector<sc_node> called_;
};

}  // namespace specconv::io::onnx
