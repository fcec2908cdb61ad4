#include "ops/primitives/weight_store.hpp"

#include "base/failure.hpp"
#include "conv/passes.hpp"

namespace specconv::graph {
namespace {

// A second form of a layer's weights must save this much of its time, and all such forms together
// may add this much to the memory. One that is several times as fast is always made.
constexpr double kLeastGain = 1.1, kSureGain = 3;
constexpr std::int64_t kMostGrowthPercent = 15;

const conv::AnySweepPlan& sweep_of(const sc_conv_plan& plan) {
  return plan.result_pass == SC_PASS_FORWARD ? plan.forward : plan.input_grad;
}

}  // namespace

sc_status WeightStore::plan(const sc_conv_problem& problem, const conv::TensorTypes& types,
                            sc_conv_options options, const void* weights, bool outlive_plan,
                            sc_conv_plan& plan, PreparedWeights*& prepared, sc_error* error) {
  options.flags |= SC_CONV_PREPARED;
  SPECCONV_TRY(conv::make_plan(&problem, &options, {}, plan, error, &types));
  const conv::AnySweepPlan best = sweep_of(plan);
  const auto bytes = static_cast<std::int64_t>(conv::prepared_bytes(plan));
  const auto plan_like = [&](const PreparedWeights& held) {
    return conv::make_plan(&problem, &options, {.sharing_with = &*held.sweep}, plan, nullptr,
                           &types);
  };

  prepared = nullptr;
  double shared_cycles = 0;
  for (PreparedWeights* held = latest_; held != nullptr; held = held->next) {
    if (held->weights != weights || !conv::share_prepared(*best, *held->sweep)) continue;
    prepared = held;
    return SC_OK;
  }
  bool is_replanned = false;
  for (PreparedWeights* held = latest_; held != nullptr; held = held->next) {
    if (held->weights != weights) continue;
    is_replanned = true;
    if (plan_like(*held) != SC_OK) continue;
    if (prepared != nullptr && sweep_of(plan)->cycles >= shared_cycles) continue;
    prepared = held;
    shared_cycles = sweep_of(plan)->cycles;
  }

  const bool fits = bytes <= cap_bytes_ - bytes_ - plans_bytes_;
  if (prepared != nullptr) {
    const bool has_room =
        (repeated_bytes_ + bytes) * 100 < kMostGrowthPercent * (bytes_ - repeated_bytes_);
    const bool is_worth_room =
        fits && shared_cycles > (has_room ? kLeastGain : kSureGain) * best->cycles;
    if (!is_worth_room) return plan_like(*prepared);
    repeated_bytes_ += bytes;
  }
  if (!fits) options.flags &= ~std::uint32_t{SC_CONV_PREPARED};
  if (is_replanned || !fits)
    SPECCONV_TRY(conv::make_plan(&problem, &options, {}, plan, error, &types));
  if (!fits) return SC_OK;
  prepared = add(plan, weights, outlive_plan);
  if (prepared != nullptr) return SC_OK;
  return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for prepared weights";
}

PreparedWeights* WeightStore::add(const sc_conv_plan& plan, const void* weights,
                                  bool outlive_plan) {
  Heap& heap = outlive_plan ? heap_ : *plans_heap_;
  const auto bytes = static_cast<std::int64_t>(conv::prepared_bytes(plan));
  auto* const prepared = heap.make<PreparedWeights>();
  std::byte* const memory = heap.take(bytes);
  if (prepared == nullptr || memory == nullptr) return nullptr;
  *prepared = {weights, sweep_of(plan), memory, bytes, false, latest_};
  (outlive_plan ? bytes_ : plans_bytes_) += bytes;
  if (outlive_plan) latest_ = prepared;
  return prepared;
}

}  // namespace specconv::graph
