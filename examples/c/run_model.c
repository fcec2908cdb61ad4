/* Runs an ONNX file or a checkpoint on an input of ones, and prints its first results. */
#include <specconv/model.h>
#include <stdio.h>
#include <stdlib.h>

static size_t count_of(const sc_tensor* tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

static void require(int holds, const char* message) {
  if (holds) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

int main(int argc, char** argv) {
  sc_error error = {{0}};
  sc_model* model = NULL;
  require(argc == 2, "usage: run_model FILE");
  require(sc_model_load(argv[1], NULL, &model, &error) == SC_OK, error.message);
  const sc_graph* graph = sc_model_graph(model);
  require(graph->input_count == 1 && graph->output_count == 1, "this needs one input and output");

  sc_tensor input = graph->inputs[0], output = SC_TENSOR_INIT;
  if (input.shape[0] < 0) input.shape[0] = 1; /* the batch is free */
  require(sc_model_describe_output(model, &input, 0, &output, &error) == SC_OK, error.message);
  require(output.type == SC_ELEMENT_FLOAT32, "this prints only float32");

  float* ones = malloc(count_of(&input) * sizeof(float));
  float* results = malloc(count_of(&output) * sizeof(float));
  require(ones != NULL && results != NULL, "out of memory");
  for (size_t i = 0; i < count_of(&input); ++i) ones[i] = 1;
  input.data = ones;
  void* outputs[] = {results};
  require(sc_model_run(model, &input, outputs, &error) == SC_OK, error.message);
  for (size_t i = 0; i < count_of(&output) && i < 3; ++i) printf("%.4f\n", results[i]);

  free(results);
  free(ones);
  sc_model_destroy(model);
  return 0;
}
