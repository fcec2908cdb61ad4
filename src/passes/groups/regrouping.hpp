// Rewrites that let a run of nodes be a group in inference.
#pragma once

#include "passes/groups/group.hpp"

namespace specconv::passes {

// Gives the nodes the positions from 0 on. Returns their number.
int number_nodes(Graph& graph);

// For a member that sums_image(). The second step comes before `place`.
void sum_in_two_steps(Builder& builder, Node& node, Node& place);

// For a member that overlaps. Readers outside its group get a copy, of which each worker writes
// only its own part.
void copy_out(Builder& builder, Node& node);

}  // namespace specconv::passes
