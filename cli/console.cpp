#include "console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "io/json.hpp"

namespace specconv::cli {

std::string printable(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return text;
}

void print_json(const nlohmann::json& line) {
  fmt::print("{}\n", io::json_text(line));
  std::fflush(stdout);
}

// Not fmt::print, which throws: a run must still save after its terminal has gone.
void note(const std::string& message) { std::fprintf(stderr, "%s\n", printable(message).c_str()); }

ProgressBar::ProgressBar(std::int64_t first_step, std::int64_t steps)
    : first_step_(first_step),
      steps_(steps),
      started_(seconds_now()),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

bool ProgressBar::is_due() const { return on_terminal_ && seconds_now() - drawn_ > 0.1; }

std::string ProgressBar::time_left(std::int64_t step) const {
  const double pace = (seconds_now() - started_) / static_cast<double>(step - first_step_);
  const std::int64_t seconds = std::llround(pace * static_cast<double>(steps_ - step));
  if (seconds < 3600) return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

void ProgressBar::draw(std::int64_t step, const std::string& detail) {
  constexpr std::int64_t kWidth = 16;
  std::string line =
      fmt::format("[{:<{}}] {:3}%  {}  {} left", std::string(kWidth * step / steps_, '#'), kWidth,
                  100 * step / steps_, detail, time_left(step));
  // A line that wraps cannot be redrawn.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    line = line.substr(0, size.ws_col - 1U);
  }
  std::fprintf(stderr, "\r%s\x1b[K", line.c_str());
  drawn_ = seconds_now();
  visible_ = true;
}

void ProgressBar::clear() {
  if (std::exchange(visible_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace specconv::cli
