// How a network's graphs run: in shards or layer by layer, and in what workspace.
#pragma once

#include "net/net.hpp"

namespace specconv::net {

// For a net whose layers have been read once.
bool suits_shards(const sc_net& net);

// Each worker takes so many images at a time through the whole network, and has its share of the
// machine.
void use_shards(std::int64_t images, int lane_axis, sc_net& net);

// For a net whose graphs are planned. Under a cap, it plans their nodes again. A cap of 0 is none.
sc_status plan_workspace(std::size_t cap_bytes, graph::Heap& heap, sc_net& net, sc_error* error);

}  // namespace specconv::net
