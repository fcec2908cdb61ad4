// What the provider took of one session's model, and the time there. It outlives the session.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>

#include "host/forks.hpp"

namespace specconv::provider {

class Ledger {
 public:
  struct Entry {
    std::string last_output;
    std::int64_t nodes = 0, convolutions = 0;
    std::atomic<std::int64_t> calls = 0, calls_handed_back = 0;
    std::atomic<double> seconds = 0, planning_seconds = 0;  // the first includes the second
  };

  static std::shared_ptr<Ledger> open();
  // Of the latest sessions, the oldest first.
  static std::string report_of_all();

  void set_title(std::string title);
  Entry& add_part(std::string last_output, std::int64_t nodes, std::int64_t convolutions);

 private:
  std::string text() const;

  std::string title_;
  std::deque<Entry> entries_;
};

}  // namespace specconv::provider
