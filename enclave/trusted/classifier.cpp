#include "trusted/classifier.hpp"

#include "formats/graph.hpp"

namespace specconv::enclave {
namespace {

// The core links layers by their names, so each layer is named by its number.
struct LayerName {
  std::array<char, 8> text;

  static LayerName of(std::int32_t number) {
    LayerName name{};
    for (int digit = 3; digit >= 0; --digit, number /= 10) {
      name.text[digit] = static_cast<char>('0' + number % 10);
    }
    return name;
  }
};

sc_status link_layers(const Model& model, WipedHeap& heap, const sc_layer*& linked,
                      sc_error* error) {
  const std::int32_t count = model.head().layer_count;
  auto* const names = heap.take<LayerName>(count + 1);
  auto* const layers = heap.take<sc_layer>(count);
  auto* const graphs = heap.take<sc_graph>(count);
  if (names == nullptr || layers == nullptr || graphs == nullptr) return SC_OUT_OF_MEMORY;
  linked = layers;
  names[0] = {{"input"}};
  GraphReader reader({model.graphs(), model.head().graphs_bytes}, heap);
  std::uint64_t connected = 0;
  for (std::int32_t i = 0; i < count; ++i) {
    const StoredLayer& stored = model.layers()[i];
    sc_layer& layer = layers[i] = SC_LAYER_INIT;
    copy_settings(stored, layer);
    names[i + 1] = LayerName::of(i);
    layer.name = names[i + 1].text.data();
    const auto is_earlier = [i](std::int32_t input) {
      return input >= StoredLayer::kLayerBefore && input <= i;
    };
    if (!is_earlier(stored.inputs[0]) || !is_earlier(stored.inputs[1]) ||
        stored.connections_bytes > model.head().connections_bytes - connected) {
      return Failure(error, SC_INVALID_ARGUMENT)
             << "layer " << i << " of the model refers to a layer or a table that is not there";
    }
    stop_speculation();
    for (int side = 0; side < 2; ++side) {
      if (stored.inputs[side] >= 0) layer.inputs[side] = names[stored.inputs[side]].text.data();
    }
    if (stored.connections_bytes > 0) layer.connections = model.connections() + connected;
    layer.connections_bytes = stored.connections_bytes;
    connected += stored.connections_bytes;
    if (stored.kind != SC_LAYER_GRAPH) continue;
    SPECCONV_TRY(reader.read_next(graphs[i], error));
    layer.graph = &graphs[i];
  }
  return SC_OK;
}

sc_net_description describe(const ModelHead& head) {
  sc_net_description description = SC_NET_DESCRIPTION_INIT;
  description.dtype = head.dtype;
  description.flags = head.flags;
  description.loss = head.loss;
  description.layer_count = head.layer_count;
  for (int i = 0; i < 3; ++i) {
    description.input_shape[i] = head.input_shape[i];
    description.mean[i] = head.mean[i];
    description.deviation[i] = head.deviation[i];
  }
  return description;
}

}  // namespace

sc_status Classifier::plan(const Model& model, const Use& use, Workers workers, sc_error* error) {
  const ModelHead& head = model.head();
  sc_machine machine;
  SPECCONV_TRY(workers.describe(machine, error));
  sc_net_options options = SC_NET_OPTIONS_INIT;
  options.mode = use.mode;
  options.flags = SC_NET_OBLIVIOUS;
  options.batch = use.batch;
  options.frozen_layers = use.frozen_layers;
  options.machine = &machine;
  options.allocate = WipedHeap::allocate;
  options.heap = &heap_;

  sc_net_description description = describe(head);
  sc_status status = link_layers(model, heap_, description.layers, error);
  if (status == SC_OK) status = sc_net_init(&description, &options, nullptr, 0, &net_, error);
  SPECCONV_TRY(check_planning(status, heap_, error));
  SPECCONV_TRY(sc_net_describe(net_, &info_, error));
  if (info_.weight_count * head.item_bytes() != head.weights_bytes ||
      info_.class_count != head.class_count) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the model's layers have " << info_.weight_count << " weights and "
           << info_.class_count << " classes, but it brings "
           << head.weights_bytes / head.item_bytes() << " and claims " << head.class_count;
  }
  stop_speculation();
  return SC_OK;
}

sc_status Classifier::check_images(const Model& model, const StreamHeader& stream,
                                   sc_error* error) {
  const auto& shape = model.head().input_shape;
  if (shape[0] * shape[1] * shape[2] != stream.image_bytes) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the model takes images of " << ShapeText{shape.data(), 3} << " but those of the "
           << name_of(stream.preamble.kind) << " have " << stream.image_bytes
           << " bytes; have its owner ask again";
  }
  stop_speculation();
  return SC_OK;
}

}  // namespace specconv::enclave
