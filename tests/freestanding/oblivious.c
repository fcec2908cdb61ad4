/* Trains and predicts with the pixels, labels and weights marked as undefined, so that Valgrind
 * reports each branch or address that depends on them.
 * Usage: oblivious avx2|sse2 [ordinary | planted-branch | planted-index] */
#include <specconv/net.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/memcheck.h>

#include "layers.h"

enum { kBatch = 9, kMostPixels = 28 * 28, kMostWeights = 1 << 16 };

static char plan_memory[1 << 20], workspace[16 << 20];
static struct {
  double weights[kMostWeights], moments[2 * kMostWeights], logits[kBatch * 10];
  uint8_t images[kBatch * kMostPixels];
  int32_t labels[kBatch];
} secret;
static sc_error error;
static const char* variant = "";

static void check(sc_status status) {
  if (status == SC_OK) return;
  puts(error.message);
  exit(1);
}

static void plant(void) {
  static volatile int table[10];
  if (strcmp(variant, "planted-index") == 0) table[secret.labels[0]] = 1;
  if (strcmp(variant, "planted-branch") == 0 && *(float*)secret.weights > 0) table[0] = 1;
}

/* If the secrets did not reach the result, Valgrind's silence would prove nothing. */
static void expect_secret(const void* result) {
  uint32_t undefined_bits = 0;
  if (VALGRIND_GET_VBITS(result, &undefined_bits, 4) == 1 && undefined_bits != 0) return;
  puts("a result does not depend on the secrets");
  exit(1);
}

static void step(const sc_net_description* description, const sc_net_options* options,
                 int64_t optimizer_kind) {
  sc_net* net = NULL;
  check(sc_net_init(description, options, plan_memory, sizeof plan_memory, &net, &error));
  memset(&secret, 0, sizeof secret);
  check(sc_net_randomize(net, 1, secret.weights, &error));
  for (size_t i = 0; i < sizeof secret.images; ++i) secret.images[i] = i % 200 < 60 ? i : 0;
  for (int i = 0; i < kBatch; ++i) secret.labels[i] = i;
  VALGRIND_MAKE_MEM_UNDEFINED(&secret, sizeof secret);
  VALGRIND_MAKE_MEM_DEFINED(secret.logits, sizeof secret.logits);

  const sc_context context = {sizeof context, .workspace = workspace,
                              .workspace_bytes = sizeof workspace};
  const sc_batch batch = {sizeof batch, kBatch, secret.images, .labels = secret.labels,
                          .logits = secret.logits};
  sc_optimizer optimizer = SC_OPTIMIZER_INIT;
  optimizer.kind = optimizer_kind;
  optimizer.moments = secret.moments;
  sc_net_result result = SC_NET_RESULT_INIT;
  check(sc_net_train(net, secret.weights, &batch, &optimizer, &result, &context, &error));
  expect_secret(secret.logits);
  check(sc_net_predict(net, secret.weights, &batch, &result, &context, &error));
  plant();
}

static void step_lenet5(const sc_net_options* options) {
  sc_layer layers[kLeNet5Layers];
  const sc_net_description description = describe_lenet5(layers);
  step(&description, options, SC_OPTIMIZER_ADAMW);
}

