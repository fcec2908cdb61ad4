#include "host/schedule_timing.hpp"

#include <specconv/host.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <limits>
#include <map>
#include <new>
#include <random>
#include <span>
#include <tuple>

#include "conv/passes.hpp"

namespace specconv::host {
namespace {

using conv::AnySweepPlan;

template <class T>
class Stopwatch {
 public:
  explicit Stopwatch(const sc_conv_plan& plan) : plan_(plan) {
    const conv::Problem& problem = plan.problem;
    const auto needed_by = [&](sc_passes passes, const conv::TensorLayout& layout) {
      return (plan.passes & passes) != 0 ? make_tensor(layout) : nullptr;
    };
    tensors_.input = needed_by(SC_PASS_FORWARD | SC_PASS_WEIGHT_GRAD, problem.input);
    tensors_.weight = make_tensor(problem.weight);
    tensors_.output = needed_by(SC_PASS_FORWARD, problem.output);
    tensors_.output_grad = needed_by(SC_PASS_INPUT_GRAD | SC_PASS_WEIGHT_GRAD, problem.output_grad);
    tensors_.input_grad = needed_by(SC_PASS_INPUT_GRAD, problem.input_grad);
    tensors_.weight_grad = needed_by(SC_PASS_WEIGHT_GRAD, problem.weight_grad);
  }

