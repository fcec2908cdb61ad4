#include "kernels/table.hpp"

#include "kernels/layers/curves.hpp"
#include "kernels/layers/dense.hpp"
#include "kernels/layers/normalization.hpp"
#include "kernels/layers/optimizers.hpp"
#include "kernels/layers/pointwise.hpp"
#include "kernels/layers/pooling.hpp"
#include "kernels/layers/row_normalization.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace layers {

template <class T>
constexpr LayerKernels<T> kTable = {
    .lanes = kLanes<T>,
    .relu = pointwise<T, Function::kRelu>,
    .tanh = pointwise<T, Function::kTanh>,
    .add = pointwise<T, Function::kAdd>,
    .relu_grad = pointwise<T, Function::kReluGrad>,
    .tanh_grad = pointwise<T, Function::kTanhGrad>,
    .curve = curve<T>,
    .gate = gate<T>,
    .gate_grad = gate_grad<T>,
    .dropout = dropout<T>,
    .widen_bytes = widen_bytes<T>,
    .standardize = standardize<T>,
    .max_pool = max_pool<T>,
    .max_pool_grad = max_pool_grad<T>,
    .average_pool = average_pool<T>,
    .average_pool_grad = average_pool_grad<T>,
    .multiply = multiply<T>,
    .transpose = transpose_matrix<T>,
    .add_lane_sums = add_lane_sums<T>,
    .loss = softmax_loss<T>,
    .norm_sums = norm_sums<T>,
    .norm_apply = norm_apply<T>,
    .norm_grad_sums = norm_grad_sums<T>,
    .norm_grad_apply = norm_grad_apply<T>,
    .row_norm = row_norm<T>,
    .row_norm_grad = row_norm_grad<T>,
    .sum_arrays = sum_arrays<T>,
    .sgd = sgd<T>,
    .adamw = adamw<T>,
};

constexpr LayerKernels<float> forward_part(LayerKernels<float> table) {
  table.relu_grad = table.tanh_grad = nullptr;
  table.gate_grad = nullptr;
  table.dropout = nullptr;
  table.max_pool_grad = nullptr;
  table.average_pool_grad = nullptr;
  table.multiply = nullptr;
  table.add_lane_sums = nullptr;
  table.norm_sums = nullptr;
  table.norm_grad_sums = nullptr;
  table.norm_grad_apply = nullptr;
  table.row_norm_grad = nullptr;
  table.sum_arrays = nullptr;
  table.sgd = table.adamw = nullptr;
  return table;
}

}  // namespace layers

constinit const LayerKernels<float> kForwardLayerKernels =
    layers::forward_part(layers::kTable<float>);

template <class P>
const LayerKernels<typename P::Sum>& layers_kernels() {
  return layers::kTable<typename P::Sum>;
}
SPECCONV_INSTANTIATE_PART(layers);

}  // namespace specconv::kernels::SPECCONV_ISA
