/* specconv/parts.h, and what the release added to net.h, on the model in stored/model.c. */
#include <specconv/host.h>
#include <specconv/parts.h>
#include <string.h>

#include "stored.h"

extern const sc_net_description model_description;
extern const sc_part* const model_parts[];
extern const char* const model_classes[];
extern const float model_weights[];

enum { WEIGHTS = 426, HEAD = 14 };
static uint8_t pictures[PICTURES][PIXELS];

static sc_context context_for(const sc_net* net) {
  sc_net_info info = SC_NET_INFO_INIT;
  sc_context context = SC_CONTEXT_INIT;
  CHECK_OK(sc_net_describe(net, &info, NULL));
  CHECK(info.weight_count == WEIGHTS && info.class_count == CLASSES);
  CHECK_OK(sc_host_context(info.workspace_bytes, &context, NULL));
  return context;
}

static void check_answers(const sc_net* net, double tolerance) {
  float logits[PICTURES * CLASSES];
  const sc_batch batch = {sizeof batch, PICTURES, pictures, .logits = logits};
  const sc_context context = context_for(net);
  CHECK_OK(sc_net_predict(net, model_weights, &batch, NULL, &context, NULL));
  check_logits(logits, tolerance);
}

static void check_parts(const sc_part* const* parts, sc_algorithm algorithm) {
  const size_t bytes = sc_net_bytes_from(parts, &model_description);
  void* const memory = malloc(bytes);
  sc_net_options options = SC_NET_OPTIONS_INIT;
  sc_net* net = NULL;
  options.algorithm = algorithm;
  CHECK_OK(sc_net_init_from(parts, &model_description, &options, memory, bytes, &net, NULL));
  check_answers(net, 1e-3);
  free(memory);
}

static void check_names(void) {
  const sc_layer_kind kinds[] = {
      SC_LAYER_CONV, SC_LAYER_BATCH_NORM, SC_LAYER_RELU6, SC_LAYER_GLOBAL_AVERAGE_POOL,
      SC_LAYER_HARD_SIGMOID, SC_LAYER_MULTIPLY, SC_LAYER_LAYER_NORM, SC_LAYER_GELU, SC_LAYER_CONCAT,
      SC_LAYER_BATCH_NORM, SC_LAYER_HARD_SWISH, SC_LAYER_LEAKY_RELU, SC_LAYER_SILU,
      SC_LAYER_SIGMOID, SC_LAYER_LINEAR};
  CHECK(model_description.layer_count == COUNT(kinds) && strcmp(model_classes[1], "dog") == 0);
  for (int i = 0; i < COUNT(kinds); ++i) CHECK(model_description.layers[i].kind == kinds[i]);
  CHECK(model_description.layers[9].flags == SC_LAYER_FIXED_STATISTICS);
}

/* The head alone trains, with products that may round. */
static void check_frozen_layers(void) {
  sc_machine machine = SC_MACHINE_INIT;
  CHECK_OK(sc_host_machine(&machine, NULL));
  sc_net_options options = SC_NET_OPTIONS_INIT;
  CHECK(options.frozen_layers == 0);
  options.mode = SC_NET_TRAINING;
  options.batch = PICTURES;
  options.machine = &machine;
  options.flags = SC_NET_ALLOW_BFLOAT16;
  options.frozen_layers = HEAD;
  const size_t bytes = sc_net_bytes(&model_description);
  void* const memory = malloc(bytes);
  sc_net* net = NULL;
  CHECK_OK(sc_net_init(&model_description, &options, memory, bytes, &net, NULL));
  check_answers(net, 0.1);

  float weights[WEIGHTS];
  memcpy(weights, model_weights, sizeof weights);
  const int32_t labels[PICTURES] = {0};
  const sc_batch batch = {sizeof batch, PICTURES, pictures, .labels = labels};
  const sc_optimizer optimizer = {sizeof optimizer, SC_OPTIMIZER_SGD, .learning_rate = 0.1};
  const sc_context context = context_for(net);
  CHECK_OK(sc_net_train(net, weights, &batch, &optimizer, NULL, &context, NULL));
  sc_tensor_info tensor = SC_TENSOR_INFO_INIT;
  int changed = 0;
  for (int t = 0; sc_net_describe_tensor(net, t, &tensor, NULL) == SC_OK; ++t) {
    const int differs = memcmp(weights + tensor.offset, model_weights + tensor.offset,
                               (size_t)tensor.count * sizeof(float)) != 0;
    CHECK(differs == (tensor.layer == HEAD));
    changed += differs;
  }
  CHECK(changed == 2);
  free(memory);
}

int main(void) {
  const sc_part* const all[] = {
      &sc_part_conv, &sc_part_max_pool, &sc_part_average_pool, &sc_part_global_average_pool,
      &sc_part_relu, &sc_part_tanh, &sc_part_curves, &sc_part_batch_norm, &sc_part_layer_norm,
      &sc_part_add, &sc_part_multiply, &sc_part_concat, &sc_part_dropout, &sc_part_in_place,
      &sc_part_direct, &sc_part_winograd, &sc_part_fft, &sc_part_phasor, NULL};
  read_pictures(pictures);
  check_names();
  check_parts(model_parts, SC_ALGORITHM_AUTO);
  for (sc_algorithm each = SC_ALGORITHM_AUTO; each <= SC_ALGORITHM_PHASOR; ++each)
    check_parts(all, each);
  check_frozen_layers();
  return 0;
}
