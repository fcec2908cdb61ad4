#include "net/description.hpp"

#include "base/checks.hpp"
#include "base/sized_struct.hpp"
#include "base/text.hpp"

namespace specconv::net {
namespace {

// The images stand before the first layer, under the name "input". Null if no layer has the name.
Layer* find_layer(const LayerBuilder& builder, Layer& images, const char* name) {
  if (same(name, images.name)) return &images;
  for (Layer& layer : builder.net.layers.first(builder.number)) {
    if (layer.name != nullptr && same(layer.name, name)) return &layer;
  }
  return nullptr;
}

void link(LayerBuilder& builder, Layer& images, int input) {
  const char* const name = builder.given.inputs[input];
  Layer* const source = name != nullptr      ? find_layer(builder, images, name)
                        : builder.number > 0 ? &builder.layer() - 1
                                             : &images;
  if (source == nullptr) {
    builder.refuse(SC_INVALID_ARGUMENT) << "no earlier layer is named \"" << name << "\"";
    return;
  }
  source->is_read = true;
  builder.inputs[input] = source->result;
}

Value& add_layer(LayerBuilder& builder, Layer& images) {
  const sc_layer& given = builder.given;
  if (given.name != nullptr && find_layer(builder, images, given.name) != nullptr)
    return builder.refuse(SC_INVALID_ARGUMENT) << "that name is already taken";
  constexpr std::uint32_t kFlags =
      SC_LAYER_NO_BIAS | SC_LAYER_STRAIGHT_THROUGH | SC_LAYER_FIXED_STATISTICS;
  if ((given.flags & ~kFlags) != 0)
    return builder.refuse(SC_INVALID_ARGUMENT) << "unknown flags " << given.flags;
  if (given.kind < SC_LAYER_CONV || given.kind > SC_LAYER_GRAPH)
    return builder.refuse(SC_INVALID_ARGUMENT) << "unknown kind " << given.kind;
  const LayerKind* const kind = find_layer_kind(builder.edition.parts, given.kind);
  if (kind == nullptr)
    return builder.refuse(SC_UNSUPPORTED) << "the parts lack its kind, " << given.kind;
  for (int input = 0; input < kind->inputs; ++input) link(builder, images, input);
  if (kind->inputs == 1 && given.inputs[1] != nullptr)
    builder.refuse(SC_INVALID_ARGUMENT)
        << "only an addition, a product or a concatenation takes two inputs";
  if (!builder.ok()) return builder.nothing();
  Value& result = kind->add(builder);
  if (result.shape.sample_elements() <= SC_MAX_ACTIVATIONS) return result;
  return builder.refuse(SC_TOO_LARGE) << result.shape.sample_text() << " outputs pass the limit of "
                                      << SC_MAX_ACTIVATIONS << " an image";
}

// Appends either the parameters or the state to the weights.
void lay_out_weights(bool parameters, sc_net& net) {
  for (const Layer& layer : net.layers) {
    for (Tensor& tensor : layer.tensors) {
      if (tensor.is_parameter != parameters) continue;
      tensor.value->place.start = tensor.offset = net.weight_count;
      net.weight_count += tensor.shape.elements();
    }
    if (parameters && &layer - net.layers.data() < net.frozen_layers)
      net.frozen_parameters = net.weight_count;
  }
}

}  // namespace

sc_status read_description(const sc_net_description* given, sc_net_description& description,
                           sc_error* error) {
  description = SC_NET_DESCRIPTION_INIT;
  SPECCONV_TRY(read_sized(given, "description", description, error));
  if (description.layer_count < 1 || description.layer_count > SC_MAX_LAYERS) {
    return Failure(error, description.layer_count < 1 ? SC_INVALID_ARGUMENT : SC_TOO_LARGE)
           << "the network has " << description.layer_count << " layers but must have 1 to "
           << SC_MAX_LAYERS;
  }
  SPECCONV_TRY(check_known(description.dtype == SC_FLOAT32 || description.dtype == SC_FLOAT64,
                           "type", description.dtype, error));
  SPECCONV_TRY(
      check_known(description.loss == SC_LOSS_CROSS_ENTROPY || description.loss == SC_LOSS_SQUARED,
                  "loss", description.loss, error));
  SPECCONV_TRY(check_known((description.flags & ~std::uint32_t{SC_NET_STANDARDIZE}) == 0,
                           "network flags", description.flags, error));
  return check_sized(description.layers, "the first layer", error);
}

sc_status read_layer(const sc_net_description& description, int number, sc_layer& layer,
                     sc_error* error) {
  layer = SC_LAYER_INIT;
  return read_element(description.layers, number, "a layer", layer, error);
}

const LayerKind* find_layer_kind(engine::Parts parts, sc_layer_kind kind) {
  for (; *parts != nullptr; ++parts) {
    for (const LayerKind& entry : std::span((*parts)->kinds, (*parts)->kind_count)) {
      if (entry.kind == kind) return &entry;
    }
  }
  return nullptr;
}

sc_status read_input(const sc_net_description& description, sc_net& net, sc_error* error) {
  const std::int64_t* sizes = description.input_shape;
  const ShapeText text{sizes, 3};
  if (lesser(sizes[0], lesser(sizes[1], sizes[2])) < 1) {
    return Failure(error, SC_INVALID_SHAPE) << "the input is " << text << " but must not be empty";
  }
  net.images = {1, sizes[0], sizes[1], sizes[2]};
  if (greater(sizes[0], greater(sizes[1], sizes[2])) > kLargestSide ||
      net.images.elements() > SC_MAX_ACTIVATIONS) {
    return Failure(error, SC_TOO_LARGE)
           << "an input of " << text << " passes the limit of " << SC_MAX_ACTIVATIONS
           << " values, or of " << kLargestSide << " a side";
  }
  net.standardize = (description.flags & SC_NET_STANDARDIZE) != 0;
  for (int c = 0; c < 3; ++c) {
    const double mean = description.mean[c];
    const double deviation = description.deviation[c] != 0 ? description.deviation[c] : 1;
    if (!(mean > -1e9 && mean < 1e9 && deviation > 1e-9 && deviation < 1e9)) {
      return Failure(error, SC_INVALID_ARGUMENT)
             << "each mean must be within 1e9 of 0, and each deviation between 1e-9 and 1e9";
    }
    net.channel_levels[c] = {mean, 1 / deviation};
  }
  return SC_OK;
}

void add_layers(const sc_net_description& description, LayerBuilder& builder) {
  sc_net& net = builder.net;
  Layer images{.name = "input",
               .tensors = {},
               .result = &builder.add_input(builder.real_type(), net.images, Builder::kInArena)};
  images.result->place.strides = dense_strides(net.images, net.lane_axis);
  for (int& number = builder.number; number < description.layer_count && builder.ok(); ++number) {
    sc_error cause;
    const sc_status status = read_layer(description, number, builder.given, &cause);
    Layer& layer = builder.layer();
    builder.set_label({layer.name = builder.given.name, number, ""});
    if (status != SC_OK) builder.refuse(status) << cause.message;
    layer.result = &add_layer(builder, images);
    for (int axis = 0; axis < 3; ++axis)
      layer.shape[axis] = greater<std::int64_t>(layer.result->shape[1 + axis], 1);
  }
  if (!builder.ok()) return;
  const Layer& last = net.layers.back();
  for (const Layer& layer : net.layers) {
    builder.set_label({layer.name, static_cast<int>(&layer - net.layers.data()), ""});
    if (!layer.is_read && &layer != &last)
      builder.refuse(SC_INVALID_ARGUMENT) << "nothing reads its output";
  }
  if (last.result->shape.pixels() != 1) {
    builder.refuse(SC_INVALID_SHAPE) << "the network ends with " << last.result->shape.sample_text()
                                     << " values, not one for each class; add a linear layer";
  }
  builder.add_output(*last.result, kLogits).gradient_array = kLogitsGradient;
  net.weight_count = 0;
  lay_out_weights(true, net);
  net.parameter_count = net.weight_count;
  lay_out_weights(false, net);
}

}  // namespace specconv::net
