// The tensors of a graph by name. They are sorted, so that no choice of names makes this slow.
#pragma once

#include "ops/builder.hpp"

namespace specconv::onnx {

using namespace ops;

class Names {
 public:
  struct Entry {
    const char* name = nullptr;
    Value* value = nullptr;  // null for an output that its operator does not give here
    bool is_written = false;
    bool is_foreign = false;  // the value is another builder's
    std::uint8_t half =
        0;  // the 16-bit type that the graph gives it, if the value stands in for one
  };

  Names() = default;
  // Collects every name that the graph defines, and refuses one that it defines twice.
  Names(Builder& builder, const sc_graph& graph);
  // Starts from constants that another builder made.
  Names(Builder& builder, const Names& constants);

  void write(const char* name, Value* value, sc_element_type half = 0);
  // After a failure, its value is the builder's empty one.
  Entry read(Builder& builder, const char* name);
  // Null unless the graph defines the name.
  Entry* find(const char* name) const;
  // Looks up the first few names of each node, once for all copies.
  void index_mentions(Builder& builder, const sc_graph& graph);
  // Until the next call, those of this node are found without comparing any text.
  void turn_to(std::int64_t node) { mentions_ = index_ != nullptr ? index_ + node : nullptr; }

 private:
  struct Mentions {
    static constexpr int kMost = 6;

    const char* names[kMost] = {};  // the very strings that the node holds
    std::int32_t entries[kMost] = {};
  };

  std::span<Entry> entries_;
  const Mentions *index_ = nullptr, *mentions_ = nullptr;
};

}  // namespace specconv::onnx
