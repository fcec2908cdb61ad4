// Gives a network of images the ends that the command works with: float32 pixels in, and float32
// scores out.
#pragma once

#include "commands.hpp"
#include "io/models/conventions.hpp"
#include "io/models/graph_draft.hpp"

namespace specconv::cli {

struct FormerEnds {
  bool took_bytes = false;
  bool were_plain = true;

  // For the graph as it is now, once it has no If.
  io::PixelWish pixel_wish(const sc_graph& graph, const sc_tensor& input) const;
  // Throws if the graph has no use for them.
  void check(const LevelOptions& levels) const;
};

// A graph that ends in ArgMax, ArgMin or TopK now gives the scores that those chose from. Throws
// unless it takes images.
FormerEnds make_ends_plain(io::GraphDraft& graph);

}  // namespace specconv::cli
