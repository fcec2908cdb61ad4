// How a network's graph runs: in shards or layer by layer, and in what workspace.
#pragma once

#include "net/net.hpp"

namespace specconv::net {

// Gives the images their layout and number, and the target its share of the machine.
sc_status choose_schedule(std::int64_t wanted, sc_net& net, sc_error* error);

// Plans the graph and maps the workspace. A cap of 0 is none.
sc_status plan_workspace(std::size_t cap_bytes, sc_net& net, sc_error* error);

}  // namespace specconv::net
