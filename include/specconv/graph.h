/* Whole networks for inference, as graphs with ONNX's operators and meanings.
 *
 * Describe a graph, plan it for the shapes of its inputs, prepare its weights, then run it any
 * number of times. Everything here is in the freestanding core; specconv/model.h adds memory,
 * threads, inputs of changing size and files. docs/models.md lists the operators. */
#ifndef SPECCONV_GRAPH_H
#define SPECCONV_GRAPH_H

#include <specconv/base.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SC_MAX_TENSOR_RANK 8
#define SC_MAX_GRAPH_NODES 16384
#define SC_MAX_GRAPH_TENSORS 65536 /* inputs, constants and nodes' outputs together */

/* With ONNX's numbers. Layers compute in one real type, which also stands in for the two of 16 bits
 * everywhere but in a graph's inputs and outputs. */
typedef int32_t sc_element_type;
enum {
  SC_ELEMENT_FLOAT32 = 1,
  SC_ELEMENT_UINT8 = 2,
  SC_ELEMENT_INT8 = 3,
  SC_ELEMENT_INT32 = 6,
  SC_ELEMENT_INT64 = 7,
  SC_ELEMENT_BOOL = 9, /* one byte, of 0 or 1 */
  SC_ELEMENT_FLOAT16 = 10,
  SC_ELEMENT_FLOAT64 = 11,
  SC_ELEMENT_BFLOAT16 = 16
};

/* 0 for any other type. */
size_t sc_element_bytes(sc_element_type type);

typedef struct sc_tensor {
  size_t size;
  const char* name;
  sc_element_type type;
  int32_t rank;                      /* in a graph's input, -1 leaves the rank free */
  int64_t shape[SC_MAX_TENSOR_RANK]; /* and -1 here leaves that size free */
  const void* data;                  /* aligned to an element, with the last axis fastest */
} sc_tensor;
#define SC_TENSOR_INIT \
  { sizeof(sc_tensor), NULL, SC_ELEMENT_FLOAT32, 0, {0}, NULL }

/* Set one of the four pointers. A single number is a list of one. A list of texts is one text, with
 * commas between them. */
typedef struct sc_attribute {
  size_t size;
  const char* name;
  int64_t count; /* of ints or reals */
  const int64_t* ints;
  const double* reals;
  const char* text;
  const sc_tensor* tensor;
} sc_attribute;
#define SC_ATTRIBUTE_INIT \
  { sizeof(sc_attribute), NULL, 0, NULL, NULL, NULL, NULL }

typedef struct sc_node {
  size_t size;
  const char* op;            /* such as "Conv" */
  const char* name;          /* for messages and reports, or NULL */
  const char* const* inputs; /* tensors' names. "" leaves an optional one out */
  int64_t input_count;
  const char* const* outputs;
  int64_t output_count;
  const sc_attribute* attributes;
  int64_t attribute_count;
} sc_node;
#define SC_NODE_INIT \
  { sizeof(sc_node), NULL, NULL, NULL, 0, NULL, 0, NULL, 0 }

/* All that it points to must outlive its plans, unchanged.
 *
 * A node with the attribute "specconv.opset" has the meaning of that version. ONNX's If is the
 * nodes below, with a branch after each of the first two. Only the one that is taken need suit a
 * plan's sizes.
 *   If              the condition -> a
 *   specconv.Else   a -> b
 *   specconv.EndIf  b, a result of the first branch, that of the second -> an output; one for each
 */
typedef struct sc_graph {
  size_t size;
  int64_t opset;           /* the version of ONNX's operators: 7 to 29 */
  const sc_tensor* inputs; /* without data */
  int64_t input_count;
  const sc_tensor* constants;
  int64_t constant_count;
  const sc_node* nodes; /* each after those whose outputs it reads */
  int64_t node_count;
  const char* const* outputs;
  int64_t output_count;
} sc_graph;
#define SC_GRAPH_INIT \
  { sizeof(sc_graph), 21, NULL, 0, NULL, 0, NULL, 0, NULL, 0 }

/* Returns `bytes` of memory at any alignment, or NULL. The core never gives any back. */
typedef void* (*sc_allocate)(void* heap, size_t bytes);

