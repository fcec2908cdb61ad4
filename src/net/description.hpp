// From an sc_net_description to a checked graph, with the shapes of one sample.
#pragma once

#include "net/parts.hpp"

namespace specconv::net {

// Checks all but the layers and the input.
sc_status read_description(const sc_net_description* given, sc_net_description& description,
                           sc_error* error);

// The memory that build_graph() takes from its pool.
std::size_t room_for_graph(Parts parts, const sc_net_description& description);

// Also lays out the weights. The net's target already has its type and mode.
sc_status build_graph(Parts parts, const sc_net_description& description, graph::Pool& pool,
                      sc_net& net, sc_error* error);

}  // namespace specconv::net
