// The functions of net.h that tell about a plan.
#include "base/sized_struct.hpp"
#include "net/net.hpp"

using namespace specconv;
using namespace specconv::net;

namespace {

sc_tensor_info describe(const Layer& layer, const Tensor& tensor) {
  const graph::Shape& stored = tensor.value.shape;
  const graph::Shape shape =
      tensor.is_matrix ? graph::Shape{stored[0], stored.elements(1)} : stored;
  sc_tensor_info info = SC_TENSOR_INFO_INIT;
  info.role = tensor.role;
  info.layer = layer.node->label.number;
  info.rank = shape.rank;
  for (int axis = 0; axis < shape.rank; ++axis) info.shape[axis] = shape[axis];
  info.offset = tensor.value.weights_offset;
  info.count = shape.elements();
  return info;
}

}  // namespace

sc_status sc_net_describe(const sc_net* net, sc_net_info* info, sc_error* error) {
  if (net == nullptr) return Failure(error, SC_INVALID_ARGUMENT) << "net is null";
  sc_net_info found = SC_NET_INFO_INIT;
  found.workspace_bytes = static_cast<size_t>(net->map.bytes);
  found.weight_count = net->weight_count;
  found.parameter_count = net->parameter_count;
  found.class_count = net->class_count();
  for (const Layer& layer : net->layers) {
    found.tensor_count += static_cast<int32_t>(layer.tensors.size());
  }
  found.schedule = net->sharded() ? SC_SCHEDULE_SHARDS : SC_SCHEDULE_LAYERS;
  return write_sized(found, "info", info, error);
}

sc_status sc_net_describe_layer(const sc_net* net, int32_t layer, sc_layer_info* info,
                                sc_error* error) {
  if (net == nullptr) return Failure(error, SC_INVALID_ARGUMENT) << "net is null";
  if (layer < 0 || static_cast<size_t>(layer) >= net->layers.size()) {
    return Failure(error, SC_INVALID_ARGUMENT) << "the network has no layer " << layer;
  }
  const graph::Node& node = *net->layers[layer].node;
  sc_layer_info found = SC_LAYER_INFO_INIT;
  for (int axis = 0; axis < 3; ++axis) found.output_shape[axis] = node.output().shape[1 + axis];
  found.fused = static_cast<int32_t>(node.op == nullptr);
  if (node.op != nullptr && node.op->algorithm != nullptr) {
    for (int pass = 0; pass < 3; ++pass)
      found.algorithms[pass] = node.op->algorithm(node, 1U << pass);
  }
  return write_sized(found, "info", info, error);
}

sc_status sc_net_describe_tensor(const sc_net* net, int32_t tensor, sc_tensor_info* info,
                                 sc_error* error) {
  if (net == nullptr) return Failure(error, SC_INVALID_ARGUMENT) << "net is null";
  int32_t number = 0;
  for (const Layer& layer : net->layers) {
    for (const Tensor& each : layer.tensors) {
      if (number++ == tensor) return write_sized(describe(layer, each), "info", info, error);
    }
  }
  return Failure(error, SC_INVALID_ARGUMENT) << "the network has no tensor " << tensor;
}
