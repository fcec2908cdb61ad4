#include "net/layer_builder.hpp"

namespace specconv::net {

Value& LayerBuilder::image(int i) {
  const Shape& shape = inputs[i]->shape;
  return shape.rank == 2 ? reshape(*this, *inputs[i], {shape[0], shape[1], 1, 1}) : *inputs[i];
}

bool LayerBuilder::check_field(const char* field, std::int64_t value, std::int64_t least,
                               std::int64_t most) {
  if (value < least || value > most) {
    refuse(value < least ? SC_INVALID_ARGUMENT : SC_TOO_LARGE)
        << field << " is " << value << " but must be " << least << " to " << most;
  }
  return ok();
}

void LayerBuilder::count_tensors(std::int64_t count) {
  Tensor* const tensors = layer().tensors.empty() && count > 0 ? make<Tensor>(count) : nullptr;
  if (tensors != nullptr) layer().tensors = {tensors, static_cast<std::size_t>(count)};
}

Value& LayerBuilder::add_tensor(std::size_t index, Tensor tensor, const Shape& shape) {
  if (ok()) weight_count_ += shape.elements();
  if (weight_count_ > SC_MAX_WEIGHTS) {
    refuse(SC_TOO_LARGE) << "it brings the network to " << weight_count_
                         << " weights; the limit is " << SC_MAX_WEIGHTS;
  }
  if (!ok()) return nothing();
  tensor.offset = layer().tensors[index].offset;
  Value& value = add_input(real_type(), shape, kWeights, tensor.offset);
  value.place.is_steady = true;
  if (tensor.is_parameter && number >= net.frozen_layers) value.gradient_array = kGradient;
  tensor.value = &value;
  layer().tensors[index] = tensor;
  return value;
}

// The spare samples of a short batch have a share of zero, and so get no gradient either.
Moments LayerBuilder::measure_present_samples(Value& x) {
  Value& shares = add_input(real_type(), collapsed(x.shape, ~1U), kSampleShares);
  const auto mean_of = [&](Value& terms) -> Value& {
    Value& each = average(*this, Reduction::kSum, terms, axes_between(2, x.shape.rank));
    return reduce(*this, Reduction::kSum, combine(*this, Binary::kMul, each, shares), 1U);
  };
  Value& mean = mean_of(x);
  Value& distance = combine(*this, Binary::kSub, x, detach(*this, mean));
  return {mean, mean_of(combine(*this, Binary::kMul, distance, distance))};
}

Value& LayerBuilder::normalize_batch(Value& x, const Affine& affine, const Moments& running) {
  const auto along = [&](Value& vector) -> Value& {
    return vector.shape.rank == 1 ? along_channels(*this, vector, x) : vector;
  };
  const auto is_state = [&](const Value& value) {
    return value.place.input == kWeights && value.place.start >= net.parameter_count;
  };
  const Affine line{along(affine.scale), along(affine.bias), affine.epsilon};
  const Moments fixed{along(running.mean), along(running.variance)};
  const bool measures = is_training() && number >= net.frozen_layers &&
                        (given.flags & SC_LAYER_FIXED_STATISTICS) == 0 && is_state(running.mean) &&
                        is_state(running.variance) && x.shape.samples() == net.images.samples();
  // One value would always be normalised to zero, and nothing before it could learn.
  const bool has_spread = x.shape.elements() > x.shape.channels();
  if (!measures || !has_spread || (net.is_sharded && net.lane_axis == 1))
    return normalize(*this, x, fixed, line);
  if (net.is_sharded) {
    return refuse(SC_UNSUPPORTED)
           << "batch normalisation needs the whole batch, so it cannot run in shards";
  }
  const Moments batch = is_for_short_batch_ ? measure_present_samples(x) : batch_moments(*this, x);
  const std::int64_t mean = running.mean.place.start, variance = running.variance.place.start;
  add_output(detach(*this, batch.mean), kStatistics, mean - net.parameter_count);
  add_output(detach(*this, batch.variance), kStatistics, variance - net.parameter_count);
  if (auto* const followed = is_for_short_batch_ ? nullptr : make<Followed>()) {
    *followed = {mean, variance, x.shape.channels(), x.shape.pixels(), net.followed};
    net.followed = followed;
  }
  return normalize_about_mean(*this, x, batch, line);
}

}  // namespace specconv::net
