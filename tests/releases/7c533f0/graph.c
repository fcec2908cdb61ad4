/* specconv/graph.h, and model.h without its loader. */
#include <specconv/host.h>
#include <specconv/model.h>
#include <string.h>

#include "check.h"

enum { LENGTH = 8 };

/* y = LeakyRelu(Conv(x, w), with zeros around x) + a Constant, for any length of x. */
static sc_graph the_graph(sc_element_type type) {
  static const float floats[] = {1, 0, -2, 10};
  static const double doubles[] = {1, 0, -2, 10}, alpha = 0.5;
  static const int64_t pads[] = {1, 1};
  static const char* const names[] = {"x", "w", "sums", "bent", "ten", "y"};
  static sc_tensor x, w, ten;
  static sc_attribute attributes[4];
  static sc_node nodes[4];
  const int is_wide = type == SC_ELEMENT_FLOAT64;
  x = (sc_tensor){sizeof x, "x", type, 3, {1, 1, -1}, NULL};
  w = (sc_tensor){sizeof w, "w", type, 3, {1, 1, 3}, is_wide ? (const void*)doubles : floats};
  ten = (sc_tensor)SC_TENSOR_INIT;
  ten.type = type;
  ten.data = (const char*)w.data + 3 * sc_element_bytes(type);
  attributes[0] = (sc_attribute){sizeof(sc_attribute), "pads", 2, .ints = pads};
  attributes[1] = (sc_attribute){sizeof(sc_attribute), "auto_pad", .text = "NOTSET"};
  attributes[2] = (sc_attribute){sizeof(sc_attribute), "alpha", 1, .reals = &alpha};
  attributes[3] = (sc_attribute)SC_ATTRIBUTE_INIT;
  attributes[3].name = "value";
  attributes[3].tensor = &ten;
  nodes[0] = (sc_node){sizeof(sc_node), "Conv", "filter", names, 2, names + 2, 1, attributes, 2};
  nodes[1] = (sc_node){sizeof(sc_node), "LeakyRelu", NULL, names + 2, 1, names + 3, 1, attributes + 2, 1};
  nodes[2] = (sc_node){sizeof(sc_node), "Constant", NULL, NULL, 0, names + 4, 1, attributes + 3, 1};
  nodes[3] = (sc_node)SC_NODE_INIT;
  nodes[3].op = "Add";
  nodes[3].inputs = names + 3, nodes[3].input_count = 2;
  nodes[3].outputs = names + 5, nodes[3].output_count = 1;
  sc_graph graph = SC_GRAPH_INIT;
  CHECK(graph.size == sizeof graph && graph.opset >= 7);
  graph.inputs = &x, graph.input_count = 1;
  graph.constants = &w, graph.constant_count = 1;
  graph.nodes = nodes, graph.node_count = COUNT(nodes);
  graph.outputs = names + 5, graph.output_count = 1;
  return graph;
}

static double expected_at(int i, int length) {
  const double sum = (i > 0 ? noise(i - 1) : 0) - 2 * (i + 1 < length ? noise(i + 1) : 0);
  return (sum < 0 ? sum / 2 : sum) + 10;
}

static void* next_bytes(void* used, size_t bytes) {
  static char heap[8 << 20];
  size_t* const count = used;
  return bytes <= sizeof heap - *count ? heap + (*count += bytes) - bytes : NULL;
}

