/* Runs a graph from `convert --to c`, with no heap, on a PC or a board. It reads each input's shape
 * and values, and prints the bytes of each output in hexadecimal. */
#include <specconv/parts.h>

#include "board.h"

extern const sc_graph model_graph;
extern const sc_part* const model_parts[];

enum { kMostArrays = 4 };

static double memory[BUFFER_KIB * 128];
static size_t used;
static sc_error error;

static void* allocate(void* heap, size_t bytes) {
  const size_t count = (bytes + sizeof *memory - 1) / sizeof *memory;
  if (count > sizeof memory / sizeof *memory - used) return NULL;
  used += count;
  return (double*)heap + used - count;
}

static size_t bytes_of(const sc_tensor* tensor) {
  size_t bytes = sizeof(float);
  for (int axis = 0; axis < tensor->rank; ++axis) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

static int fail(const char* message) {
  board_print(message);
  return 1;
}

int main(void) {
  sc_tensor shapes[kMostArrays];
  const void* inputs[kMostArrays];
  void* outputs[kMostArrays];
  for (int i = 0; i < model_graph.input_count; ++i) {
    shapes[i] = model_graph.inputs[i];
    board_read(shapes[i].shape, (size_t)shapes[i].rank * sizeof(int64_t));
    void* const values = allocate(memory, bytes_of(&shapes[i]));
    board_read(values, bytes_of(&shapes[i]));
    inputs[i] = values;
  }
  sc_graph_plan* plan = NULL;
  if (sc_graph_plan_init_from(model_parts, &model_graph, shapes, NULL, allocate, memory, &plan,
                              &error)) {
    return fail(error.message);
  }
  for (int i = 0; i < model_graph.output_count; ++i) {
    if (sc_graph_describe_output(plan, i, &shapes[i], &error)) return fail(error.message);
    outputs[i] = allocate(memory, bytes_of(&shapes[i]));
  }
  sc_context context = SC_CONTEXT_INIT;
  context.workspace_bytes = sc_graph_workspace_bytes(plan);
  context.workspace = allocate(memory, context.workspace_bytes);
  if (sc_graph_prepare(plan, &context, &error) ||
      sc_graph_run(plan, inputs, outputs, &context, &error)) {
    return fail(error.message);
  }
  for (int i = 0; i < model_graph.output_count; ++i) {
    for (size_t at = 0; at < bytes_of(&shapes[i]); ++at) {
      const char* const digits = "0123456789abcdef";
      const unsigned char byte = ((const unsigned char*)outputs[i])[at];
      const char text[] = {digits[byte >> 4], digits[byte & 15], '\0'};
      board_print(text);
    }
  }
  return 0;
}
