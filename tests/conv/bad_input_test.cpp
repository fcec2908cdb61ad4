// Bad calls get a status and a message that names the cause, and change nothing.
#include <gtest/gtest.h>

#include <limits>
#include <specconv/specconv.hpp>

#include "support/conv_case.hpp"

namespace conv_test {
namespace {

constexpr std::int64_t kLargestSize = std::int64_t{1} << 30;
constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
constexpr float kUnwritten = 7;

// A valid call, of which each test spoils one part.
class BadInput : public testing::Test {
 protected:
  BadInput() {
    options.algorithm = SC_ALGORITHM_FFT;  // which needs a workspace and has kernels to prepare
    options.machine = &machine;
    tensors.input = tensors.weight = tensors.output_grad = ones.data();
    tensors.output = written.data();
    tensors.input_grad = &written[1000];
    tensors.weight_grad = &written[2000];
    tensors.bias_grad = &written[3000];
  }

  sc_status make_plan() {
    return sc_conv_plan_init(&problem, &options, memory.data(), memory.size(), &plan, &error);
  }

  void plan_and_make_context() {
    ASSERT_EQ(make_plan(), SC_OK) << error.message;
    context = specconv::host_context(sc_conv_workspace_bytes(plan));
  }

  sc_status run(sc_passes passes = SC_PASS_ALL) {
    return sc_conv_run(plan, passes, &tensors, &context, &error);
  }

  testing::AssertionResult fails(sc_status status, sc_status wanted, const char* cause) {
    const std::string message = std::exchange(error, {}).message;
    if (status != wanted || message.find(cause) == std::string::npos) {
      return testing::AssertionFailure() << sc_status_name(status) << ": " << message;
    }
    if (written != std::vector(written.size(), kUnwritten)) {
      return testing::AssertionFailure() << "the failed call wrote a result";
    }
    return testing::AssertionSuccess();
  }

  // Plans with one field changed. A size out of range may count as either kind of mistake.
  template <class Field, class Value>
  testing::AssertionResult refused(Field& field, Value value, const char* cause) {
    const Field valid = std::exchange(field, static_cast<Field>(value));
    const sc_status status = make_plan();
    field = valid;
    return fails(status, status == SC_INVALID_SHAPE ? status : SC_INVALID_ARGUMENT, cause);
  }

