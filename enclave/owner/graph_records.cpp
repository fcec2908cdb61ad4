#include "owner/graph_records.hpp"

#include <map>

#include "formats/formats.hpp"
#include "formats/graph.hpp"
#include "io/error.hpp"
#include "io/models/network.hpp"

namespace specconv::enclave {
namespace {

void pad(std::string& bytes) { bytes.resize(round_up(bytes.size(), kGraphAlignment)); }

class GraphWriter {
 public:
  std::string write(const sc_graph& graph) && {
    for (const sc_tensor& input : std::span(graph.inputs, graph.input_count)) add_input(input);
    for (const sc_tensor& constant : std::span(graph.constants, graph.constant_count)) {
      add_constant(constant);
    }
    for (const sc_node& node : std::span(graph.nodes, graph.node_count)) add_node(node);
    add_names(graph.outputs, graph.output_count);
    pad(names_);
    const StoredGraph head = {graph.opset,
                              names_.size(),
                              as_count(graph.input_count),
                              as_count(graph.constant_count),
                              as_count(graph.node_count),
                              as_count(graph.output_count)};
    return std::string(bytes_of(head)) + names_ + records_;
  }

 private:
  static std::uint64_t as_count(std::int64_t count) { return static_cast<std::uint64_t>(count); }

  StoredName place_of(const char* name) {
    const auto [entry, is_new] = places_.emplace(name != nullptr ? name : "", names_.size());
    if (is_new) names_.append(entry->first).push_back('\0');
    return entry->second;
  }

  void add_bytes(const void* data, std::size_t bytes) {
    if (bytes > 0) pad(records_.append(static_cast<const char*>(data), bytes));
  }

  void add_names(const char* const* names, std::int64_t count) {
    for (const char* name : std::span(names, count)) records_ += bytes_of(place_of(name));
  }

  void add_input(const sc_tensor& tensor) {
    records_ += bytes_of(StoredTensor{place_of(tensor.name), StoredShape::of(tensor)});
  }

  void add_constant(const sc_tensor& tensor) {
    const std::optional<std::uint64_t> bytes = StoredShape::of(tensor).bytes();
    if (!bytes) throw io::DataError("constant \"{}\" has an impossible shape", tensor.name);
    add_input(tensor);
    add_bytes(tensor.data, *bytes);
  }

  void add_node(const sc_node& node) {
    records_ +=
        bytes_of(StoredNode{place_of(node.op), place_of(node.name), as_count(node.input_count),
                            as_count(node.output_count), as_count(node.attribute_count)});
    add_names(node.inputs, node.input_count);
    add_names(node.outputs, node.output_count);
    for (const sc_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
      add_attribute(attribute);
    }
  }

  void add_attribute(const sc_attribute& attribute) {
    const auto start = [&](StoredAttribute::Kind kind, std::int64_t count) {
      records_ += bytes_of(StoredAttribute{place_of(attribute.name), kind, as_count(count)});
    };
    if (attribute.tensor != nullptr) {
      start(StoredAttribute::kTensor, 0);
      add_constant(*attribute.tensor);
    } else if (attribute.text != nullptr) {
      start(StoredAttribute::kText, 0);
      add_names(&attribute.text, 1);
    } else if (attribute.reals != nullptr) {
      start(StoredAttribute::kReals, attribute.count);
      add_bytes(attribute.reals, attribute.count * sizeof(double));
    } else {
      start(StoredAttribute::kInts, attribute.count);
      add_bytes(attribute.ints, attribute.count * sizeof(std::int64_t));
    }
  }

  std::map<std::string, StoredName> places_ = {{"", 0}};
  std::string names_ = std::string(1, '\0'), records_;
};

}  // namespace

std::string graph_records(const sc_graph& graph) { return GraphWriter().write(graph); }

std::vector<host::OwnedGraph> read_graphs(std::string_view records, std::size_t count) {
  struct Storage {
    std::vector<std::uint8_t> records;
    WipedHeap heap;
  };
  const auto storage = std::make_shared<Storage>();
  storage->records.assign(records.begin(), records.end());
  GraphReader reader(storage->records, storage->heap);
  std::vector<host::OwnedGraph> graphs;
  for (sc_graph graph; graphs.size() < count;) {
    sc_error error;
    io::check(reader.read_next(graph, &error), error);
    graphs.emplace_back(graph).keep(storage);
  }
  return graphs;
}

}  // namespace specconv::enclave
