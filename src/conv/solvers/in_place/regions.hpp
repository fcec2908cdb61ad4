// Cuts a destination into regions, in each of which the same taps meet the source. Within one, no
// sum has to test for padding, and no zero stands in for it.
#pragma once

#include "conv/solver.hpp"

namespace specconv::conv::in_place {

// Along each axis.
inline constexpr Index kMostTaps = 16;
inline constexpr Index kMostStride = 16;

// The samples, then the spatial axes.
inline constexpr int kGridAxes = 1 + kAxes;

// Positions of the destination, as a box whose axes have strides in both tensors.
struct Positions {
  Index count[kGridAxes];
  Index source = 0, destination = 0;  // offsets of the first
  Index source_stride[kGridAxes], destination_stride[kGridAxes];

  Index size() const { return count[0] * count[1] * count[2] * count[3]; }

  // Calls body(source offset, destination offset) for those with these numbers.
  template <class Body>
  void for_each(Range numbers, Body body) const {
    constexpr int kLast = kGridAxes - 1;
    Index at[kGridAxes] = {};
    for (Index a = kLast, rest = numbers.begin; rest > 0; rest /= count[a--])
      at[a] = rest % count[a];
    for (Index left = numbers.size(); left > 0;) {
      Index from = source, to = destination;
      for (int a = 0; a < kGridAxes; ++a) {
        from += at[a] * source_stride[a];
        to += at[a] * destination_stride[a];
      }
      const Index run = lesser(left, count[kLast] - at[kLast]);
      const Index from_step = source_stride[kLast], to_step = destination_stride[kLast];
      for (Index i = 0; i < run; ++i) body(from + i * from_step, to + i * to_step);
      left -= run;
      at[kLast] = 0;
      for (int a = kLast - 1; a >= 0 && ++at[a] == count[a]; --a) at[a] = 0;
    }
  }
};

// The taps that meet the source along one axis: first, first + step, and so on.
struct Taps {
  Index first, count;

  bool operator==(const Taps&) const = default;
};

struct Window {
  Taps axis[kAxes];

  Index size() const { return axis[0].count * axis[1].count * axis[2].count; }
  bool operator==(const Window&) const = default;
};

// Source offsets are those of each position's first tap.
struct Region {
  Positions positions;
  Window window;
};

struct Box {
  Range axis[kGridAxes];
};

// How far the first window of the last axis reaches back past the source, at a dilation of 1.
inline Index padding_of_line(const Sweep& sweep) {
  const Axis& real = sweep.real_axis[kAxes - 1];
  return sweep.is_forward() ? real.padding : real.taps - 1 - real.padding;
}

class Regions {
 public:
  // `destination` is the layout of the destination or of the cotangent. For windows that slide,
  // the last axis is not cut, and only the tap that reads furthest back along it is listed.
  Regions(const Request& request, const TensorLayout& destination, bool slides = false);

  Box everything() const;
  int count() const { return axis_[0].count * axis_[1].count * axis_[2].count; }
  // The distance in the source from one tap to the next.
  Index tap_stride(int a) const { return axis_[a].tap_shift * source_.stride[2 + a]; }

  // Calls body(region) for the part of each that lies in the box, unless that is empty.
  template <class Body>
  void for_each(const Box& box, const Body& body) const {
    Region region = start(box.axis[0]);
    for_each_from<0>(box, region, body);
  }

  // Calls body(offset in the source from the first tap, the tap's number in the whole kernel).
  template <class Body>
  void for_each_tap(const Window& window, const Body& body) const {
    const auto& [depth, height, width] = window.axis;
    for (Index i = 0; i < depth.count; ++i) {
      for (Index j = 0; j < height.count; ++j) {
        const Index row = (depth.first + i * axis_[0].tap_step) * axis_[1].taps + height.first +
                          j * axis_[1].tap_step;
        for (Index k = 0; k < width.count; ++k) {
          body(i * tap_stride(0) + j * tap_stride(1) + k * tap_stride(2),
               row * axis_[2].taps + width.first + k * axis_[2].tap_step);
        }
      }
    }
  }

 private:
  // Positions first, first + step, and so on, of which the first's first tap reads `source`.
  struct Span {
    Index first, count, source;
    Taps taps;
  };

  struct AxisSpans {
    Index taps;
    Index step, source_step;    // from one position to the next
    Index tap_step, tap_shift;  // from one tap to the next: in the kernel, and in the source
    int count;
    Span span[2 * kMostTaps + kMostStride];

    void add_class(const Span& whole, Index source_size);
  };

  void cut_axis(const Axis& real, bool is_forward, AxisSpans& spans) const;
  Region start(Range samples) const;
  // Returns whether any of the span lies in the range.
  bool restrict_to(int a, const Span& span, Range range, Region& region) const;

  template <int kAxis, class Body>
  void for_each_from(const Box& box, const Region& outer, const Body& body) const {
    if constexpr (kAxis == kAxes) {
      body(outer);
    } else {
      for (int s = 0; s < axis_[kAxis].count; ++s) {
        if (Region region = outer;
            restrict_to(kAxis, axis_[kAxis].span[s], box.axis[1 + kAxis], region))
          for_each_from<kAxis + 1>(box, region, body);
      }
    }
  }

  const TensorLayout& source_;
  const TensorLayout& destination_;
  AxisSpans axis_[kAxes];
};

}  // namespace specconv::conv::in_place
