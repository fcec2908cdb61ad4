// The tensors of a graph by name. They are sorted, so that no choice of names makes this slow.
#pragma once

#include "infer/builder.hpp"

namespace specconv::infer {

class Names {
 public:
  struct Entry {
    const char* name = nullptr;
    Value* value = nullptr;  // null for an output that its operator does not give here
    bool is_written = false;
  };

  // Collects every name that the graph defines, and refuses one that it defines twice.
  Names(Builder& builder, const sc_graph& graph);

  void write(const char* name, Value* value);
  Value& read(const char* name);

 private:
  Entry* find(const char* name) const;

  Builder& builder_;
  std::span<Entry> entries_;
};

}  // namespace specconv::infer
