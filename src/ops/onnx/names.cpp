#include "ops/onnx/names.hpp"

#include <algorithm>
#include <utility>

#include "base/prefetch.hpp"
#include "base/text.hpp"
#include "ops/onnx/arrays.hpp"

namespace specconv::onnx {
namespace {

template <class Body>
void for_each_name(Builder& builder, const sc_graph& graph, const Body& body) {
  const auto name_tensors = [&](const sc_tensor* tensors, std::int64_t count, const char* kind) {
    for (std::int64_t i = 0; i < count && builder.ok(); ++i) {
      const char* const name = element_of(builder, tensors, i, kind).name;
      if (is_empty(name)) builder.refuse(SC_INVALID_ARGUMENT) << kind << " has no name";
      body(name);
    }
  };
  name_tensors(graph.inputs, graph.input_count, "an input");
  name_tensors(graph.constants, graph.constant_count, "a constant");
  for (std::int64_t i = 0; i < graph.node_count && builder.ok(); ++i) {
    const sc_node node = element_of(builder, graph.nodes, i, "a node");
    if (node.output_count < 1 || node.outputs == nullptr) {
      builder.refuse(SC_INVALID_ARGUMENT) << "node " << i << " has no outputs";
    }
    for (std::int64_t j = 0; j < node.output_count && builder.ok(); ++j) body(node.outputs[j]);
  }
}

bool precedes(const Names::Entry& a, const Names::Entry& b) { return compare(a.name, b.name) < 0; }

}  // namespace

Names::Names(Builder& builder, const sc_graph& graph) {
  std::int64_t most = 0;
  for_each_name(builder, graph, [&](const char*) {
    if (++most <= SC_MAX_GRAPH_TENSORS) return;
    builder.refuse(SC_TOO_LARGE) << "the graph has more than " << SC_MAX_GRAPH_TENSORS
                                 << " tensors";
  });
  auto* const entries = builder.make<Entry>(most);
  std::size_t count = 0;
  for_each_name(builder, graph, [&](const char* name) {
    if (!is_empty(name)) entries[count++].name = name;
  });
  entries_ = {entries, count};
  std::sort(entries_.begin(), entries_.end(), precedes);
  for (std::size_t i = 1; i < count; ++i) {
    if (precedes(entries[i - 1], entries[i])) continue;
    builder.refuse(SC_INVALID_ARGUMENT) << "two tensors are named \"" << entries[i].name << "\"";
  }
}

Names::Names(Builder& builder, const Names& constants) : index_(constants.index_) {
  auto* const entries = builder.make<Entry>(std::ssize(constants.entries_));
  if (entries == nullptr) return;
  entries_ = {entries, constants.entries_.size()};
  std::ranges::copy(constants.entries_, entries);
  for (Entry& entry : entries_) {
    entry.is_foreign = entry.value != nullptr;
    prefetch(entry.value);
  }
  for (const Entry& entry : entries_) {
    if (entry.is_foreign) prefetch(static_cast<const std::byte*>(entry.value->place.constant));
  }
}

void Names::index_mentions(Builder& builder, const sc_graph& graph) {
  auto* const index = builder.make<Mentions>(graph.node_count);
  for (std::int64_t i = 0; i < graph.node_count && builder.ok(); ++i) {
    int known = 0;
    const auto add = [&](const char* const* names, std::int64_t count) {
      for (std::int64_t j = 0; names != nullptr && j < count && known < Mentions::kMost; ++j) {
        const Entry* const entry = is_empty(names[j]) ? nullptr : find(names[j]);
        if (entry == nullptr) continue;
        index[i].names[known] = names[j];
        index[i].entries[known++] = static_cast<std::int32_t>(entry - entries_.data());
      }
    };
    const sc_node node = element_of(builder, graph.nodes, i, "a node");
    add(node.outputs, node.output_count);
    if (node.input_count <= SC_MAX_GRAPH_TENSORS) add(node.inputs, node.input_count);
  }
  index_ = index;
}

Names::Entry* Names::find(const char* name) const {
  for (int i = 0; mentions_ != nullptr && i < Mentions::kMost; ++i) {
    if (mentions_->names[i] == name) return &entries_[mentions_->entries[i]];
  }
  const auto found = std::lower_bound(entries_.begin(), entries_.end(), Entry{name}, precedes);
  return found != entries_.end() && same(found->name, name) ? &*found : nullptr;
}

void Names::write(const char* name, Value* value, sc_element_type half) {
  if (Entry* const entry = is_empty(name) ? nullptr : find(name))
    *entry = {name, value, true, false, static_cast<std::uint8_t>(half)};
}

Names::Entry Names::read(Builder& builder, const char* name) {
  Entry* const entry = find(name);
  if (entry != nullptr && std::exchange(entry->is_foreign, false))
    entry->value = &builder.adopt(*entry->value);
  if (entry != nullptr && entry->value != nullptr) return *entry;
  const bool is_written = entry != nullptr && entry->is_written;
  builder.refuse(is_written ? SC_UNSUPPORTED : SC_INVALID_ARGUMENT)
      << "reads \"" << name << "\", "
      << (is_written         ? "an optional output that is not supported"
          : entry != nullptr ? "which is written later: the graph has a cycle or is out of order"
                             : "which nothing defines");
  return {name, &builder.nothing()};
}

}  // namespace specconv::onnx