/* Each kind of layer that LeNet-5 lacks, with strides, groups and the other loss and optimiser. */
static void step_the_rest(const sc_net_options* options, sc_dtype dtype) {
  sc_layer layers[] = {layer_of(SC_LAYER_CONV, 4, 3, 1),
                       layer_of(SC_LAYER_TANH, 0, 0, 0),
                       layer_of(SC_LAYER_CONV, 4, 3, 1),
                       layer_of(SC_LAYER_BATCH_NORM, 0, 0, 0),
                       layer_of(SC_LAYER_ADD, 0, 0, 0),
                       layer_of(SC_LAYER_RELU, 0, 0, 0),
                       layer_of(SC_LAYER_CONV, 5, 3, 1),
                       layer_of(SC_LAYER_MAX_POOL, 0, 3, 1),
                       layer_of(SC_LAYER_AVERAGE_POOL, 0, 2, 0),
                       layer_of(SC_LAYER_DROPOUT, 0, 0, 0),
                       layer_of(SC_LAYER_GLOBAL_AVERAGE_POOL, 0, 0, 0),
                       layer_of(SC_LAYER_LINEAR, 10, 0, 0)};
  layers[1].name = layers[4].inputs[1] = "skip";
  layers[2].groups = 4;
  layers[6].stride[0] = layers[6].stride[1] = 2;
  layers[9].rate = 0.25;
  const sc_net_description description = {sizeof description,
                                          dtype,
                                          .input_shape = {2, 11, 11},
                                          .layers = layers,
                                          .layer_count = sizeof layers / sizeof layers[0],
                                          .loss = SC_LOSS_SQUARED};
  step(&description, options, SC_OPTIMIZER_SGD);
}

/* The layers of mobile networks and ConvNeXt. */
static void step_curves_and_gates(const sc_net_options* options, sc_dtype dtype) {
  sc_layer layers[] = {
      layer_of(SC_LAYER_CONV, 5, 3, 1),       layer_of(SC_LAYER_LAYER_NORM, 0, 0, 0),
      layer_of(SC_LAYER_GELU, 0, 0, 0),       layer_of(SC_LAYER_LEAKY_RELU, 0, 0, 0),
      layer_of(SC_LAYER_SILU, 0, 0, 0),       layer_of(SC_LAYER_HARD_SWISH, 0, 0, 0),
      layer_of(SC_LAYER_RELU6, 0, 0, 0),      layer_of(SC_LAYER_GLOBAL_AVERAGE_POOL, 0, 0, 0),
      layer_of(SC_LAYER_SIGMOID, 0, 0, 0),    layer_of(SC_LAYER_HARD_SIGMOID, 0, 0, 0),
      layer_of(SC_LAYER_MULTIPLY, 0, 0, 0),   layer_of(SC_LAYER_CONCAT, 0, 0, 0),
      layer_of(SC_LAYER_BATCH_NORM, 0, 0, 0), layer_of(SC_LAYER_LINEAR, 10, 0, 0)};
  layers[6].name = layers[10].inputs[1] = layers[11].inputs[1] = "skip";
  layers[3].slope = 0.1;
  layers[12].flags = SC_LAYER_FIXED_STATISTICS;
  const sc_net_description description = {sizeof description,
                                          dtype,
                                          .input_shape = {2, 7, 7},
                                          .layers = layers,
                                          .layer_count = sizeof layers / sizeof layers[0],
                                          .mean = {0.5, 0.4}};
  step(&description, options, SC_OPTIMIZER_ADAMW);
}

int main(int count, char** arguments) {
  sc_machine machine = SC_MACHINE_INIT;
  machine.isa = strcmp(arguments[1], "avx2") == 0 ? SC_ISA_AVX2 : SC_ISA_SSE2;
  machine.threads = 2;
  sc_net_options options = {sizeof options, SC_NET_TRAINING, .batch = kBatch, .machine = &machine,
                            .flags = SC_NET_OBLIVIOUS};
  if (count > 2) {
    variant = arguments[2];
    if (strcmp(variant, "ordinary") == 0) options.flags = 0;
    step_the_rest(&options, SC_FLOAT32);
    return 0;
  }
  step_curves_and_gates(&options, SC_FLOAT32);
  step_curves_and_gates(&options, SC_FLOAT64);
  options.frozen_layers = 11;
  step_the_rest(&options, SC_FLOAT32);
  options.frozen_layers = 0;
  for (; sc_algorithm_name(options.algorithm) != NULL; ++options.algorithm) {
    step_lenet5(&options);
    step_the_rest(&options, SC_FLOAT32);
    step_the_rest(&options, SC_FLOAT64);
  }
  return 0;
}
