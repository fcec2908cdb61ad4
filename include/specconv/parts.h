/* Inference in float32 from only the named parts of the core, for devices with little flash. With
 * --gc-sections, a program that calls these two in place of sc_net_bytes() and sc_net_init() links
 * no other layer, solver or type. `specconv convert --to c` writes the list that a model needs. */
#ifndef SPECCONV_PARTS_H
#define SPECCONV_PARTS_H

#include <specconv/net.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sc_part sc_part;

/* Layers. sc_part_conv has linear ones too, and sc_part_curves those from SC_LAYER_RELU6 on. */
extern const sc_part sc_part_conv, sc_part_max_pool, sc_part_average_pool,
    sc_part_global_average_pool, sc_part_relu, sc_part_tanh, sc_part_curves, sc_part_batch_norm,
    sc_part_layer_norm, sc_part_add, sc_part_multiply, sc_part_concat, sc_part_dropout;

/* ONNX's operators, by family, for a graph or an SC_LAYER_GRAPH. The layer also needs
 * sc_part_graph. */
extern const sc_part sc_part_graph, sc_part_onnx_activations, sc_part_onnx_arithmetic,
    sc_part_onnx_indexing, sc_part_onnx_movement, sc_part_onnx_normalizations,
    sc_part_onnx_products, sc_part_onnx_recurrent, sc_part_onnx_reductions, sc_part_onnx_resizing,
    sc_part_onnx_sampling, sc_part_onnx_shapes, sc_part_onnx_windows, sc_part_onnx_quantization,
    sc_part_onnx_quantized_layers;

/* Solvers. The first is direct convolution too, in far less code. It takes every layer with two or
 * more outputs, and up to 16 taps and a stride of 16 along each axis. */
extern const sc_part sc_part_in_place, sc_part_direct, sc_part_winograd, sc_part_fft,
    sc_part_phasor;

/* `parts` ends with NULL. The plan is for sc_net_predict() and the sc_net_describe functions. */
size_t sc_net_bytes_from(const sc_part* const* parts, const sc_net_description* description);
sc_status sc_net_init_from(const sc_part* const* parts, const sc_net_description* description,
                           const sc_net_options* options, void* memory, size_t memory_bytes,
                           sc_net** net, sc_error* error);

/* As sc_graph_plan_init(). No weights are prepared, so they stay in flash. */
sc_status sc_graph_plan_init_from(const sc_part* const* parts, const sc_graph* graph,
                                  const sc_tensor* inputs, const sc_graph_options* options,
                                  sc_allocate allocate, void* heap, sc_graph_plan** plan,
                                  sc_error* error);

#ifdef __cplusplus
}
#endif

#endif
