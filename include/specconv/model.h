/* A graph with the host's memory and threads, for inputs of any size.
 *
 * A model plans itself for each new set of shapes, and its plans share their prepared weights. Any
 * number of threads may call one model at once. */
#ifndef SPECCONV_MODEL_H
#define SPECCONV_MODEL_H

#include <specconv/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sc_model sc_model;

/* All that the graph points to must outlive the model, unchanged. `options` may be NULL. */
sc_status sc_model_create(const sc_graph* graph, const sc_graph_options* options, sc_model** model,
                          sc_error* error);

/* Each reads an ONNX file, or a checkpoint of the command, and is in libspecconv_loader. The second
 * takes a file's contents, which may be freed afterwards and can name no external data. */
sc_status sc_model_load(const char* path, const sc_graph_options* options, sc_model** model,
                        sc_error* error);
sc_status sc_model_load_bytes(const void* bytes, size_t count, const sc_graph_options* options,
                              sc_model** model, sc_error* error);

void sc_model_destroy(sc_model* model);

/* Its inputs and outputs, among the rest. */
const sc_graph* sc_model_graph(const sc_model* model);

/* What the model's file says: an entry of ONNX's metadata_props, and an input or output as it is
 * declared, with type 0 if it has none. Each lives as long as the model, or is NULL if absent. */
const char* sc_model_metadata(const sc_model* model, const char* key);
const sc_tensor* sc_model_declaration(const sc_model* model, const char* name);

/* In both, `inputs` has a type, a shape and data for each of the graph's. The first reads only the
 * data that decides shapes. The second fills an array of the described size for each output. */
sc_status sc_model_describe_output(sc_model* model, const sc_tensor* inputs, int64_t index,
                                   sc_tensor* output, sc_error* error);
sc_status sc_model_run(sc_model* model, const sc_tensor* inputs, void* const* outputs,
                       sc_error* error);

#ifdef __cplusplus
}
#endif

#endif
