/* What the release added to specconv/base.h, conv.h and host.h. */
#include <specconv/host.h>
#include <string.h>

#include "check.h"

enum { CHANNELS = 2, LENGTH = 6, RESULTS = CHANNELS * LENGTH };

/* Each result is its input times its channel's weight. */
static sc_conv_problem scaling(sc_dtype dtype) {
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  problem.dtype = dtype;
  problem.groups = CHANNELS;
  memcpy(problem.input_shape, (int64_t[]){1, CHANNELS, 1, LENGTH}, 4 * sizeof(int64_t));
  memcpy(problem.weight_shape, (int64_t[]){CHANNELS, 1, 1, 1}, 4 * sizeof(int64_t));
  return problem;
}

static sc_status run(sc_conv_problem problem, uint32_t flags, const sc_conv_tensors* tensors,
                     int (*should_stop)(void*)) {
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  sc_context context = SC_CONTEXT_INIT;
  sc_conv_plan* plan = NULL;
  options.flags = flags;
  CHECK_OK(sc_conv_plan_create(&problem, &options, &plan, NULL));
  CHECK_OK(sc_host_context(sc_conv_workspace_bytes(plan), &context, NULL));
  context.should_stop = should_stop;
  context.stop_argument = &options;
  const sc_passes pass = flags & SC_CONV_TRANSPOSED ? SC_PASS_INPUT_GRAD : SC_PASS_FORWARD;
  const sc_status status = sc_conv_run(plan, pass, tensors, &context, NULL);
  sc_conv_plan_destroy(plan);
  return status;
}

static double activated(sc_activation activation, double x) {
  switch (activation) {
    case SC_ACTIVATION_RELU: return fmax(x, 0);
    case SC_ACTIVATION_CLIP: return fmin(fmax(x, -0.5), 1);
    case SC_ACTIVATION_LEAKY_RELU: return x < 0 ? 0.25 * x : x;
    case SC_ACTIVATION_HARD_SWISH: return x * fmin(fmax(x + 3, 0), 6) / 6;
    case SC_ACTIVATION_SILU: return x / (1 + exp(-x));
    default: return x;
  }
}

static void check_epilogue(sc_activation activation, uint32_t flags) {
  const float weight[CHANNELS] = {2, -3}, scale[CHANNELS] = {0.5, 2}, bias[CHANNELS] = {1, -1};
  float input[RESULTS], residual[RESULTS], output[RESULTS];
  double moments[2][CHANNELS], expected[2][CHANNELS] = {{0}};
  for (int i = 0; i < RESULTS; ++i) input[i] = noise(i), residual[i] = noise(50 + i);
  sc_conv_epilogue epilogue = SC_CONV_EPILOGUE_INIT;
  CHECK(epilogue.size == sizeof epilogue && epilogue.activation == SC_ACTIVATION_NONE);
  epilogue.scale = scale;
  epilogue.residual = residual;
  epilogue.moments = moments[0];
  epilogue.activation = activation;
  epilogue.low = -0.5, epilogue.high = 1, epilogue.slope = 0.25;
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.input = tensors.output_grad = input;
  tensors.weight = weight;
  tensors.bias = tensors.input_grad_bias = bias;
  tensors.output = tensors.input_grad = output;
  tensors.epilogue = &epilogue;
  CHECK_OK(run(scaling(SC_FLOAT32), flags, &tensors, NULL));
  const double tolerance = flags & SC_CONV_ALLOW_BFLOAT16 ? 0.1 : 1e-4;
  for (int i = 0; i < RESULTS; ++i) {
    const int c = i / LENGTH;
    const double sum = input[i] * weight[c] * scale[c] + bias[c] + residual[i];
    CHECK_NEAR(output[i], activated(activation, sum), tolerance);
    expected[0][c] += output[i], expected[1][c] += output[i] * output[i];
  }
  for (int i = 0; i < 2 * CHANNELS; ++i)
    CHECK_NEAR(moments[i / CHANNELS][i % CHANNELS], expected[i / CHANNELS][i % CHANNELS], 1e-3);
}

static int always(void* argument) { return argument != NULL; }

/* In both types, 0x4000 is 2. */
static void check_16_bits(sc_dtype dtype, uint16_t three, uint16_t six) {
  const uint16_t weight[CHANNELS] = {0x4000, 0x4000};
  uint16_t input[RESULTS], output[RESULTS];
  for (int i = 0; i < RESULTS; ++i) input[i] = three;
  const sc_conv_tensors tensors = {sizeof tensors, .input = input, .weight = weight, .output = output};
  CHECK_OK(run(scaling(dtype), 0, &tensors, NULL));
  for (int i = 0; i < RESULTS; ++i) CHECK(output[i] == six);
  CHECK(run(scaling(dtype), 0, &tensors, always) == SC_STOPPED);
}

int main(void) {
  const sc_activation activations[] = {SC_ACTIVATION_NONE, SC_ACTIVATION_RELU, SC_ACTIVATION_CLIP,
                                       SC_ACTIVATION_LEAKY_RELU, SC_ACTIVATION_HARD_SWISH,
                                       SC_ACTIVATION_SILU};
  for (int i = 0; i < COUNT(activations); ++i) {
    check_epilogue(activations[i], 0);
    check_epilogue(activations[i], SC_CONV_TRANSPOSED);
    check_epilogue(activations[i], SC_CONV_ALLOW_BFLOAT16);
  }
  check_16_bits(SC_BFLOAT16, 0x4040, 0x40C0);
  check_16_bits(SC_FLOAT16, 0x4200, 0x4600);
  CHECK(sc_status_name(SC_STOPPED) != NULL);

  sc_machine machine = SC_MACHINE_INIT;
  CHECK(machine.prices == NULL && (machine.features & SC_FEATURE_BFLOAT16) == 0);
  CHECK_OK(sc_host_machine(&machine, NULL));

  sc_calibration calibration = SC_CALIBRATION_INIT;
  CHECK(calibration.size == sizeof calibration && calibration.seconds > 0);
  calibration.should_stop = always;
  calibration.stop_argument = &machine;
  CHECK(sc_host_calibrate(&calibration, NULL) == SC_STOPPED);
  return 0;
}
