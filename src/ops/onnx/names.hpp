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
  };

  Names() = default;
  // Collects every name that the graph defines, and refuses one that it defines twice.
  Names(Builder& builder, const sc_graph& graph);
  // Starts from constants that another builder made.
  Names(Builder& builder, const Names& constants);

  void write(const char* name, Value* value);
  Value& read(Builder& builder, const char* name);
  // Null unless the graph defines the name.
  Entry* find(const char* name) const;

 private:
  std::span<Entry> entries_;
};

}  // namespace specconv::onnx
