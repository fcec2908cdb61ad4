// Everything that one run of a graph works with. The graph itself is never written.
#pragma once

#include "base/team.hpp"
#include "graph/operator.hpp"

namespace specconv::graph {

// The first bad value that a run meets, such as an index out of range. It ends the run.
struct Fault {
  sc_error* error = nullptr;
  bool has_names = true;  // or else the labels' have not outlived planning
  sc_status status = SC_OK;
};

// The arena and the prepared weights start on cache lines.
struct Arrays {
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  std::byte* arena = nullptr;
  std::byte* prepared = nullptr;  // any number of runs may share it
  Fault* fault = nullptr;         // every run needs one
};

inline bool wants_stop(const sc_context& context) {
  return context.should_stop != nullptr && context.should_stop(context.stop_argument) != 0;
}

struct Frame {
  const Target& target;
  Arrays arrays = {};
  sc_context context = SC_CONTEXT_INIT;  // its workspace is the scratch, on a cache line
  int workers = 1;
  // Within a FusedGroup: the worker that has the piece, and how many tasks it took before this one.
  int worker = 0, round = 0;

  // Of a value's first element.
  std::byte* address(const Value& value) const {
    const Value& owner = *value.place.owner;
    const Place& home = owner.place;
    const void* const memory = home.constant != nullptr ? home.constant
                               : home.input >= 0        ? arrays.inputs[home.input]
                               : home.output >= 0       ? arrays.outputs[home.output]
                                                        : arrays.arena + owner.buffer.offset;
    return static_cast<std::byte*>(const_cast<void*>(memory)) +
           (home.start + value.place.offset) * element_bytes(value.type);
  }

  const kernels::StridedKernels& kernels() const { return *target.kernels; }
  std::byte* scratch() const { return static_cast<std::byte*>(context.workspace); }
  std::byte* kept(const Node& node) const { return arrays.arena + node.kept.offset; }
  std::byte* prepared(const Node& node) const {
    return node.prepared_offset >= 0 ? arrays.prepared + node.prepared_offset : nullptr;
  }

  // Starts the message of a Fault, from any worker:  frame.report(node) << "why";
  Failure report(const Node& node) const {
    Fault& fault = *arrays.fault;
    const bool is_first =
        __atomic_exchange_n(&fault.status, SC_INVALID_ARGUMENT, __ATOMIC_RELAXED) == SC_OK;
    const Label label{fault.has_names ? node.label.name : nullptr, node.label.number};
    return label.failure(is_first ? fault.error : nullptr, SC_INVALID_ARGUMENT);
  }

  // The context, with the scratch from so many bytes on.
  sc_context context_after(std::int64_t bytes) const {
    sc_context rest = context;
    rest.workspace = scratch() + bytes;
    rest.workspace_bytes -= static_cast<std::size_t>(bytes);
    return rest;
  }
};

}  // namespace specconv::graph
