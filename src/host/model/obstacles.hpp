// The reasons why a graph cannot run, gathered into one message.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "host/model/error.hpp"

namespace specconv::host {

class Obstacles {
 public:
  void add_missing(std::string_view op) { missing_.emplace(op); }
  // Such as ("layer", "up", ": Resize with ..."). A cause is told once, for its first subject.
  void add(std::string_view kind, std::string_view name, const std::string& cause);

  ModelError error(sc_status status) const;

 private:
  struct Group {
    std::string kind, name, cause;
    std::int64_t others = 0;
  };

  // One for each obstacle, with what joins it to the last.
  std::vector<std::string> phrases(std::size_t most_name_bytes) const;

  std::set<std::string> missing_;
  std::vector<Group> groups_;
  std::map<std::string, std::size_t> group_by_cause_;
};

}  // namespace specconv::host
