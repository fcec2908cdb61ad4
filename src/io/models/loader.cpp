// The functions of specconv/model.h that read files.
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

sc_status sc_model_load_bytes(const void* bytes, size_t count, const sc_graph_options* options,
                              sc_model** model, sc_error* error) {
  using namespace specconv;
  return host::status_of(error, [&] {
    *host::given(model, "model") = nullptr;
    const std::string_view file(static_cast<const char*>(host::given(bytes, "bytes")), count);
    *model = new sc_model(io::parse_graph(file), options);
  });
}
