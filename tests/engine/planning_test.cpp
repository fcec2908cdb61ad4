// How a model plans a new size: from an earlier one, and out of the way of other threads.
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>

#include "conv/plan.hpp"
#include "summing_model.hpp"

namespace specconv::test {
namespace {

// Plans a layer of 3x3 on channels last, and counts the schedules that were weighed.
int schedules_weighed(sc_algorithm algorithm, std::int64_t side, const conv::SweepPlan* model,
                      sc_conv_plan& plan) {
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  problem.rank = 2;
  std::ranges::copy(Sizes{1, 64, side, side}, problem.input_shape);
  std::ranges::copy(Sizes{64, 64, 3, 3}, problem.weight_shape);
  problem.input.kind = problem.output.kind = SC_LAYOUT_CHANNELS_LAST;
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  options.passes = SC_PASS_FORWARD;
  options.flags = SC_CONV_PREPARED;
  options.algorithm = algorithm;
  int count = 0;
  const auto score = [](void* counter, const conv::AnySweepPlan& offered) {
    ++*static_cast<int*>(counter);
    return offered->cycles;
  };
  const conv::Judge judge{score, &count, model, /*stays_near_model=*/model != nullptr};
  EXPECT_EQ(conv::make_plan(&problem, &options, judge, plan, nullptr), SC_OK);
  return count;
}

TEST(NearSearch, WeighsFewSchedulesThatAllReadTheModelsWeights) {
  for (const sc_algorithm algorithm :
       {SC_ALGORITHM_AUTO, SC_ALGORITHM_DIRECT, SC_ALGORITHM_WINOGRAD, SC_ALGORITHM_FFT}) {
    SCOPED_TRACE(sc_algorithm_name(algorithm));
    sc_conv_plan first, next;
    const int all = schedules_weighed(algorithm, 40, nullptr, first);
    schedules_weighed(algorithm, 40, &*first.forward, next);
    EXPECT_EQ(next.forward->cycles, first.forward->cycles);
    EXPECT_LT(5 * schedules_weighed(algorithm, 47, &*first.forward, next), all);
    EXPECT_TRUE(conv::share_prepared(*first.forward, *next.forward));
  }
}

// A copy of the prices, on a page of its own. Once armed, it holds the next thread that reads it.
class PriceTrap {
 public:
  PriceTrap() {
    page = mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    new (page) sc_prices(conv::built_in_prices(SC_ISA_BASELINE));
    has_caught = is_released = false;
  }
  PriceTrap(const PriceTrap&) = delete;
  PriceTrap& operator=(const PriceTrap&) = delete;
  ~PriceTrap() {
    sigaction(SIGSEGV, &previous_, nullptr);
    munmap(page, bytes());
  }

  void arm() {
    struct sigaction hold = {};
    hold.sa_handler = [](int) {
      has_caught = true;
      while (!is_released) continue;
      mprotect(page, bytes(), PROT_READ);
    };
    sigaction(SIGSEGV, &hold, &previous_);
    mprotect(page, bytes(), PROT_NONE);
  }

  static inline void* page = nullptr;
  static inline std::atomic<bool> has_caught, is_released;

 private:
  static constexpr std::size_t bytes() { return sizeof(sc_prices); }

  struct sigaction previous_ = {};
};

TEST(Model, RunsAKnownSizeWhileAnotherThreadPlans) {
  PriceTrap trap;
  sc_machine machine = SC_MACHINE_INIT;
  machine.prices = static_cast<const sc_prices*>(PriceTrap::page);
  const SummingModel model(machine);
  const auto answers = [&](std::int64_t length) { return model.answers(length); };
  EXPECT_TRUE(answers(10));

  trap.arm();
  std::future<bool> at_new_size = std::async(std::launch::async, answers, 11);
  while (!PriceTrap::has_caught &&
         at_new_size.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready)
    continue;
  EXPECT_TRUE(PriceTrap::has_caught);
  std::future<bool> at_known_size = std::async(std::launch::async, answers, 10);
  EXPECT_EQ(at_known_size.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  PriceTrap::is_released = true;
  EXPECT_TRUE(at_known_size.get());
  EXPECT_TRUE(at_new_size.get());
}

}  // namespace
}  // namespace specconv::test
