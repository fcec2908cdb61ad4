#include "net/description.hpp"

#include "base/sized_struct.hpp"
#include "base/text.hpp"

namespace specconv::net {
namespace {

using graph::Graph;
using graph::Pool;
using graph::Value;

// The caller's array may hold an older or newer sc_layer than this release's.
sc_status read_layer(const sc_net_description& description, int number, sc_layer& layer,
                     sc_error* error) {
  const auto* first = reinterpret_cast<const std::byte*>(description.layers);
  const auto* given = reinterpret_cast<const sc_layer*>(first + number * description.layers->size);
  layer = SC_LAYER_INIT;
  return read_sized(given, "a layer", layer, error);
}

bool same_name(const char* a, const char* b) { return a != nullptr && b != nullptr && same(a, b); }

Value* find_output(const Graph& graph, const char* name) {
  for (const graph::Node& node : graph) {
    if (same_name(node.label.name, name)) return &node.output();
  }
  return nullptr;
}

sc_status link(Draft& draft, int input) {
  const char* name = draft.given.inputs[input];
  Value*& found = draft.activations[input];
  found = name != nullptr ? find_output(draft.graph, name) : &draft.graph.last().output();
  if (found != nullptr) return SC_OK;
  return draft.label.failure(draft.error, SC_INVALID_ARGUMENT)
         << "no earlier layer is named \"" << name << "\"";
}

sc_status add_layer(Parts parts, Draft& draft) {
  const sc_layer& given = draft.given;
  const auto fail = [&](sc_status status) { return draft.label.failure(draft.error, status); };
  if (find_output(draft.graph, given.name) != nullptr) {
    return fail(SC_INVALID_ARGUMENT) << "that name is already taken";
  }
  constexpr std::uint32_t kFlags =
      SC_LAYER_NO_BIAS | SC_LAYER_STRAIGHT_THROUGH | SC_LAYER_FIXED_STATISTICS;
  if ((given.flags & ~kFlags) != 0) {
    return fail(SC_INVALID_ARGUMENT) << "unknown flags " << given.flags;
  }
  const LayerKind* kind = find_layer_kind(parts, given.kind);
  if (kind == nullptr && given.kind >= SC_LAYER_CONV && given.kind <= SC_LAYER_GELU) {
    return fail(SC_UNSUPPORTED) << "the parts lack its kind, " << given.kind;
  }
  SPECCONV_TRY(link(draft, 0));
  if (kind != nullptr && kind->activations == 2) {
    SPECCONV_TRY(link(draft, 1));
  } else if (given.inputs[1] != nullptr) {
    return fail(SC_INVALID_ARGUMENT)
           << "only an addition, a product or a concatenation takes two inputs";
  }
  if (kind == nullptr) return fail(SC_INVALID_ARGUMENT) << "unknown kind " << given.kind;
  draft.op = &kind->op;
  draft.layer.tensors = draft.pool.make<Tensor>(kind->tensors);
  SPECCONV_TRY(kind->add(draft));
  const graph::Shape& shape = draft.layer.node->output().shape;
  if (shape.sample_elements() <= SC_MAX_ACTIVATIONS) return SC_OK;
  return fail(SC_TOO_LARGE) << shape.sample_text() << " outputs pass the limit of "
                            << SC_MAX_ACTIVATIONS << " an image";
}

sc_status read_input(const sc_net_description& description, Value& images, sc_error* error) {
  const std::int64_t* sizes = description.input_shape;
  const ShapeText text{sizes, 3};
  if (lesser(sizes[0], lesser(sizes[1], sizes[2])) < 1) {
    return Failure(error, SC_INVALID_SHAPE) << "the input is " << text << " but must not be empty";
  }
  images.shape = {1, sizes[0], sizes[1], sizes[2]};
  images.layout = graph::Layout::kChannelsLast;
  if (greater(sizes[0], greater(sizes[1], sizes[2])) > kLargestSide ||
      images.shape.elements() > SC_MAX_ACTIVATIONS) {
    return Failure(error, SC_TOO_LARGE)
           << "an input of " << text << " passes the limit of " << SC_MAX_ACTIVATIONS
           << " values, or of " << kLargestSide << " a side";
  }
  return SC_OK;
}

sc_status read_channel_levels(const sc_net_description& description, sc_net& net, sc_error* error) {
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

// Appends either the parameters or the state to the weights.
sc_status lay_out_weights(bool parameters, sc_net& net, sc_error* error) {
  for (const Layer& layer : net.layers) {
    const bool is_frozen = layer.node->label.number < net.frozen_layers;
    for (Tensor& tensor : layer.tensors) {
      if (tensor.is_parameter != parameters) continue;
      tensor.value.needs_grad = parameters && net.target.training && !is_frozen;
      tensor.value.weights_offset = net.weight_count;
      net.weight_count += tensor.value.shape.elements();
    }
    if (parameters && is_frozen) net.frozen_parameters = net.weight_count;
    if (net.weight_count > SC_MAX_WEIGHTS) {
      return layer.node->label.failure(error, SC_TOO_LARGE)
             << "it brings the network to " << net.weight_count << " weights; the limit is "
             << SC_MAX_WEIGHTS;
    }
  }
  return SC_OK;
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
  if (description.dtype != SC_FLOAT32 && description.dtype != SC_FLOAT64) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown type " << description.dtype;
  }
  if (description.loss != SC_LOSS_CROSS_ENTROPY && description.loss != SC_LOSS_SQUARED) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown loss " << description.loss;
  }
  if ((description.flags & ~std::uint32_t{SC_NET_STANDARDIZE}) != 0) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown network flags " << description.flags;
  }
  return check_sized(description.layers, "the first layer", error);
}

std::size_t room_for_graph(Parts parts, const sc_net_description& description) {
  std::size_t bytes = Graph::room_for_ends(1, 1) + Pool::room_for<Layer>(description.layer_count);
  for (int number = 0; number < description.layer_count; ++number) {
    sc_layer layer;
    if (read_layer(description, number, layer, nullptr) != SC_OK) break;
    const LayerKind* kind = find_layer_kind(parts, layer.kind);
    if (kind == nullptr) break;
    bytes += Graph::room_for_node(kind->op, kind->activations + kind->tensors, 1) +
             Pool::room_for<Tensor>(kind->tensors);
  }
  return bytes;
}

sc_status build_graph(Parts parts, const sc_net_description& description, Pool& pool, sc_net& net,
                      sc_error* error) {
  net.graph.start(pool, 1);
  SPECCONV_TRY(read_input(description, net.images(), error));
  SPECCONV_TRY(read_channel_levels(description, net, error));
  net.layers = pool.make<Layer>(description.layer_count);
  for (int number = 0; number < description.layer_count; ++number) {
    sc_layer given;
    SPECCONV_TRY(read_layer(description, number, given, error));
    Draft draft{given, nullptr, {given.name, number},      {}, net.layers[number], net.graph,
                pool,  error,   number < net.frozen_layers};
    SPECCONV_TRY(add_layer(parts, draft));
  }
  const graph::Node& last = net.graph.last();
  Value* const logits = &last.output();
  if (logits->shape.pixels() != 1) {
    return last.label.failure(error, SC_INVALID_SHAPE)
           << "the network ends with " << logits->shape.sample_text()
           << " values, not one for each class; add a linear layer";
  }
  net.graph.finish(pool, {&logits, 1});
  SPECCONV_TRY(net.graph.check_readers(error));
  SPECCONV_TRY(lay_out_weights(true, net, error));
  net.parameter_count = net.weight_count;
  return lay_out_weights(false, net, error);
}

}  // namespace specconv::net
