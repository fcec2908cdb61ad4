// How much memory a plan can take, whatever its options.
#pragma once

#include "engine/edition.hpp"

namespace specconv::net {

// For a description that has been read. Unless the edition trains, the plan has one graph.
std::size_t most_plan_bytes(const engine::Edition& edition, bool trains,
                            const sc_net_description& description);

}  // namespace specconv::net
