// Runs a planned graph. Nothing here checks an argument.
#pragma once

#include <utility>

#include "graph/frame.hpp"
#include "graph/plan.hpp"

namespace specconv::graph {

// If there are times, each step's is added to times[its label's number].
class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(double (*clock)(), double* times)
      : clock_(times != nullptr ? clock : nullptr),
        times_(times),
        start_(clock_ != nullptr ? clock_() : 0) {}

  // With all the time since the last charge.
  void charge(const Node& node) {
    if (clock_ == nullptr || node.label.number < 0) return;
    const double now = clock_();
    times_[node.label.number] += now - std::exchange(start_, now);
  }

 private:
  double (*clock_)() = nullptr;
  double* times_ = nullptr;
  double start_ = 0;
};

// In both, the context's workspace is only the scratch.
void prepare(const Plan& plan, const Arrays& arrays, sc_context context);
// False if the context asked for a stop, or there is a fault.
bool run(const Plan& plan, Range steps, const Arrays& arrays, const sc_context& context,
         Stopwatch stopwatch = {});

}  // namespace specconv::graph
