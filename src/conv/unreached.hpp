// The results that a sweep leaves unwritten, or cannot get exactly right, since they have no terms.
#pragma once

#include "base/team.hpp"
#include "conv/elements.hpp"
#include "conv/solver.hpp"

namespace specconv::conv {

// Sets each element to its channel's bias, which may be null.
template <class T>
void fill(const TensorLayout& layout, T* values, const T* bias, const Team& team) {
  const Loops::Loop run = Loops(layout, layout).of[0];
  if (bias == nullptr && run.to == 1 && run.size == layout.elements()) {
    return team.split(run.size, [&](int, Range share) {
      __builtin_memset(values + share.begin, 0, share.size() * sizeof(T));
    });
  }
  team.split(layout.size[0], [&](int, Range share) {
    for_each_element(layout, share, [&](const Position& at, Index offset) {
      values[offset] = bias != nullptr ? bias[at[1]] : 0;
    });
  });
}

// A tap that only meets padding has a gradient of 0. A sweep skips it, or leaves noise in it.
template <class T>
void clear_idle_taps(const Request& request, T* gradient, const Team& team) {
  const Axis* axis = request.sweep.real_axis;
  team.split(request.weight_grad.size[0], [&](int, Range share) {
    for_each_element(request.weight_grad, share, [&](const Position& at, Index offset) {
      if (!axis[0].meets_image(at[2]) || !axis[1].meets_image(at[3]) || !axis[2].meets_image(at[4]))
        gradient[offset] = 0;
    });
  });
}

// Calls sweep(), and sets the results that have no terms.
template <class T, class Sweeper>
void with_unreached(const SweepPlan& plan, const SweepTensors<T>& tensors,
                    const sc_context& context, const Sweeper& sweep) {
  const Request& request = plan.request;
  const Team team(context, request.machine.threads);
  if (tensors.destination != nullptr && leaves_gaps(plan))
    fill(request.destination, typed<T>(tensors.destination), tensors.bias, team);
  sweep();
  if (tensors.weight_grad != nullptr && request.sweep.has_idle_taps)
    clear_idle_taps(request, tensors.weight_grad, team);
}

}  // namespace specconv::conv
