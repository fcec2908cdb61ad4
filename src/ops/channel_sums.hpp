// What both normalisations share: weights for each channel, and two sums for each over all pixels.
#pragma once

#include "graph/frame.hpp"

namespace specconv::ops {

// The inputs after the first, up to this one, must have a number for each channel.
template <int kLast>
sc_status check_channel_weights(const graph::Node& node, sc_error* error) {
  const graph::Shape expected{node.input().shape.channels()};
  for (int input = 1; input <= kLast; ++input) {
    if (node.input(input).shape == expected) continue;
    return node.label.failure(error, SC_INVALID_SHAPE)
           << "it has " << node.input(input).shape.text() << " weights for " << expected.text()
           << " channels";
  }
  return SC_OK;
}

inline std::int64_t channel_sums_bytes(const graph::Node& node, const graph::Target& target) {
  return target.machine.threads *
         graph::whole_lines(target.bytes_of(2 * node.input().shape.channels()));
}

template <class P>
Index row_count(const graph::Node& node, const graph::Frame<P>& frame) {
  return frame.samples.size() * node.input().shape.pixels();
}

// Has each worker add its rows into two sums a channel, and returns their total.
template <class P, class Sum, class T = typename P::Storage>
T* sum_over_rows(const graph::Node& node, const graph::Frame<P>& frame, const Sum& sum) {
  const Index count = 2 * node.input().shape.channels();
  const Index stride = round_up<Index>(count, kCacheLineBytes / sizeof(T));
  T* const sums = frame.scratch();
  __builtin_memset(sums, 0, frame.workers * stride * sizeof(T));
  frame.team().split(row_count(node, frame),
                     [&](int worker, Range rows) { sum(rows, sums + worker * stride); });
  frame.kernels.layers.sum_arrays(sums, stride, frame.workers, count);
  return sums;
}

}  // namespace specconv::ops