  double best_of(int runs, const AnySweepPlan& sweep) {
    const sc_passes passes = passes_of(sweep);
    plan_.passes = passes;
    plan_.forward = plan_.input_grad = AnySweepPlan();
    (passes == SC_PASS_FORWARD ? plan_.forward : plan_.input_grad) = plan_.weight_grad = sweep;
    plan_.shares_gradients = true;
    sc_context context = SC_CONTEXT_INIT;
    if (sc_host_context(conv::workspace_bytes_of(plan_, *sweep), &context, nullptr) != SC_OK) {
      throw std::bad_alloc();
    }
    if (sweep->request.has_prepared_weights) {
      prepared_.resize(conv::prepared_bytes(plan_));
      conv::prepare(plan_, tensors_.weight, prepared_.data(), context);
      tensors_.prepared = prepared_.data();
    }
    std::chrono::duration<double> best = std::chrono::hours(1000);
    for (int run = 0; run < runs; ++run) {
      const auto start = std::chrono::steady_clock::now();
      conv::run_passes(plan_, passes, tensors_, context);
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  }

 private:
  T* make_tensor(const conv::TensorLayout& layout) {
    Range span{0, 1};
    for (int a = 0; a < conv::kTensorAxes; ++a) {
      const Index reach = (layout.size[a] - 1) * layout.stride[a];
      (reach < 0 ? span.begin : span.end) += reach;
    }
    std::vector<T>& values = storage_.emplace_back(span.size() + kCacheLineBytes);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(i % 64) - T(31.5);
    if (bytes_of(plan_.problem.dtype) == 2) {
      // Ordinary fractions of both signs, in either 16-bit type.
      const std::span halves(reinterpret_cast<Float16*>(values.data()), 2 * values.size());
      for (std::size_t i = 0; i < halves.size(); ++i)
        halves[i] = {static_cast<std::uint16_t>(0x3E00 + i % 61 + (i % 7 < 3 ? 0x8000 : 0))};
    }
    return reinterpret_cast<T*>(align_to_line(values.data())) - span.begin;
  }

  sc_conv_plan plan_;
  sc_conv_tensors tensors_ = SC_CONV_TENSORS_INIT;
  std::vector<std::vector<T>> storage_;
  std::vector<std::byte> prepared_;
};

// Rounds are interleaved, and each sweep keeps its best, since noise only ever adds time.
template <class T>
std::vector<double> time_in_rounds(const sc_conv_plan& plan,
                                   const std::vector<AnySweepPlan>& sweeps, double budget_seconds) {
  Stopwatch<T> stopwatch(plan);
  const double round_seconds =
      stopwatch.best_of(2, sweeps.front()) * static_cast<double>(sweeps.size());
  const int runs = static_cast<int>(std::clamp(budget_seconds / round_seconds, 2.0, 200.0));
  const int runs_in_a_row = runs >= 4 ? 2 : 1;  // a short sweep is timed with warm caches
  std::vector<double> best(sweeps.size(), std::numeric_limits<double>::infinity());
  for (int run = 0; run < runs; run += runs_in_a_row) {
    for (std::size_t i = 0; i < sweeps.size(); ++i) {
      best[i] = std::min(best[i], stopwatch.best_of(runs_in_a_row, sweeps[i]));
    }
  }
  return best;
}

}  // namespace

sc_passes passes_of(const AnySweepPlan& sweep) {
  const conv::Request& request = sweep->request;
  const sc_passes destination = request.sweep.is_forward() ? SC_PASS_FORWARD : SC_PASS_INPUT_GRAD;
  return (request.wants_destination ? destination : 0) |
         (request.wants_gradient ? SC_PASS_WEIGHT_GRAD : 0);
}

std::string describe(const AnySweepPlan& sweep) {
  constexpr const char* kLanes[] = {"channels", "groups", "patches"};
  constexpr const char* kSharing[] = {"slices", "blocks", "stages"};
  const conv::Schedule& s = sweep->schedule;
  char text[320];
  std::snprintf(text, sizeof text,
                "%u %s %s %s tile %tdx%tdx%td patch %tdx%tdx%td block %td slice %tdx%td %s/%d",
                passes_of(sweep), sweep->request.sweep.is_forward() ? "forward" : "backward",
                sweep->solver->name, kLanes[static_cast<int>(s.lanes)], s.tile[0], s.tile[1],
                s.tile[2], s.patch_tiles[0], s.patch_tiles[1], s.patch_tiles[2], s.block_patches,
                s.slice_bundles, s.slice_destinations, kSharing[static_cast<int>(s.sharing)],
                s.workers);
  const conv::Request::Copies& copies = sweep->request.copies;
  const bool has_copies = copies.source || copies.destination || copies.cotangent;
  return std::string(text) + (s.parts > 1 ? " parts " + std::to_string(s.parts) : "") +
         (sweep->has_narrow_products() ? " pairs" : "") + (has_copies ? " copies" : "");
}

std::vector<AnySweepPlan> list_sweeps(const sc_conv_problem* problem,
                                      const sc_conv_options& options, sc_conv_plan& plan) {
  std::vector<AnySweepPlan> sweeps;
  const auto collect = [](void* state, const AnySweepPlan& sweep) {
    static_cast<decltype(sweeps)*>(state)->push_back(sweep);
    return sweep->cycles;
  };
  if (conv::make_plan(problem, &options, {collect, &sweeps}, plan, nullptr) != SC_OK) return {};
  return sweeps;
}

std::vector<AnySweepPlan> shortlisted(const std::vector<AnySweepPlan>& sweeps,
                                      Shortlist shortlist) {
  std::multimap<double, const AnySweepPlan*> by_estimate;
  for (const AnySweepPlan& sweep : sweeps) by_estimate.emplace(sweep->cycles, &sweep);
  std::map<std::tuple<const conv::Solver*, conv::Lanes, conv::Sharing>, int> kinds_seen;
  std::map<std::tuple<const conv::Solver*, conv::Lanes, Index, Index, Index>, int> tilings_seen;
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the list should repeat
  std::multimap<double, const AnySweepPlan*> by_interest;
  for (const auto& [cycles, sweep] : by_estimate) {
    const double excess = cycles / by_estimate.begin()->first - 1;
    if (excess > shortlist.spread - 1) break;
    // The model errs most between kinds of schedule and between tilings, so their best go first.
    const conv::Schedule& s = (*sweep)->schedule;
    const conv::Solver* solver = (*sweep)->solver;
    const int kin = kinds_seen[{solver, s.lanes, s.sharing}]++;
    const int twins = tilings_seen[{solver, s.lanes, s.tile[0], s.tile[1], s.tile[2]}]++;
    const double luck = kin == 0 ? 0.02 : static_cast<double>(random() % 1000) / 1000;
    const double dullness = (0.1 + excess) * luck * (twins == 0 ? 0.3 : 1 + 0.1 * twins);
    by_interest.emplace(by_interest.empty() ? -1 : dullness, sweep);
  }
  std::vector<AnySweepPlan> kept;
  for (const auto& [dullness, sweep] : by_interest) {
    if (kept.size() < shortlist.count) kept.push_back(*sweep);
  }
  return kept;
}

std::vector<double> time_sweeps(const sc_conv_plan& plan, const std::vector<AnySweepPlan>& sweeps,
                                double budget_seconds) {
  if (sweeps.empty()) return {};
  const auto time =
      plan.problem.dtype != SC_FLOAT64 ? time_in_rounds<float> : time_in_rounds<double>;
  return time(plan, sweeps, budget_seconds);
}

}  // namespace specconv::host
