// A convolution plan that takes Python's arrays, and checks each against what was planned.
#pragma once

#include <nanobind/ndarray.h>

#include "arguments.hpp"

namespace specconv::python {

using ConstArray = nanobind::ndarray<nanobind::ro, nanobind::device::cpu>;
using Array = nanobind::ndarray<nanobind::device::cpu>;
using Bytes = nanobind::ndarray<uint8_t, nanobind::ndim<1>, nanobind::c_contig>;

// The fields of sc_conv_tensors. Those that a run does not use stay empty.
struct Arrays {
  ConstArray input, weight, bias, output_grad, input_grad_bias;
  Array output, input_grad, weight_grad, bias_grad;
  Bytes prepared;
};

class Plan {
 public:
  // Every tensor that the passes use needs a strided layout.
  Plan(const sc_conv_problem& problem, const sc_conv_options& options);

  std::size_t workspace_bytes() const { return sc_conv_workspace_bytes(plan_.get()); }
  std::size_t prepared_bytes() const { return sc_conv_prepared_bytes(plan_.get()); }
  nb::tuple describe(sc_passes pass) const {
    return describe_pass(plan_.get(), problem_.rank, pass);
  }

  // These release the GIL while they compute.
  void prepare(const ConstArray& weight, const Bytes& prepared) const;
  void run(const Arrays& arrays) const;
  // For a caller that has checked its tensors against the plan.
  void run_at(sc_conv_tensors tensors, const Bytes& prepared) const;

 private:
  template <typename Tensor>
  auto data(const Tensor& array, const int64_t* shape, const sc_layout& layout) const;
  template <typename Tensor>
  auto vector_data(const Tensor& array, int64_t length) const;
  template <typename Call>
  void compute(Call call) const;
  void* prepared_data(const Bytes& prepared) const;

  sc_conv_problem problem_;
  sc_passes passes_;
  int64_t output_shape_[2 + SC_MAX_RANK] = {};
  bool may_take_long_ = false;
  OwnedPlan plan_;
};

}  // namespace specconv::python
