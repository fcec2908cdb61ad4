// A sweep as jobs. A job is one image of results: the sum of the correlations of some pairs.
#pragma once

#include "conv/solver.hpp"
#include "conv/solvers/flat/image.hpp"

namespace specconv::conv::flat {

// Jobs are numbered by group, then factor, then source.
struct JobCounts {
  Index factors;  // in all groups
  Index sources;  // in one
  Index pairs;    // in a job

  Index jobs() const { return factors * sources; }
};

// The destination sums over channels. The weights' gradient sums over samples and classes, and its
// factor is the cotangent.
inline JobCounts count_jobs(const Request& request) {
  const Sweep& sweep = request.sweep;
  const Index factors = sweep.groups * sweep.destination.virtual_channels();
  const Index images = sweep.batch * sweep.classes();
  const Index channels = sweep.source.virtual_channels();
  return request.wants_gradient ? JobCounts{factors, channels, images}
                                : JobCounts{factors, images, channels};
}

inline Geometry geometry_of(const Request& request) {
  Geometry geometry{};
  for (int a = 0; a < kAxes; ++a) {
    const SweepAxis& axis = request.sweep.axis[a];
    geometry.extent[a] = request.wants_gradient ? axis.taps : axis.extent;
    geometry.taps[a] = request.wants_gradient ? axis.extent : axis.taps;
    geometry.filled[a] = axis.filled;
  }
  return geometry;
}

template <class T>
class Job {
 public:
  Job(const Request& request, const SweepTensors<T>& tensors, Index number)
      : request_(request),
        tensors_(tensors),
        counts_(count_jobs(request)),
        source_(number % counts_.sources),
        factor_(number / counts_.sources % sweep_.destination.virtual_channels()),
        group_(number / counts_.sources / sweep_.destination.virtual_channels()) {}

  // Jobs with the same name for an operand have the same images of it.
  Index source_name() const { return group_ * counts_.sources + source_; }
  Index factor_name() const { return group_ * sweep_.destination.virtual_channels() + factor_; }

  Index pairs() const { return counts_.pairs; }

  Pair<T> pair(Index number) const {
    if (!request_.wants_gradient) {
      return {source(source_, number), filter(tensors_.weight, request_.weight, number)};
    }
    // The cotangent of a class has the places of its results.
    return {source(number, source_),
            like_destination(typed<T>(tensors_.cotangent), request_.cotangent, number)};
  }

  Image<T> results() const {
    return request_.wants_gradient
               ? filter(tensors_.weight_grad, request_.weight_grad, source_)
               : like_destination(typed<T>(tensors_.destination), request_.destination, source_);
  }

  T bias() const {
    if (request_.wants_gradient || tensors_.bias == nullptr) return 0;
    const Side& side = sweep_.destination;
    return tensors_.bias[group_ * side.channels + channel_of(side, factor_)];
  }

 private:
  Image<const T> source(Index image, Index channel) const {
    Box bounds;
    for (int a = 0; a < kAxes; ++a) bounds[a] = sweep_.axis[a].filled;
    return data(typed<T>(tensors_.source), request_.source, {sweep_.source, image, channel},
                bounds);
  }

  template <class U>
  Image<U> like_destination(U* tensor, const TensorLayout& layout, Index image) const {
    Box bounds;
    for (int a = 0; a < kAxes; ++a) bounds[a] = {0, sweep_.axis[a].extent};
    return data(tensor, layout, {sweep_.destination, image, factor_}, bounds);
  }

  struct Place {
    const Side& side;
    Index image;  // a class of a sample
    Index virtual_channel;
  };

  template <class U>
  Image<U> data(U* tensor, const TensorLayout& layout, Place place, const Box& bounds) const {
    const Side& side = place.side;
    const Coordinates phase = phase_of(side, place.virtual_channel);
    Image<U> image{};
    Index offset =
        (group_ * side.channels + channel_of(side, place.virtual_channel)) * layout.stride[1];
    for (int a = kAxes - 1; a >= 0; --a) {
      const SideAxis& axis = side.axis[a];
      const Index start = axis.origin + place.image % sweep_.axis[a].classes * axis.class_shift +
                          phase.at[a] * axis.phase_shift;
      place.image /= sweep_.axis[a].classes;
      const Range range =
          overlap({ceil_div(-start, axis.step), ceil_div(axis.size - start, axis.step)}, bounds[a]);
      if (range.size() < 1) return {};
      image.box[a] = range;
      image.stride[a] = range.size() > 1 ? axis.step * layout.stride[2 + a] : 1;
      offset += (start + range.begin * axis.step) * layout.stride[2 + a];
    }
    image.first = tensor + offset + place.image * layout.stride[0];
    return image;
  }

  template <class U>
  Image<U> filter(U* tensor, const TensorLayout& layout, Index source_channel) const {
    const bool forward = sweep_.is_forward();
    const Index input = forward ? source_channel : factor_;
    const Index output = forward ? factor_ : source_channel;
    const Index outputs = (forward ? sweep_.destination : sweep_.source).channels;
    const Coordinates phase = phase_of(sweep_.input_side(), input);
    Image<U> image{};
    image.first = tensor + (group_ * outputs + output) * layout.stride[0] +
                  channel_of(sweep_.input_side(), input) * layout.stride[1];
    Index taps[kAxes];
    for (int a = 0; a < kAxes; ++a) {
      const SweepAxis& axis = sweep_.axis[a];
      taps[a] = axis.taps;
      image.first += (axis.live_taps.begin + phase.at[a]) * layout.stride[2 + a];
      image.box[a] = {0, axis.taps_of_phase(phase.at[a])};
      image.stride[a] = axis.taps > 1 ? axis.tap_step * layout.stride[2 + a] : 1;
    }
    return forward ? image : image.mirrored(taps);
  }

  const Request& request_;
  const Sweep& sweep_ = request_.sweep;
  const SweepTensors<T>& tensors_;
  JobCounts counts_;
  Index source_;
  Index factor_;
  Index group_;
};

}  // namespace specconv::conv::flat
