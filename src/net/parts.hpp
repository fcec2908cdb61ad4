// What a network is made from: everything, or the parts of parts.h.
#pragma once

#include <specconv/parts.h>

#include "conv/toolkit.hpp"
#include "net/layer_kinds.hpp"

namespace specconv::kernels {
struct Chosen;
}

struct sc_part {
  std::span<const specconv::net::LayerKind> kinds = {};
  std::span<const specconv::conv::Solver* const> solvers = {};
  void (*choose_kernels)(sc_isa isa, specconv::kernels::Chosen& chosen) = nullptr;
  decltype(specconv::conv::Toolkit::run_guarded) run_guarded = nullptr;
};

namespace specconv::net {

// Ends with null.
using Parts = const sc_part* const*;

// Null if no part has the kind.
const LayerKind* find_layer_kind(Parts parts, sc_layer_kind kind);

// Every kind, for either type and for training. In layer_kinds.cpp.
extern const sc_part kEveryLayer;

struct Making {
  Parts parts;
  std::span<const graph::Rewrite> rewrites;
  sc_status (*run)(Request& request, sc_error* error);
  // Sets the target's toolkit, in so many bytes of the pool.
  sc_status (*equip)(Parts parts, graph::Pool& pool, sc_net_options& options, sc_net& net,
                     sc_error* error);
  std::size_t toolkit_bytes = 0;
};

// sc_net_bytes() and sc_net_init(). In plan.cpp.
std::size_t net_bytes(const Making& making, const sc_net_description* description);
sc_status init_net(const Making& making, const sc_net_description* description,
                   const sc_net_options* options, std::span<std::byte> memory, sc_net** net,
                   sc_error* error);

}  // namespace specconv::net
