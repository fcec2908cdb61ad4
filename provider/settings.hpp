// The provider's options.
#pragma once

#include <specconv/graph.h>

#include "runtime.hpp"

namespace specconv::provider {

struct Settings {
  Settings() = default;
  // Both throw std::invalid_argument for an unknown option or value.
  explicit Settings(const OrtSessionOptions& session);
  void set(std::string_view option, std::string_view value);

  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  int threads = 0;  // 0 if they must be counted
  bool takes_all = false;
  bool is_saving = false;  // the session writes its compiled nodes to a file, which ours cannot be
};

}  // namespace specconv::provider
