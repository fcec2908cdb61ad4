// The functions of specconv/model.h, but for the loader.
#include <specconv/model.h>

#include "base/sized_struct.hpp"
#include "host/model/error.hpp"
#include "host/model/model.hpp"

using namespace specconv;
using namespace specconv::host;

sc_status sc_model_create(const sc_graph* graph, const sc_graph_options* options, sc_model** model,
                          sc_error* error) {
  return status_of(error, [&] {
    *given(model, "model") = nullptr;
    *model = new sc_model(graph, options);
  });
}

void sc_model_destroy(sc_model* model) { delete model; }

const sc_graph* sc_model_graph(const sc_model* model) {
  return model != nullptr ? &model->graph() : nullptr;
}

const char* sc_model_metadata(const sc_model* model, const char* key) {
  if (model == nullptr || key == nullptr) return nullptr;
  const auto found = model->notes().metadata.find(key);
  return found != model->notes().metadata.end() ? found->second.c_str() : nullptr;
}

const sc_tensor* sc_model_declaration(const sc_model* model, const char* name) {
  if (model == nullptr || name == nullptr) return nullptr;
  const auto found = model->notes().declarations.find(name);
  return found != model->notes().declarations.end() ? &found->second.tensor : nullptr;
}

sc_status sc_model_describe_output(sc_model* model, const sc_tensor* inputs, int64_t index,
                                   sc_tensor* output, sc_error* error) {
  return status_of(error, [&] {
    const sc_tensor found = given(model, "model")->plan_for(inputs)->output(index);
    call_or_throw(write_sized<sc_tensor>, found, "output", output);
  });
}

sc_status sc_model_run(sc_model* model, const sc_tensor* inputs, void* const* outputs,
                       sc_error* error) {
  return status_of(error, [&] {
    const auto plan = given(model, "model")->plan_for(inputs);
    model->run(*plan, inputs, outputs);
  });
}
