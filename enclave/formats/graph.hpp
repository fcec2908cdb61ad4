// An sc_graph as fixed records of plain numbers. In order, it is:
//
//   a StoredGraph
//   the table of names: texts that each end in a zero byte
//   a StoredTensor for each input
//   a StoredTensor for each constant, each followed by its elements
//   a StoredNode for each node, each followed by a StoredName for each of its inputs, one for each
//     of its outputs, and its StoredAttributes, each followed by its value
//   a StoredName for each output
//
// The table and each tensor's elements are padded with zeros to a multiple of 8 bytes.
#pragma once

#include <span>

#include "formats/arrays.hpp"
#include "formats/wiped_memory.hpp"

namespace specconv::enclave {

inline constexpr std::uint64_t kGraphAlignment = 8;

using StoredName = std::uint64_t;  // where a text starts in the table

struct StoredGraph {
  std::int64_t opset;
  std::uint64_t names_bytes, input_count, constant_count, node_count, output_count;
};

struct StoredTensor {
  StoredName name;
  StoredShape shape;
};

struct StoredNode {
  StoredName op, name;
  std::uint64_t input_count, output_count, attribute_count;
};

struct StoredAttribute {
  // The value is `count` 64-bit integers or doubles, a StoredName, or as a constant is.
  enum Kind : std::uint64_t { kInts, kReals, kText, kTensor };

  StoredName name;
  Kind kind;
  std::uint64_t count;
};

static_assert(sizeof(StoredGraph) == 48 && sizeof(StoredTensor) == 80 && sizeof(StoredNode) == 40 &&
                  sizeof(StoredAttribute) == 24,
              "no padding");

// Turns the records into an sc_graph whose every pointer and count stays within them. What the
// graph means is left to the core, which checks that when it plans.
class GraphReader {
 public:
  // `records` is one graph after another, aligned to 8 bytes. The graphs point into it and the
  // heap.
  GraphReader(std::span<const std::uint8_t> records, WipedHeap& heap)
      : left_(records), heap_(heap) {}

  sc_status read_next(sc_graph& graph, sc_error* error);

 private:
  // After the first failure, these give zeros, null and empty lists.
  template <class Record>
  const Record* take(std::uint64_t count);
  template <class Record>
  Record take_one();
  template <class Item>
  const Item* list(std::uint64_t count, Item (GraphReader::*read)());
  const char* text_at(StoredName place);

  const char* read_name();
  sc_tensor read_input();
  sc_tensor read_constant();
  sc_attribute read_attribute();
  sc_node read_node();

  void require(bool condition, sc_status otherwise = SC_INVALID_ARGUMENT);

  std::span<const std::uint8_t> left_;
  WipedHeap& heap_;
  std::span<const char> names_;
  sc_status status_ = SC_OK;
};

}  // namespace specconv::enclave