static void check_core(sc_algorithm algorithm) {
  const sc_graph graph = the_graph(SC_ELEMENT_FLOAT64);
  sc_tensor input = graph.inputs[0], output = SC_TENSOR_INIT;
  input.shape[2] = LENGTH;
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  CHECK(options.size == sizeof options && options.precision == SC_PRECISION_FULL);
  options.algorithm = algorithm;
  options.dtype = SC_FLOAT64;
  size_t used = 0;
  sc_graph_plan* plan = NULL;
  CHECK_OK(sc_graph_plan_init(&graph, &input, &options, next_bytes, &used, &plan, NULL));
  CHECK_OK(sc_graph_describe_output(plan, 0, &output, NULL));
  CHECK(strcmp(output.name, "y") == 0 && output.type == SC_ELEMENT_FLOAT64);
  CHECK(output.rank == 3 && output.shape[2] == LENGTH);

  sc_context context = SC_CONTEXT_INIT;
  context.workspace = malloc(context.workspace_bytes = sc_graph_workspace_bytes(plan));
  CHECK_OK(sc_graph_prepare(plan, &context, NULL));
  double x[LENGTH], y[LENGTH], times[16] = {0};
  for (int i = 0; i < LENGTH; ++i) x[i] = noise(i);
  CHECK(sc_graph_step_count(plan) >= 1 && sc_graph_step_count(plan) <= COUNT(times));
  context.clock = ticks;
  context.phase_times = times;
  CHECK_OK(sc_graph_run(plan, (const void*[]){x}, (void*[]){y}, &context, NULL));
  for (int i = 0; i < LENGTH; ++i) CHECK_NEAR(y[i], expected_at(i, LENGTH), 1e-9);

  int convolutions = 0;
  for (int i = 0; i < sc_graph_step_count(plan); ++i) {
    sc_graph_step step = SC_GRAPH_STEP_INIT;
    CHECK_OK(sc_graph_describe_step(plan, i, &step, NULL));
    if (strstr(step.work, "Conv") == NULL) continue;
    CHECK(strcmp(step.name, "filter") == 0 && step.algorithm == algorithm && times[i] > 0);
    CHECK(step.shape[step.rank - 1] == LENGTH && step.prepared_bytes >= 0);
    ++convolutions;
  }
  CHECK(convolutions == 1);
  free(context.workspace);
}

static void check_model(const sc_graph_options* options, double tolerance) {
  const sc_graph graph = the_graph(SC_ELEMENT_FLOAT32);
  sc_model* model = NULL;
  CHECK_OK(sc_model_create(&graph, options, &model, NULL));
  float x[LENGTH], y[LENGTH];
  for (int i = 0; i < LENGTH; ++i) x[i] = noise(i);
  sc_tensor input = sc_model_graph(model)->inputs[0], output = SC_TENSOR_INIT;
  input.data = x;
  for (int length = 2; length <= LENGTH; length += 3) {
    input.shape[2] = length;
    CHECK_OK(sc_model_describe_output(model, &input, 0, &output, NULL));
    CHECK(output.shape[2] == length);
    CHECK_OK(sc_model_run(model, &input, (void*[]){y}, NULL));
    for (int i = 0; i < length; ++i) CHECK_NEAR(y[i], expected_at(i, length), tolerance);
  }
  sc_error error = {""};
  input.shape[1] = 2;
  CHECK(sc_model_run(model, &input, (void*[]){y}, &error) == SC_INVALID_SHAPE && *error.message);
  sc_model_destroy(model);
}

int main(void) {
  CHECK(sc_element_bytes(SC_ELEMENT_INT32) == 4 && sc_element_bytes(SC_ELEMENT_INT64) == 8);
  CHECK(sc_element_bytes(SC_ELEMENT_BOOL) == 1 && SC_MAX_TENSOR_RANK == 8);
  CHECK(SC_MAX_GRAPH_NODES >= 16384 && SC_MAX_GRAPH_TENSORS >= 65536);
  check_core(SC_ALGORITHM_DIRECT);
  check_core(SC_ALGORITHM_FFT);

  check_model(NULL, 1e-4);
  sc_machine machine = SC_MACHINE_INIT;
  CHECK_OK(sc_host_machine(&machine, NULL));
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.machine = &machine;
  options.prepared_cap_bytes = 0;
  options.precision = SC_PRECISION_BFLOAT16_PRODUCTS;
  check_model(&options, 0.1);
  options.precision = SC_PRECISION_BFLOAT16;
  check_model(&options, 0.1);
  return 0;
}
