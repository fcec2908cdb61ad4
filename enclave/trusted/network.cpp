#include "trusted/network.hpp"

#include <sgx_utils.h>

namespace specconv::enclave {

// XFRM names registers, not instructions. Every CPU with SGX that has AVX's also has AVX2 and FMA,
// and every one that has AVX-512's also has F, DQ, BW and VL.
sc_isa enclave_isa() {
  const std::uint64_t xfrm = sgx_self_report()->body.attributes.xfrm;
  if ((xfrm & SGX_XFRM_AVX512) == SGX_XFRM_AVX512) return SC_ISA_AVX512;
  return (xfrm & SGX_XFRM_AVX) == SGX_XFRM_AVX ? SC_ISA_AVX2 : SC_ISA_SSE2;
}

sc_context Workers::context(const Private<std::byte>& workspace, std::size_t bytes) const {
  sc_context made = SC_CONTEXT_INIT;
  made.parallel_for = Pool::parallel_for;
  made.pool = &pool;
  made.workspace = workspace.get();
  made.workspace_bytes = bytes;
  return made;
}

// The core links layers by their names, so each gets its number for one.
sc_status Network::link_layers(const Model& model, sc_error* error) {
  const std::int32_t count = model.head().layer_count;
  SPECCONV_TRY(names_.allocate(count + 1, error));
  SPECCONV_TRY(layers_.allocate(count, error));
  Name* const names = names_.get();
  names[0] = {"input"};
  std::uint64_t connected = 0;
  for (std::int32_t i = 0; i < count; ++i) {
    const StoredLayer& stored = model.layers()[i];
    sc_layer& layer = layers_.get()[i] = SC_LAYER_INIT;
    copy_settings(stored, layer);
    for (int digit = 3, rest = i; digit >= 0; --digit, rest /= 10) {
      names[i + 1][digit] = static_cast<char>('0' + rest % 10);
    }
    layer.name = names[i + 1].data();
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
      if (stored.inputs[side] >= 0) layer.inputs[side] = names[stored.inputs[side]].data();
    }
    if (stored.connections_bytes > 0) layer.connections = model.connections() + connected;
    layer.connections_bytes = stored.connections_bytes;
    connected += stored.connections_bytes;
  }
  return SC_OK;
}

sc_status Network::plan(const Model& model, const Use& use, Workers workers, sc_error* error) {
  if (workers.count < 1 || workers.count > kMaxThreads) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "threads is " << workers.count << " but the enclave takes 1 to " << kMaxThreads;
  }
  stop_speculation();
  SPECCONV_TRY(link_layers(model, error));
  const ModelHead& head = model.head();
  sc_net_description description = SC_NET_DESCRIPTION_INIT;
  description.dtype = head.dtype;
  description.flags = head.flags;
  description.loss = head.loss;
  description.layers = layers_.get();
  description.layer_count = head.layer_count;
  for (int i = 0; i < 3; ++i) {
    description.input_shape[i] = head.input_shape[i];
    description.mean[i] = head.mean[i];
    description.deviation[i] = head.deviation[i];
  }
  // Cache sizes stay at their defaults: the host has no more say in the plan than it needs.
  sc_machine machine = SC_MACHINE_INIT;
  machine.isa = enclave_isa();
  machine.threads = workers.count;
  sc_net_options options = SC_NET_OPTIONS_INIT;
  options.mode = use.mode;
  options.flags = SC_NET_OBLIVIOUS;
  options.batch = use.batch;
  options.frozen_layers = use.frozen_layers;
  options.machine = &machine;

  const std::size_t bytes = sc_net_bytes(&description);
  heap_bytes_ = bytes + head.layer_count * (sizeof(sc_layer) + sizeof(Name));
  SPECCONV_TRY(plan_.allocate(bytes, error));
  const sc_status status = sc_net_init(&description, &options, plan_.get(), bytes, &net_, error);
  // A linear layer on a very large image may fit only in shards, where it needs no workspace.
  options.schedule = SC_SCHEDULE_SHARDS;
  if (status != SC_UNSUPPORTED ||
      sc_net_init(&description, &options, plan_.get(), bytes, &net_, nullptr) != SC_OK) {
    SPECCONV_TRY(status);
  }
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

sc_status Network::check_images(const Model& model, const StreamHeader& stream, sc_error* error) {
  const auto& shape = model.head().input_shape;
  if (shape[0] * shape[1] * shape[2] != stream.image_bytes) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the model takes images of " << ShapeText{shape.data(), 3} << " but those of the "
           << name_of(stream.preamble.kind) << " have " << stream.image_bytes
           << " bytes; have its owner give --training";
  }
  stop_speculation();
  return SC_OK;
}

}  // namespace specconv::enclave