  sc_conv_problem problem = specconv::conv_problem<float>({2, 4, 8, 8}, {6, 4, 3, 3});
  sc_machine machine = SC_MACHINE_INIT;
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  sc_context context = SC_CONTEXT_INIT;
  sc_conv_plan* plan = nullptr;
  sc_error error = {};
  std::vector<std::byte> memory = std::vector<std::byte>(sc_conv_plan_bytes());
  std::vector<float> ones = std::vector<float>(1000, 1);
  std::vector<float> written = std::vector<float>(4000, kUnwritten);
};

TEST_F(BadInput, ChannelsThatDoNotMatch) {
  problem.input_shape[1] = 1;
  EXPECT_TRUE(fails(make_plan(), SC_INVALID_SHAPE, "6x4x3x3"));
  std::int64_t shape[4];
  EXPECT_TRUE(fails(sc_conv_output_shape(&problem, shape, &error), SC_INVALID_SHAPE, "channel"));
}

TEST_F(BadInput, GroupsThatDoNotDivideTheOutputChannels) {
  problem.groups = 4;
  problem.weight_shape[1] = 1;
  EXPECT_TRUE(fails(make_plan(), SC_INVALID_SHAPE, "groups"));
}

TEST_F(BadInput, AKernelLargerThanThePaddedImage) {
  problem.dilation[1] = 4;
  EXPECT_TRUE(fails(make_plan(), SC_INVALID_SHAPE, "kernel"));
  problem.padding_after[1] = 1;
  EXPECT_EQ(make_plan(), SC_OK) << error.message;
}

TEST_F(BadInput, SizesBelowTheirRange) {
  EXPECT_TRUE(refused(problem.input_shape[0], -1, "-1"));
  EXPECT_TRUE(refused(problem.input_shape[3], 0, "input"));
  EXPECT_TRUE(refused(problem.weight_shape[0], 0, "weight"));
  EXPECT_TRUE(refused(problem.weight_shape[2], -3, "-3"));
  EXPECT_TRUE(refused(problem.stride[1], 0, "stride"));
  EXPECT_TRUE(refused(problem.dilation[0], 0, "dilation"));
  EXPECT_TRUE(refused(problem.padding_before[0], -1, "padding"));
  EXPECT_TRUE(refused(problem.padding_after[1], -1, "padding"));
  EXPECT_TRUE(refused(problem.groups, 0, "groups"));
}

TEST_F(BadInput, UnknownConstants) {
  EXPECT_TRUE(refused(problem.rank, 0, "rank"));
  EXPECT_TRUE(refused(problem.rank, 4, "rank"));
  EXPECT_TRUE(refused(problem.dtype, 9, "type"));
  EXPECT_TRUE(refused(problem.weight_grad.kind, 9, "layout"));
  EXPECT_TRUE(refused(options.algorithm, 9, "algorithm"));
  EXPECT_TRUE(refused(options.passes, 0, "pass"));
  EXPECT_TRUE(refused(options.passes, 16, "pass"));
  EXPECT_TRUE(refused(options.flags, 1 << 20, "flag"));
  EXPECT_TRUE(refused(machine.isa, 99, "instruction set"));
  EXPECT_TRUE(refused(machine.threads, 0, "threads"));
  EXPECT_TRUE(refused(machine.threads, SC_MAX_THREADS + 1, "threads"));
}

TEST_F(BadInput, AnInstructionSetThatTheBuildLacks) {
  machine.isa = sc_host_supports(SC_ISA_NEON) != 0 ? SC_ISA_SSE2 : SC_ISA_NEON;
  EXPECT_TRUE(fails(make_plan(), SC_UNSUPPORTED, sc_isa_name(machine.isa)));
}

TEST_F(BadInput, SizesPastTheLimit) {
  for (std::int64_t* size :
       {&problem.input_shape[0], &problem.input_shape[2], &problem.weight_shape[0],
        &problem.padding_before[0], &problem.padding_after[1]}) {
    for (const std::int64_t value : {kLargestSize + 1, kHuge}) {
      const std::int64_t valid = std::exchange(*size, value);
      EXPECT_TRUE(fails(make_plan(), SC_TOO_LARGE, "")) << "in place of " << valid;
      *size = valid;
    }
  }
}

TEST_F(BadInput, SizesWhoseProductOverflows) {
  problem.input_shape[0] = problem.input_shape[2] = problem.input_shape[3] = kLargestSize;
  EXPECT_TRUE(fails(make_plan(), SC_TOO_LARGE, "input"));
}

TEST_F(BadInput, StridesWhoseOffsetsOverflow) {
  for (const std::int64_t stride : {kHuge, kHuge / 8, -kHuge - 1}) {
    problem.input = {SC_LAYOUT_STRIDED, {256, 64, stride, 1}};
    EXPECT_TRUE(fails(make_plan(), SC_TOO_LARGE, "input")) << stride;
  }
}

TEST_F(BadInput, AZeroStrideInATensorThatIsWritten) {
  problem.output = {SC_LAYOUT_STRIDED, {216, 0, 6, 1}};
  EXPECT_TRUE(refused(options.passes, SC_PASS_FORWARD, "output"));
  options.passes = SC_PASS_INPUT_GRAD;
  EXPECT_EQ(make_plan(), SC_OK) << error.message;
}

// Each plan is refused or keeps its cap. The sanitizers watch the arithmetic on the way.
TEST_F(BadInput, ExtremeNumbersInAnyField) {
  Random random(1);
  const sc_conv_problem valid = problem;
  std::vector<std::int64_t*> fields = {&problem.groups};
  for (int i = 0; i < 5; ++i) {
    fields.insert(fields.end(), {&problem.input_shape[i], &problem.weight_shape[i],
                                 &problem.stride[i % 3], &problem.dilation[i % 3],
                                 &problem.padding_before[i % 3], &problem.padding_after[i % 3]});
  }
  int planned = 0;
  for (int i = 0; i < 3000; ++i) {
    problem = valid;
    problem.input_shape[4] = problem.weight_shape[4] = 2;
    problem.rank = random.pick({1, 2, 3});
    for (std::int64_t count = random.between(1, 4); count > 0; --count) {
      std::int64_t* field = fields[random.bits() % fields.size()];
      *field = random.pick<std::int64_t>(
          {-kHuge - 1, 0, 1, 1000, 1 << 15, 1 << 20, kLargestSize / 2, kLargestSize, kHuge});
    }
    options.algorithm = device().algorithms[random.between(0, 4)];
    options.workspace_cap_bytes = random.pick<std::size_t>({0, 1 << 28, 1 << 28, SIZE_MAX});
    machine.threads = random.pick({1, SC_MAX_THREADS});
    machine.l2_bytes = random.pick<std::size_t>({0, 1 << 20, SIZE_MAX});
    error = {};
    if (make_plan() == SC_OK) {
      EXPECT_LE(sc_conv_workspace_bytes(plan), options.workspace_cap_bytes) << "draw " << i;
      ++planned;
    } else {
      EXPECT_STRNE(error.message, "") << "draw " << i;
    }
  }
  EXPECT_GT(planned, 100);
}

TEST_F(BadInput, ACapThatNoScheduleMeets) {
  options.workspace_cap_bytes = 10;
  EXPECT_TRUE(fails(make_plan(), SC_UNSUPPORTED, "workspace"));
}

TEST_F(BadInput, TooLittleMemoryForThePlan) {
  memory.resize(memory.size() / 2);
  EXPECT_TRUE(fails(make_plan(), SC_SHORT_BUFFER, "plan"));
}

TEST_F(BadInput, AShortWorkspace) {
  ASSERT_NO_FATAL_FAILURE(plan_and_make_context());
  const std::size_t needed = sc_conv_workspace_bytes(plan);
  context.workspace_bytes = needed - 1;
  EXPECT_TRUE(fails(run(), SC_SHORT_BUFFER, std::to_string(needed).c_str()));
  context.workspace_bytes = needed;
  context.workspace = nullptr;
  EXPECT_TRUE(fails(run(), SC_SHORT_BUFFER, "workspace"));
}

TEST_F(BadInput, TooLittleMemoryForPreparedKernels) {
  options.flags = SC_CONV_PREPARED;
  ASSERT_NO_FATAL_FAILURE(plan_and_make_context());
  std::vector<std::byte> prepared(sc_conv_prepared_bytes(plan));
  const auto prepare = [&](const void* weight, void* to, std::size_t bytes) {
    return sc_conv_prepare(plan, weight, to, bytes, &context, &error);
  };
  EXPECT_TRUE(fails(prepare(ones.data(), prepared.data(), prepared.size() - 1), SC_SHORT_BUFFER,
                    "prepared"));
  EXPECT_TRUE(
      fails(prepare(nullptr, prepared.data(), prepared.size()), SC_INVALID_ARGUMENT, "weight"));
  EXPECT_NE(prepare(ones.data(), nullptr, prepared.size()), SC_OK);
}

TEST_F(BadInput, APassThatWasNotPlanned) {
  options.passes = SC_PASS_FORWARD;
  ASSERT_NO_FATAL_FAILURE(plan_and_make_context());
  EXPECT_TRUE(fails(run(SC_PASS_FORWARD | SC_PASS_WEIGHT_GRAD), SC_INVALID_ARGUMENT, "pass"));
  sc_conv_pass_info info = SC_CONV_PASS_INFO_INIT;
  EXPECT_TRUE(fails(sc_conv_describe(plan, SC_PASS_INPUT_GRAD, &info, &error), SC_INVALID_ARGUMENT,
                    "pass"));
}

TEST_F(BadInput, ANullTensor) {
  ASSERT_NO_FATAL_FAILURE(plan_and_make_context());
  const auto expect_needed = [&](auto& pointer, const char* name) {
    const auto valid = std::exchange(pointer, nullptr);
    EXPECT_TRUE(fails(run(), SC_INVALID_ARGUMENT, name)) << name;
    pointer = valid;
  };
  expect_needed(tensors.input, "input");
  expect_needed(tensors.weight, "weight");
  expect_needed(tensors.output, "output");
  expect_needed(tensors.output_grad, "output_grad");
  expect_needed(tensors.input_grad, "input_grad");
  expect_needed(tensors.weight_grad, "weight_grad");
  expect_needed(tensors.bias_grad, "bias_grad");
  EXPECT_EQ(run(), SC_OK) << error.message;
}

TEST_F(BadInput, NullArguments) {
  ASSERT_NO_FATAL_FAILURE(plan_and_make_context());
  std::int64_t shape[4];
  sc_conv_pass_info info = SC_CONV_PASS_INFO_INIT;
  sc_conv_plan* other = nullptr;
  std::vector<std::byte> space(memory.size());
  for (const sc_status status : {
           sc_conv_output_shape(nullptr, shape, nullptr),
           sc_conv_output_shape(&problem, nullptr, nullptr),
           sc_conv_plan_init(nullptr, nullptr, space.data(), space.size(), &other, nullptr),
           sc_conv_plan_init(&problem, nullptr, space.data(), space.size(), nullptr, nullptr),
           sc_conv_plan_create(nullptr, nullptr, &other, nullptr),
           sc_conv_plan_create(&problem, nullptr, nullptr, nullptr),
           sc_conv_describe(nullptr, SC_PASS_FORWARD, &info, nullptr),
           sc_conv_describe(plan, SC_PASS_FORWARD, nullptr, nullptr),
           sc_conv_run(nullptr, SC_PASS_FORWARD, &tensors, &context, nullptr),
           sc_conv_run(plan, SC_PASS_FORWARD, nullptr, &context, nullptr),
           sc_conv_prepare(nullptr, ones.data(), space.data(), space.size(), &context, nullptr),
           sc_host_machine(nullptr, nullptr),
           sc_host_context(0, nullptr, nullptr),
       }) {
    EXPECT_EQ(status, SC_INVALID_ARGUMENT);
  }
  EXPECT_NE(sc_conv_plan_init(&problem, nullptr, nullptr, space.size(), &other, nullptr), SC_OK);
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(sc_conv_workspace_bytes(nullptr), 0U);
  EXPECT_EQ(sc_conv_prepared_bytes(nullptr), 0U);
  sc_conv_plan_destroy(nullptr);
}

TEST_F(BadInput, AStructThatWasNotInitialised) {
  EXPECT_TRUE(refused(problem.size, 0, "_INIT"));
  EXPECT_TRUE(refused(options.size, SIZE_MAX, "_INIT"));
  EXPECT_TRUE(refused(machine.size, 0, "_INIT"));
  ASSERT_NO_FATAL_FAILURE(plan_and_make_context());
  tensors.size = 0;
  EXPECT_TRUE(fails(run(), SC_INVALID_ARGUMENT, "_INIT"));
}

using StructSizes = BadInput;

TEST_F(StructSizes, FieldsThatAnOlderCallerLacksAreNotRead) {
  problem.size = offsetof(sc_conv_problem, input_grad);
  problem.input_grad.kind = 99;
  options.size = offsetof(sc_conv_options, workspace_cap_bytes);
  options.workspace_cap_bytes = 0;
  ASSERT_NO_FATAL_FAILURE(plan_and_make_context());
  tensors.size = offsetof(sc_conv_tensors, prepared);
  tensors.prepared = ones.data();
  ASSERT_EQ(run(), SC_OK) << error.message;
  EXPECT_NEAR(written[0], 4 * 3 * 3, 1e-4);
}

TEST_F(StructSizes, FieldsThatAnOlderCallerLacksAreNotWritten) {
  ASSERT_EQ(make_plan(), SC_OK) << error.message;
  sc_conv_pass_info info = SC_CONV_PASS_INFO_INIT;
  info.size = offsetof(sc_conv_pass_info, estimated_cycles);
  info.estimated_cycles = -1;
  ASSERT_EQ(sc_conv_describe(plan, SC_PASS_FORWARD, &info, &error), SC_OK) << error.message;
  EXPECT_EQ(info.algorithm, SC_ALGORITHM_FFT);
  EXPECT_EQ(info.estimated_cycles, -1);
}

TEST_F(StructSizes, ANewerCallersFieldsMustBeZero) {
  struct {
    sc_conv_options known;
    std::int64_t added;
  } newer = {options, 0};
  newer.known.size = sizeof newer;
  const auto plan_with_newer = [&] {
    return sc_conv_plan_init(&problem, &newer.known, memory.data(), memory.size(), &plan, &error);
  };
  EXPECT_EQ(plan_with_newer(), SC_OK) << error.message;
  newer.added = 1;
  EXPECT_TRUE(fails(plan_with_newer(), SC_UNSUPPORTED, "later release"));
}

TEST_F(BadInput, Epilogue) {
  plan_and_make_context();
  sc_conv_epilogue epilogue = SC_CONV_EPILOGUE_INIT;
  tensors.epilogue = &epilogue;
  epilogue.activation = SC_ACTIVATION_SCALED_HARD_SWISH + 1;
  EXPECT_TRUE(fails(run(), SC_INVALID_ARGUMENT, "unknown activation 7"));
  epilogue.activation = SC_ACTIVATION_CLIP;
  epilogue.low = 1;
  EXPECT_TRUE(fails(run(), SC_INVALID_ARGUMENT, "low must be at most its high"));
  epilogue = SC_CONV_EPILOGUE_INIT;
  epilogue.residual = tensors.output;
  EXPECT_TRUE(fails(run(), SC_INVALID_ARGUMENT, "residual must not overlap"));
  epilogue = {};
  EXPECT_TRUE(fails(run(), SC_INVALID_ARGUMENT, "epilogue has no valid size"));
  epilogue = SC_CONV_EPILOGUE_INIT;
  options.passes = SC_PASS_INPUT_GRAD;
  plan_and_make_context();
  EXPECT_TRUE(fails(run(SC_PASS_INPUT_GRAD), SC_INVALID_ARGUMENT, "SC_CONV_TRANSPOSED"));
}

}  // namespace
}  // namespace conv_test
