// The one function of specconv/model.h that reads files.
#include <specconv/model.h>

#include "host/model/error.hpp"
#include "host/model/model.hpp"
#include "io/models/graph.hpp"

sc_status sc_model_load(const char* path, const sc_graph_options* options, sc_model** model,
                        sc_error* error) {
  using namespace specconv;
  return host::status_of(error, [&] {
    *host::given(model, "model") = nullptr;
    *model = new sc_model(io::load_graph(host::given(path, "path")), options);
  });
}
