// Between a graph and the records of formats/graph.hpp.
#pragma once

#include <string>
#include <string_view>

#include "host/model/owned_graph.hpp"

namespace specconv::enclave {

template <class Record>
std::string_view bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

std::string graph_records(const sc_graph& graph);

// The first `count` graphs of the records.
std::vector<host::OwnedGraph> read_graphs(std::string_view records, std::size_t count);

}  // namespace specconv::enclave