/* How far a graph of float32 may round. Its inputs, outputs, weights and sums stay float32, and on
 * a machine that would gain nothing everything does. */
enum {
  SC_PRECISION_FULL = 0,
  SC_PRECISION_BFLOAT16_PRODUCTS = 1, /* the operands of convolutions and matrix products */
  SC_PRECISION_BFLOAT16 = 2,          /* and all activations between two of those */
  SC_PRECISION_INT16 = 3              /* as SC_CONV_ALLOW_INT16 */
};

enum {
  /* No branch and no address of a run depends on the values of the inputs. Planning reads the
   * constants, so make secret weights inputs too. Operators that cast, compare, sort, sample or
   * index by the data, or compute with its integers, are refused by name, as are LSTM and GRU. */
  SC_GRAPH_OBLIVIOUS = 1
};

typedef struct sc_graph_options {
  size_t size;
  const sc_machine* machine; /* NULL: SC_MACHINE_INIT in the core, this machine in a model */
  /* The most for prepared weights. Layers past it transform theirs in every run. */
  size_t prepared_cap_bytes;
  int64_t algorithm; /* an sc_algorithm, for each Conv and ConvTranspose */
  int64_t dtype;     /* an sc_dtype: that of the activations and the weights */
  int64_t precision; /* SC_PRECISION_... */
  uint64_t flags;    /* SC_GRAPH_OBLIVIOUS, or 0 */
} sc_graph_options;
#define SC_GRAPH_OPTIONS_INIT                                                                     \
  {                                                                                               \
    sizeof(sc_graph_options), NULL, (size_t)-1, SC_ALGORITHM_AUTO, SC_FLOAT32, SC_PRECISION_FULL, \
        0                                                                                         \
  }

/* Immutable once it is prepared, so any number of threads may run one plan at once. */
typedef struct sc_graph_plan sc_graph_plan;

/* `inputs` has a type and a shape for each of the graph's. One that has data too is fixed at those
 * values, as any that decides a shape must be. The plan lives in what `allocate`
 * returned, and ends when the caller frees that. `options` may be NULL. */
sc_status sc_graph_plan_init(const sc_graph* graph, const sc_tensor* inputs,
                             const sc_graph_options* options, sc_allocate allocate, void* heap,
                             sc_graph_plan** plan, sc_error* error);

/* For the context of both functions below. It holds the activations too. */
size_t sc_graph_workspace_bytes(const sc_graph_plan* plan);

/* Transforms the weights. Call it once, before the first run. */
sc_status sc_graph_prepare(sc_graph_plan* plan, const sc_context* context, sc_error* error);

/* Reads and writes one array for each input and output, in the graph's order. No output may overlap
 * another array. An index out of range is SC_INVALID_ARGUMENT, and leaves the outputs unfinished.
 * If the context has a clock, each step's time is added to phase_times[step]. */
sc_status sc_graph_run(const sc_graph_plan* plan, const void* const* inputs, void* const* outputs,
                       const sc_context* context, sc_error* error);

/* Writes an output's name, type and shape. */
sc_status sc_graph_describe_output(const sc_graph_plan* plan, int64_t index, sc_tensor* output,
                                   sc_error* error);

/* What is left of one or more nodes after fusion. */
typedef struct sc_graph_step {
  size_t size;
  const char* name;       /* of its first node. Both texts live as long as the plan */
  const char* work;       /* such as "Conv+Add+Relu" */
  sc_algorithm algorithm; /* of a convolution; otherwise SC_ALGORITHM_AUTO */
  int32_t rank;           /* of its result */
  int64_t shape[SC_MAX_TENSOR_RANK];
  int64_t prepared_bytes; /* that it reads */
} sc_graph_step;
#define SC_GRAPH_STEP_INIT \
  { sizeof(sc_graph_step), NULL, NULL, SC_ALGORITHM_AUTO, 0, {0}, 0 }

int64_t sc_graph_step_count(const sc_graph_plan* plan);
sc_status sc_graph_describe_step(const sc_graph_plan* plan, int64_t index, sc_graph_step* step,
                                 sc_error* error);

#ifdef __cplusplus
}
#endif

#endif
