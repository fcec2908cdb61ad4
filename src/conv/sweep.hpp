// Every pass as one plain correlation, with no stride, dilation or padding:
//
//   destination[i] = sum over j of kernel[j] * source[i + j]
//
// A stride splits the input and the kernel into phases, which act as more channels. A dilation
// splits the images into interleaved classes, which act as more samples. The input gradient is the
// sweep from the output's side back to the input's, with the kernel flipped. The kernel's gradient
// comes from either direction: the source against a cotangent shaped like the destination.
#pragma once

#include "conv/problem.hpp"

namespace specconv::conv {

// Index i of class r and phase t is position origin + i * step + r * class_shift + t * phase_shift
// of the real tensor. Positions outside [0, size) are padding.
struct SideAxis {
  Index size;
  Index origin;
  Index step;
  Index class_shift;
  Index phase_shift;
  Index phases;
};

// Within a group, channel c of phase number t is virtual channel t * channels + c.
struct Side {
  SideAxis axis[kAxes];
  Index channels;
  Index phases;

  Index virtual_channels() const { return phases * channels; }
};

struct SweepAxis {
  Index extent;  // of the destination
  Index taps;    // of the longest phase; the others may have one fewer
  Index classes;
  Range filled;     // the source's indices that are not all padding
  Range live_taps;  // the real taps that ever meet the image
  Index tap_step;   // real taps from one of a phase's to the next

  Index taps_of_phase(Index phase) const { return ceil_div(live_taps.size() - phase, tap_step); }

  // A circular transform of this size covers the axis at once: the source wraps onto padding.
  Index whole_size() const {
    return greater(greater(extent, taps), greater(filled.end, extent + taps - 1 - filled.begin));
  }
};

enum class Direction { kForward, kBackward };

struct Sweep {
  Direction direction;
  Index batch;
  Index groups;
  Axis real_axis[kAxes];  // the problem's own
  SweepAxis axis[kAxes];
  Side source;
  Side destination;
  bool skips_inputs;   // some input positions belong to no class and phase
  bool has_idle_taps;  // some taps may only ever meet padding

  bool is_forward() const { return direction == Direction::kForward; }
  const Side& input_side() const { return is_forward() ? source : destination; }
  Index taps() const { return axis[0].taps * axis[1].taps * axis[2].taps; }
  Index classes() const { return axis[0].classes * axis[1].classes * axis[2].classes; }
};

// `like` is null, or a sweep whose taps are to stay live, though some may now meet only padding.
Sweep make_sweep(const Problem& problem, Direction direction, const Sweep* like = nullptr);

// A problem's tensors, by the part that they play in a sweep.
struct Operands {
  TensorLayout source, destination, cotangent, weight, weight_grad;
};

inline Operands operands_of(const Problem& p, Direction direction) {
  return direction == Direction::kForward
             ? Operands{p.input, p.output, p.output_grad, p.weight, p.weight_grad}
             : Operands{p.output_grad, p.input_grad, p.input, p.weight, p.weight_grad};
}

struct Coordinates {
  Index at[kAxes];
};

inline Coordinates phase_of(const Side& side, Index virtual_channel) {
  if (side.phases == 1) return {};
  const Index number = virtual_channel / side.channels;
  const Index row = number / side.axis[2].phases;
  return {{row / side.axis[1].phases, row % side.axis[1].phases, number % side.axis[2].phases}};
}

inline Index channel_of(const Side& side, Index virtual_channel) {
  return side.phases == 1 ? virtual_channel : virtual_channel % side.channels;
}

}  // namespace specconv::conv
