// The functions of net.h that tell about a plan.
#include "base/checks.hpp"
#include "base/sized_struct.hpp"
#include "net/net.hpp"
#include "ops/primitives/primitives.hpp"

using namespace specconv;
using namespace specconv::net;

namespace {

sc_tensor_info describe(const Tensor& tensor, std::ptrdiff_t layer) {
  constexpr int kMostAxes = 4;
  sc_tensor_info info = SC_TENSOR_INFO_INIT;
  info.role = tensor.role;
  info.layer = static_cast<int32_t>(layer);
  info.rank = lesser(tensor.shape.rank, kMostAxes);
  for (int axis = 0; axis < info.rank; ++axis)
    info.shape[axis] = axis + 1 < kMostAxes ? tensor.shape[axis] : tensor.shape.elements(axis);
  info.offset = tensor.offset;
  info.count = tensor.shape.elements();
  return info;
}

}  // namespace

sc_status sc_net_describe(const sc_net* net, sc_net_info* info, sc_error* error) {
  SPECCONV_TRY(check_not_null(net, "net", error));
  sc_net_info found = SC_NET_INFO_INIT;
  found.workspace_bytes = static_cast<size_t>(net->map.bytes);
  found.weight_count = net->weight_count;
  found.parameter_count = net->parameter_count;
  found.class_count = net->class_count();
  for (const Layer& layer : net->layers) {
    found.tensor_count += static_cast<int32_t>(layer.tensors.size());
  }
  found.schedule = net->is_sharded ? SC_SCHEDULE_SHARDS : SC_SCHEDULE_LAYERS;
  return write_sized(found, "info", info, error);
}

sc_status sc_net_describe_layer(const sc_net* net, int32_t layer, sc_layer_info* info,
                                sc_error* error) {
  SPECCONV_TRY(check_not_null(net, "net", error));
  if (layer < 0 || static_cast<size_t>(layer) >= net->layers.size()) {
    return Failure(error, SC_INVALID_ARGUMENT) << "the network has no layer " << layer;
  }
  sc_layer_info found = SC_LAYER_INFO_INIT;
  for (int axis = 0; axis < 3; ++axis) found.output_shape[axis] = net->layers[layer].shape[axis];
  found.fused = 1;
  const graph::Plan& plan = *(net->training != nullptr ? net->training : net->prediction);
  for (const graph::Node* step : plan.steps) {
    if (step->label.number != layer) continue;
    found.fused = 0;
    const ops::Conv* const conv = ops::convolution_of(*step);
    if (conv == nullptr || conv->kind != ops::Conv::Kind::kForward) continue;
    for (int pass = 0; pass < 3; ++pass) {
      const sc_algorithm algorithm = step->op->method(*step, plan.target, 1U << pass).algorithm;
      if (algorithm != SC_ALGORITHM_AUTO) found.algorithms[pass] = algorithm;
    }
  }
  return write_sized(found, "info", info, error);
}

sc_status sc_net_describe_tensor(const sc_net* net, int32_t tensor, sc_tensor_info* info,
                                 sc_error* error) {
  SPECCONV_TRY(check_not_null(net, "net", error));
  int32_t number = 0;
  for (const Layer& layer : net->layers) {
    for (const Tensor& each : layer.tensors) {
      if (number++ == tensor)
        return write_sized(describe(each, &layer - net->layers.data()), "info", info, error);
    }
  }
  return Failure(error, SC_INVALID_ARGUMENT) << "the network has no tensor " << tensor;
}
