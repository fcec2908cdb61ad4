// Any number of cores, simulated on one thread.
//
// A call of parallel_for() takes as long as its longest task, plus a fixed cost, and all else is
// serial. Nothing is charged for the memory that real cores share, so the figures are a ceiling.
#pragma once

#include <specconv/base.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <deque>
#include <utility>
#include <vector>

// Leaves out the time for which the thread was not running. The clock that knows that is slow to
// read, so it only sets a limit to what the quick one says.
class Stopwatch {
 public:
  void start() {
    running_ = now(CLOCK_THREAD_CPUTIME_ID);
    real_ = now(CLOCK_MONOTONIC);
  }
  double seconds() const {
    const double real = now(CLOCK_MONOTONIC) - real_;
    return std::min(real, now(CLOCK_THREAD_CPUTIME_ID) - running_);
  }

 private:
  static double now(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  }

  double running_ = 0, real_ = 0;
};

class SimulatedCores {
 public:
  static constexpr double kCallSeconds = 2e-6;  // to start the threads, and for all to meet again

  // The simulated time of run(context), of which it makes several. Noise only ever adds time, so
  // each stretch of a run counts at its quickest.
  template <class Run>
  double seconds_of(sc_context context, int runs, const Run& run) {
    context.parallel_for = [](void*, int32_t count, sc_task task, void* argument) {
      the().parallel_for(count, task, argument);
    };
    context.should_stop = [](void*) { return the().give_way(), 0; };
    std::vector<double> quickest;
    first_legs_.clear();
    for (int i = 0; i < runs; ++i) {
      stretches_.clear();
      calls_ = tasks_ = 0;
      watch_.start();
      run(context);
      end_stretch(watch_.seconds());
      if (i == 0) quickest = stretches_;
      std::ranges::transform(quickest, stretches_, quickest.begin(), std::ranges::min);
    }
    double total = 0;
    for (const double seconds : quickest) total += seconds;
    return total;
  }

  // Of parallel_for(), in the latest run.
  std::size_t calls() const { return calls_; }

  // A context's clock takes no argument, so there is only one.
  static SimulatedCores& the() {
    static SimulatedCores cores;
    return cores;
  }
  static double clock() {
    SimulatedCores& cores = the();
    if (cores.running_ != nullptr)
      return cores.elapsed_ + cores.running_->seconds + cores.watch_.seconds();
    cores.end_stretch(cores.watch_.seconds());
    cores.watch_.start();
    return cores.elapsed_;
  }

 private:
  // Each task has a stack of its own, so that it can be left halfway.
  struct Fiber {
    ucontext_t state;
    std::vector<char> stack = std::vector<char>(1 << 18);
    int32_t number = 0;
    double seconds = 0;
    double* first_leg = nullptr;  // null once that has ended
  };

  void end_stretch(double seconds) {
    stretches_.push_back(seconds);
    elapsed_ += seconds;
  }

  void parallel_for(int32_t count, sc_task task, void* argument) {
    end_stretch(watch_.seconds());
    ++calls_;
    task_ = task;
    argument_ = argument;
    fibers_.resize(std::max<std::size_t>(fibers_.size(), count));
    first_legs_.resize(std::max(first_legs_.size(), tasks_ + count), INFINITY);
    std::vector<Fiber*> unfinished;
    for (int32_t i = 0; i < count; ++i) unfinished.push_back(start(i));
    double longest = 0;
    while (!unfinished.empty()) {
      const auto furthest_behind = std::ranges::min_element(unfinished, {}, &Fiber::seconds);
      Fiber* const fiber = running_ = *furthest_behind;
      swapcontext(&scheduler_, &fiber->state);
      if (running_ != nullptr) continue;
      longest = std::max(longest, fiber->seconds);
      unfinished.erase(furthest_behind);
    }
    end_stretch(longest + kCallSeconds);
    watch_.start();
  }

  Fiber* start(int32_t number) {
    Fiber& fiber = fibers_[number];
    fiber.number = number;
    fiber.seconds = 0;
    fiber.first_leg = &first_legs_[tasks_++];
    getcontext(&fiber.state);
    fiber.state.uc_stack = {
        .ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
    fiber.state.uc_link = &scheduler_;
    makecontext(
        &fiber.state, [] { the().run_task(); }, 0);
    return &fiber;
  }

  void run_task() {
    watch_.start();
    task_(argument_, running_->number);
    end_leg();
    running_ = nullptr;
  }

  // Until a task first gives way, it does the same work in every run.
  void end_leg() {
    running_->seconds += watch_.seconds();
    if (double* const quickest = std::exchange(running_->first_leg, nullptr))
      running_->seconds = *quickest = std::min(*quickest, running_->seconds);
  }

  // A worker asks should_stop() before it takes work on demand. The task that is furthest behind
  // goes on from there, so that the work goes to whoever would be free first.
  void give_way() {
    if (running_ == nullptr) return;
    end_leg();
    swapcontext(&running_->state, &scheduler_);
    watch_.start();
  }

  std::deque<Fiber> fibers_;
  ucontext_t scheduler_ = {};
  Fiber* running_ = nullptr;
  sc_task task_ = nullptr;
  void* argument_ = nullptr;
  std::vector<double>
      stretches_;       // calls, and the serial time between calls and readings of clock()
  double elapsed_ = 0;  // simulated, in all stretches that have ended
  std::vector<double> first_legs_;  // of every task, at their quickest
  std::size_t calls_ = 0, tasks_ = 0;
  Stopwatch watch_;
};
