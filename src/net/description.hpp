// From an sc_net_description to a graph, and to the memory that its plan can take.
#pragma once

#include "net/layer_builder.hpp"

namespace specconv::net {

// Checks all but the layers and the input.
sc_status read_description(const sc_net_description* given, sc_net_description& description,
                           sc_error* error);

// The caller's array may hold an older or newer sc_layer than this release's.
sc_status read_layer(const sc_net_description& description, int number, sc_layer& layer,
                     sc_error* error);

// Null if no part has the kind.
const LayerKind* find_layer_kind(engine::Parts parts, sc_layer_kind kind);

// Gives the net the shape of one image, and what is done to its pixels.
sc_status read_input(const sc_net_description& description, sc_net& net, sc_error* error);

// Adds every layer, from the net's images to its logits, and lays out the weights.
void add_layers(const sc_net_description& description, LayerBuilder& builder);

// Whatever the options. Unless the edition trains, the plan has one graph.
std::size_t most_plan_bytes(const engine::Edition& edition, bool trains,
                            const sc_net_description& description);

}  // namespace specconv::net
