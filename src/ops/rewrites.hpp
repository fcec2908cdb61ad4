// The rewrites. Outside its own file, only these may ask which operator a node has.
#pragma once

#include "graph/graph.hpp"

namespace specconv::ops {

bool fuse_add_into_normalization(graph::Graph& graph, graph::Node& add);
bool fuse_relu_into_normalization(graph::Graph& graph, graph::Node& relu);
bool fuse_relu_into_max_pool(graph::Graph& graph, graph::Node& pool);
bool use_dense_in_shards(graph::Graph& graph, graph::Node& conv);

inline constexpr graph::Rewrite kRewrites[] = {
    fuse_add_into_normalization,
    fuse_relu_into_normalization,
    fuse_relu_into_max_pool,
    use_dense_in_shards,
};
// Those that bring in no other operator.
inline constexpr graph::Rewrite kFusions[] = {
    fuse_add_into_normalization,
    fuse_relu_into_normalization,
    fuse_relu_into_max_pool,
};

}  // namespace specconv::ops
