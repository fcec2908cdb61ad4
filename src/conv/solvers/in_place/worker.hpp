// What the destination's and the gradient's loops share: a worker's buffers, and the weights' way
// into and out of them.
#pragma once

#include "base/team.hpp"
#include "conv/phase_timer.hpp"
#include "conv/solvers/in_place/in_place.hpp"

namespace specconv::conv::in_place {

template <class T>
class Worker {
 protected:
  Worker(const Run<T>& run, const Regions& regions, int number)
      : run_(run), regions_(regions), number_(number) {}

  template <class Item>
  Item* buffer(Index offset, int worker) const {
    return reinterpret_cast<Item*>(run_.workspace + worker * plan_.buffers.end + offset);
  }

  float* int16_scratch() const { return buffer<float>(plan_.buffers.int16, number_); }

  // The channel of the destination, or the cotangent, at which a bundle's part of a slice starts.
  Index first_column(const Slice& slice, Index bundle) const {
    return bundle * plan_.columns + slice.columns.begin;
  }

  // A product with those members set that follow from the slice and the bundle.
  kernels::PlacedProduct<T> start_product(const Slice& slice, Index bundle) const {
    const bool is_dense = plan_.spread == kernels::Spread::kScalar;
    const Index channel =
        is_dense ? bundle * plan_.channels + slice.channels.begin : slice.columns.begin;
    kernels::PlacedProduct<T> product{};
    product.columns = slice.columns.size();
    product.panel_vectors = plan_.panel_vectors;
    product.terms = terms_;
    product.left = element_at(run_.tensors.source, channel * plan_.request.source.stride[1],
                              plan_.request.source.type);
    product.left_rows = left_rows_;
    product.out_rows = out_rows_;
    product.group_size = static_cast<int>(plan_.channels);
    return product;
  }

  const Run<T>& run_;
  const Plan& plan_ = static_cast<const Plan&>(run_.plan);
  const kernels::PlacedKernel<T>& kernel_ =
      kernel_for(run_.kernels, plan_.request, plan_.spread, plan_.product_type);
  const Regions& regions_;
  int number_;
  kernels::Term* terms_ = buffer<kernels::Term>(plan_.buffers.terms, number_);
  Index* left_rows_ = buffer<Index>(plan_.buffers.left_rows, number_);
  Index* out_rows_ = buffer<Index>(plan_.buffers.out_rows, number_);
};

inline Index count_vectors(const Plan& plan, const Slice& slice) {
  return slice.bundles.size() * ceil_div(slice.columns.size(), plan.request.vector_lanes);
}

// Finds one of a slice's vectors of filters in a weight tensor. Returns its offset in the slice.
inline Index locate_filters(const Plan& plan, const TensorLayout& weights, const Slice& slice,
                            Index number, kernels::Transfer& transfer) {
  const Sweep& sweep = plan.request.sweep;
  const Index lanes = plan.request.vector_lanes;
  const Index vectors = ceil_div(slice.columns.size(), lanes);
  const Index bundle = number / vectors, vector = number % vectors;
  const Index own_stride = weights.stride[sweep.is_forward() ? 0 : 1];
  const Index other_stride = weights.stride[sweep.is_forward() ? 1 : 0];
  const Index group_stride = weights.size[0] / sweep.groups * weights.stride[0];

  const Index column = slice.columns.begin + vector * lanes;
  transfer.lanes = static_cast<int>(lesser(lanes, slice.columns.end - column));
  transfer.uniform = true;
  const Index channel = (slice.bundles.begin + bundle) * plan.columns + column;
  Index group = channel / sweep.destination.channels, member = channel % sweep.destination.channels;
  for (int l = 0; l < transfer.lanes; ++l) {
    transfer.offset[l] =
        group * group_stride + member * own_stride + slice.channels.begin * other_stride;
    if (++member == sweep.destination.channels) ++group, member = 0;
  }
  const auto set_axis = [&](int a, Index extent, Index memory_stride, Index buffer_stride) {
    transfer.extent[a] = extent;
    transfer.valid[0].axis[a] = {0, extent};
    transfer.memory_stride[a] = memory_stride;
    transfer.buffer_stride[a] = buffer_stride;
  };
  const int first_tap_axis = plan.has_channels_inside ? 0 : 1;
  set_axis(plan.has_channels_inside ? kAxes : 0, slice.channels.size(), other_stride,
           plan.channel_stride());
  Index stride = plan.tap_stride();
  for (int a = kAxes - 1; a >= 0; --a) {
    set_axis(first_tap_axis + a, weights.size[2 + a], weights.stride[2 + a], stride);
    stride *= weights.size[2 + a];
  }
  return bundle * plan.bundle_elements() + vector / plan.panel_vectors * plan.panel_elements() +
         vector % plan.panel_vectors * lanes;
}

template <class T>
void run_gradient(const Run<T>& run);

}  // namespace specconv::conv::in_place
