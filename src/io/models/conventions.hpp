// What a classifier's graph shows of the pixels that it wants, and of the numbers that it gives.
#pragma once

#include <specconv/graph.h>

#include "io/models/description.hpp"

namespace specconv::io {

inline constexpr ChannelLevels kImageNetLevels = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};

// Each allows a Cast too.
bool only_reshapes(std::string_view op);
bool only_moves_values(std::string_view op);

// The pixels that a graph wants, as the scaling at its start shows.
struct PixelWish {
  enum Range {
    kUnsaid,   // it does not scale them
    kUnclear,  // its scaling suits none of those below
    kUnit,     // 0 to 1
    kBytes,    // 0 to 255
    kImageNet  // less ImageNet's mean, over its deviation
  };

  Range range = kUnsaid;
  bool is_blue_first = false;  // as Caffe's networks are

  bool is_known() const { return range != kUnsaid && range != kUnclear; }
  // What brings pixels of 0 to 1 into that range.
  ChannelLevels levels() const;
};

// `input` is the graph's own, with every size filled in. May throw host::ModelError.
PixelWish pixel_wish(const sc_graph& graph, sc_tensor input, bool has_channels_last);

enum class Ending {
  kLogits,
  kSoftmax,  // probabilities of classes that exclude each other, up to a factor
  kSigmoids  // each a probability of its own
};

Ending ending_of(const sc_graph& graph, std::int64_t output = 0);

}  // namespace specconv::io
