// The core's only way to use threads: the caller's parallel_for.
#pragma once

#include <specconv/base.h>

#include "base/arithmetic.hpp"
#include "base/isa.hpp"

namespace specconv {

// As share_of(), with the larger parts spread out, so that runs of parts are nearly equal too.
constexpr Range spread_share_of(Index count, Index part, Index parts) {
  return {static_cast<Index>(std::int64_t{count} * part / parts),
          static_cast<Index>(std::int64_t{count} * (part + 1) / parts)};
}

// Two workers divide almost any work evenly. More need finer cuts, whose code is left out of a
// small device's flash.
constexpr bool are_many(Index workers) { return !is_built(SC_ISA_SCALAR) && workers > 2; }

// For work that is worth sharing. Each doubling of the workers adds the same time to a barrier, so
// they double while their shares take longer than that. Both times are in any one unit.
template <class N>
constexpr int workers_worth(N work, N barrier_growth, int threads) {
  int workers = 2;
  while (workers < threads && work > barrier_growth * workers) workers *= 2;
  return lesser(workers, threads);
}

// Work that goes to whoever is free, for as long as the caller does not want the run stopped.
struct CommonWork {
  Range numbers;
  int (*should_stop)(void* argument);  // as in sc_context
  void* stop_argument;
};

// The numbers that fall to one worker: its own run of them, then what it takes from a common one.
class WorkQueue {
 public:
  static constexpr Index kEmpty = -1;

  WorkQueue(Range own, CommonWork& common) : own_(own), common_(common) {}

  Index next() {
    if (own_.size() > 0) return own_.begin++;
    Range& left = common_.numbers;
    // All cores can read a cache line at once, but they must take turns to write it.
    if (__atomic_load_n(&left.begin, __ATOMIC_RELAXED) >= left.end) return kEmpty;
    if (common_.should_stop != nullptr && common_.should_stop(common_.stop_argument) != 0)
      return kEmpty;
    const Index taken = __atomic_fetch_add(&left.begin, 1, __ATOMIC_RELAXED);
    return taken < left.end ? taken : kEmpty;
  }

  // If so, the number after it is another worker's.
  bool is_last_of_its_own(Index number) const { return number + 1 == own_.end; }

 private:
  Range own_;
  CommonWork& common_;
};

// Cores differ in speed, so the last of the work can wait for whoever is free. That is only for
// work whose result does not depend on who does it.
enum class Assignment { kFixed, kLastQuarterOnDemand };

// A fixed number of workers. Results do not depend on how many threads really run.
class Team {
 public:
  Team(const sc_context& context, int workers)
      : parallel_for_(context.parallel_for),
        pool_(context.pool),
        should_stop_(context.should_stop),
        stop_argument_(context.stop_argument),
        workers_(workers) {}

  // One worker of a larger team, on its own.
  static Team alone(int worker) { return Team(worker); }

  int size() const { return workers_; }

  // Calls body(worker, range) on each worker's share of [0, count), unless that is empty.
  template <class Body>
  void split(Index count, const Body& body) const {
    const auto parts = static_cast<int>(lesser<Index>(workers_, count));
    auto run_part = [&](int part) { body(first_worker_ + part, share_of(count, part, parts)); };
    if (parts > 1 && parallel_for_ != nullptr) {
      const sc_task task = [](void* argument, int32_t part) {
        (*static_cast<decltype(run_part)*>(argument))(part);
      };
      parallel_for_(pool_, parts, task, &run_part);
    } else {
      for (int part = 0; part < parts; ++part) run_part(part);
    }
  }

  // Calls body(worker, queue) on each worker that gets some of [0, count).
  template <class Body>
  void distribute(Index count, Assignment assignment, const Body& body) const {
    const Index held_back =
        assignment == Assignment::kFixed || workers_ == 1 ? 0 : count / workers_ / 4 * workers_;
    distribute(count, held_back, body);
  }

  // The same, with so many of the last numbers for whoever is free.
  template <class Body>
  void distribute(Index count, Index held_back, const Body& body) const {
    CommonWork common{{count - held_back, count}, should_stop_, stop_argument_};
    split(count - held_back, [&](int worker, Range own) { body(worker, WorkQueue(own, common)); });
  }

 private:
  explicit Team(int worker) : first_worker_(worker) {}

  sc_parallel_for parallel_for_ = nullptr;
  void* pool_ = nullptr;
  int (*should_stop_)(void* argument) = nullptr;
  void* stop_argument_ = nullptr;
  int workers_ = 1;
  int first_worker_ = 0;
};

}  // namespace specconv
