// specconv/cuda.h: streams, failures and refusals.
#include <gtest/gtest.h>
#include <specconv/cuda.h>

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "simulated/gpu.hpp"
#include "support/conv_case.hpp"

namespace conv_test {
namespace {

using simulated::Fault;
using simulated::state;

class Gpu : public testing::Test {
 protected:
  ~Gpu() override {
    planned.reset();
    state() = {};
  }

  sc_status plan() {
    sc_conv_plan* made = nullptr;
    const sc_status status = sc_cuda_plan_create(&problem, &options, &made, &error);
    EXPECT_EQ(made == nullptr, status != SC_OK);
    planned.reset(made);
    return status;
  }

  sc_status run() {
    std::vector<std::byte> workspace(sc_conv_workspace_bytes(planned.get()));
    sc_context context = SC_CONTEXT_INIT;
    context.workspace = workspace.data();
    context.workspace_bytes = workspace.size();
    context.stream = &stream;
    sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
    tensors.input = tensors.weight = tensors.output_grad = values.data();
    tensors.output = output.data();
    tensors.input_grad = tensors.weight_grad = tensors.bias_grad = gradients.data();
    return sc_conv_run(planned.get(), SC_PASS_ALL, &tensors, &context, &error);
  }

  void expect_refusal(sc_status status, const std::string& cause) {
    EXPECT_EQ(plan(), status) << cause;
    EXPECT_NE(std::string(error.message).find(cause), std::string::npos) << error.message;
  }

  // Plans and runs, with the first call failing, then the second, and so on.
  void fail_each_call(Fault fault, const std::function<void(sc_status)>& expect) {
    static int device = 100;  // a new one each time, so that cuBLAS starts again
    for (int call = 0;; ++call) {
      state() = {};
      state().device = ++device;
      state().failing_call = call;
      state().planted = fault;
      sc_status status = plan();
      if (status == SC_OK) status = run();
      if (state().calls <= call) {
        EXPECT_EQ(status, SC_OK) << error.message;
        return;
      }
      EXPECT_EQ(state().calls, call + 1) << error.message;
      expect(status);
    }
  }

  static constexpr int kElements = 4096;
  const sc_conv_problem dense = make_problem(ConvCase().input(8, 8, 6, 6).kernel(8, 5).spec());
  const sc_conv_problem long_filter =
      make_problem(ConvCase().input(1, 1, 1200).kernel(1, 900).spec());
  const sc_conv_problem depthwise =
      make_problem(ConvCase().input(40, 2, 6, 6).kernel(2, 5).groups(2).spec());

  sc_conv_problem problem = dense;
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  sc_error error = {};
  int stream = 0;
  std::vector<float> values = std::vector<float>(kElements, 0.3F);
  std::vector<float> output = values, gradients = values;
  std::unique_ptr<sc_conv_plan, decltype(&sc_conv_plan_destroy)> planned{nullptr,
                                                                         sc_conv_plan_destroy};
};

TEST_F(Gpu, AllWorkGoesOnTheCallersStream) {
  for (const sc_conv_problem& each : {dense, long_filter, depthwise}) {
    problem = each;
    ASSERT_EQ(plan(), SC_OK) << error.message;
    ASSERT_EQ(run(), SC_OK) << error.message;
  }
  EXPECT_GT(state().products, 0);
  EXPECT_GT(state().transforms, 0);
  EXPECT_EQ(state().streams, std::set<const void*>{&stream});
}

// PyTorch reads the last error after its own launches, so ours must not be left there.
TEST_F(Gpu, AnyCallThatFailsIsReportedAndIsTheLastAndLeavesNoErrorBehind) {
  for (const sc_conv_problem& each : {dense, long_filter, depthwise}) {
    problem = each;
    fail_each_call(Fault::kRefusal, [&](sc_status status) {
      EXPECT_EQ(status, SC_DEVICE_ERROR) << error.message;
      EXPECT_EQ(state().last_error, Fault::kNone) << error.message;
    });
  }
}

TEST_F(Gpu, ALackOfMemoryIsToldFromOtherFailures) {
  problem = long_filter;
  fail_each_call(Fault::kOutOfMemory, [&](sc_status status) {
    EXPECT_EQ(status, SC_OUT_OF_MEMORY) << error.message;
    EXPECT_EQ(state().last_error, Fault::kNone) << error.message;
  });
}

TEST_F(Gpu, AfterAnIllegalAddressNothingWorksAgain) {
  ASSERT_EQ(plan(), SC_OK);
  state().fail(Fault::kIllegalAddress);
  EXPECT_EQ(run(), SC_DEVICE_ERROR);
  EXPECT_EQ(run(), SC_DEVICE_ERROR);
  expect_refusal(SC_DEVICE_ERROR, "illegal memory access");
}

TEST_F(Gpu, CublasGetsTheWorkspaceThatItsGuideRecommends) {
  for (const auto& [generation, mebibytes] : {std::pair{8, 4}, {9, 32}, {10, 32}}) {
    state().generation = generation;
    ASSERT_EQ(plan(), SC_OK);
    ASSERT_EQ(run(), SC_OK);
    EXPECT_EQ(state().blas_workspace_bytes, static_cast<std::size_t>(mebibytes) << 20);
  }
}

TEST_F(Gpu, CufftPlansThatDidNotFitAreNotKept) {
  problem = long_filter;
  state().fft_work_ratio = 8;
  options.passes = SC_PASS_FORWARD;
  state().fft_plans = 0;
  ASSERT_EQ(plan(), SC_OK) << error.message;
  EXPECT_EQ(state().fft_plans, 1);  // the one tile's source, kernel and destination are alike
  planned.reset();
  EXPECT_EQ(state().fft_plans, 0);
}

TEST_F(Gpu, ARunOnAnotherDeviceIsRefused) {
  ASSERT_EQ(plan(), SC_OK);
  state().device = 1;
  EXPECT_EQ(run(), SC_INVALID_ARGUMENT);
  EXPECT_STREQ(error.message, "the plan is for CUDA device 0 but the current device is 1");
  EXPECT_TRUE(state().streams.empty());
}

TEST_F(Gpu, ProductsAreInTrueFloat32UnlessTf32IsAllowed) {
  const auto relative_error = [&] {
    EXPECT_EQ(plan(), SC_OK);
    EXPECT_EQ(run(), SC_OK);
    return std::abs(output[0] / (8 * 25 * 0.3 * 0.3) - 1);
  };
  EXPECT_LT(relative_error(), 1e-6);
  options.flags = SC_CONV_ALLOW_TF32;
  EXPECT_GT(relative_error(), 1e-6);
  EXPECT_LT(relative_error(), 2e-3);
}

TEST_F(Gpu, WhatOnlyTheCpuDoesIsRefusedWithTheReason) {
  options.algorithm = SC_ALGORITHM_WINOGRAD;
  expect_refusal(SC_UNSUPPORTED, "winograd runs on the CPU only");
  options = SC_CONV_OPTIONS_INIT;
  options.flags = SC_CONV_OBLIVIOUS;
  expect_refusal(SC_UNSUPPORTED, "neither oblivious nor tuned");
  options = SC_CONV_OPTIONS_INIT;
  options.workspace_cap_bytes = 1000;
  expect_refusal(SC_UNSUPPORTED, "workspace cap of 1000 bytes");
  problem.dtype = SC_FLOAT64;
  expect_refusal(SC_UNSUPPORTED, "float64");
  problem.groups = 3;
  expect_refusal(SC_INVALID_SHAPE, "groups 3");
}

}  // namespace
}  // namespace conv_test
