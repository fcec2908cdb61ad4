#include "formats/graph.hpp"

#include "base/failure.hpp"
#include "formats/formats.hpp"
#include "formats/speculation.hpp"

namespace specconv::enclave {

void GraphReader::require(bool condition, sc_status otherwise) {
  if (status_ == SC_OK && !condition) status_ = otherwise;
}

template <class Record>
const Record* GraphReader::take(std::uint64_t count) {
  require(count <= left_.size() / kGraphAlignment * kGraphAlignment / sizeof(Record));
  if (status_ != SC_OK) return nullptr;
  stop_speculation();
  const auto* const first = reinterpret_cast<const Record*>(left_.data());
  left_ = left_.subspan(round_up(count * sizeof(Record), kGraphAlignment));
  return first;
}

template <class Record>
Record GraphReader::take_one() {
  const auto* const record = take<Record>(1);
  return record != nullptr ? *record : Record{};
}

template <class Item>
const Item* GraphReader::list(std::uint64_t count, Item (GraphReader::*read)()) {
  // Each item has a record, so a false count cannot ask for much more memory than the records take.
  require(count <= left_.size() / kGraphAlignment);
  Item* const items = status_ == SC_OK && count > 0 ? heap_.take<Item>(count) : nullptr;
  require(items != nullptr || count == 0, SC_OUT_OF_MEMORY);
  if (items == nullptr) return nullptr;
  for (std::uint64_t i = 0; i < count && status_ == SC_OK; ++i) items[i] = (this->*read)();
  return items;
}

const char* GraphReader::text_at(StoredName place) {
  require(place < names_.size());
  return status_ == SC_OK ? &names_[place] : nullptr;
}

const char* GraphReader::read_name() { return text_at(take_one<StoredName>()); }

sc_tensor GraphReader::read_input() {
  const auto stored = take_one<StoredTensor>();
  require(stored.shape.rank >= -1 && stored.shape.rank <= SC_MAX_TENSOR_RANK);
  return stored.shape.tensor(text_at(stored.name));
}

sc_tensor GraphReader::read_constant() {
  sc_tensor constant = read_input();
  constant.data = take<std::uint8_t>(StoredShape::of(constant).bytes().value_or(UINT64_MAX));
  return constant;
}

sc_attribute GraphReader::read_attribute() {
  const auto stored = take_one<StoredAttribute>();
  sc_attribute attribute = SC_ATTRIBUTE_INIT;
  attribute.name = text_at(stored.name);
  attribute.count = static_cast<std::int64_t>(stored.count);
  require(stored.kind <= StoredAttribute::kReals ||
          (stored.kind <= StoredAttribute::kTensor && stored.count == 0));
  if (stored.kind == StoredAttribute::kInts) attribute.ints = take<std::int64_t>(stored.count);
  if (stored.kind == StoredAttribute::kReals) attribute.reals = take<double>(stored.count);
  if (stored.kind == StoredAttribute::kText) attribute.text = read_name();
  if (stored.kind == StoredAttribute::kTensor) {
    attribute.tensor = list(1, &GraphReader::read_constant);
  }
  return attribute;
}

sc_node GraphReader::read_node() {
  const auto stored = take_one<StoredNode>();
  sc_node node = SC_NODE_INIT;
  node.op = text_at(stored.op);
  node.name = text_at(stored.name);
  node.inputs = list(stored.input_count, &GraphReader::read_name);
  node.outputs = list(stored.output_count, &GraphReader::read_name);
  node.attributes = list(stored.attribute_count, &GraphReader::read_attribute);
  node.input_count = static_cast<std::int64_t>(stored.input_count);
  node.output_count = static_cast<std::int64_t>(stored.output_count);
  node.attribute_count = static_cast<std::int64_t>(stored.attribute_count);
  return node;
}

sc_status GraphReader::read_next(sc_graph& graph, sc_error* error) {
  const auto stored = take_one<StoredGraph>();
  const char* const names = take<char>(stored.names_bytes);
  require(names != nullptr && stored.names_bytes > 0 && names[stored.names_bytes - 1] == '\0');
  if (status_ == SC_OK) names_ = {names, stored.names_bytes};
  graph = SC_GRAPH_INIT;
  graph.opset = stored.opset;
  graph.inputs = list(stored.input_count, &GraphReader::read_input);
  graph.constants = list(stored.constant_count, &GraphReader::read_constant);
  graph.nodes = list(stored.node_count, &GraphReader::read_node);
  graph.outputs = list(stored.output_count, &GraphReader::read_name);
  if (status_ == SC_OUT_OF_MEMORY) return Failure(error, status_) << "out of memory for a graph";
  if (status_ != SC_OK) {
    return Failure(error, status_) << "the model's graph refers to a name or a record that is not "
                                      "there; have its owner send it again";
  }
  stop_speculation();
  graph.input_count = static_cast<std::int64_t>(stored.input_count);
  graph.constant_count = static_cast<std::int64_t>(stored.constant_count);
  graph.node_count = static_cast<std::int64_t>(stored.node_count);
  graph.output_count = static_cast<std::int64_t>(stored.output_count);
  return SC_OK;
}

}  // namespace specconv::enclave
