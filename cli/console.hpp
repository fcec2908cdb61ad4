// What the command says. Results go to standard output, and everything else to standard error.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "host/threads.hpp"

namespace specconv::cli {

using host::seconds_now;

// Users' names, without the control characters that would break a line or steer the terminal.
std::string printable(std::string text);

void print_json(const nlohmann::json& line);
void note(const std::string& message);

// One line that is redrawn on a terminal. Elsewhere it stays silent.
class ProgressBar {
 public:
  ProgressBar(std::int64_t first_step, std::int64_t steps);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  bool is_due() const;
  void draw(std::int64_t step, const std::string& detail);
  void clear();

  // Such as "1:05", by the pace so far.
  std::string time_left(std::int64_t step) const;

 private:
  std::int64_t first_step_, steps_;
  double started_, drawn_ = 0;
  bool on_terminal_, visible_ = false;
};

}  // namespace specconv::cli
