#include "ops/primitives/weight_store.hpp"

#include <utility>

#include "base/failure.hpp"
#include "base/prefetch.hpp"
#include "conv/passes.hpp"

namespace specconv::graph {
namespace {

// What it costs when preparing makes a layer's weights larger. The solvers' own counts see one
// layer, whose weights stay in the last cache. Those of a whole network come from main memory in
// every run. Beyond that, each added megabyte must save a hundredth of the layer's time.
constexpr conv::GrowthPrice kGrowthPrice = {.cycles_per_line = 10, .share_per_byte = 0.01 / 1e6};

// A further form of a layer's weights must be this many times as fast as any that it has.
constexpr double kLeastGain = 1.25;

// Two sizes are near if neither has over so many times the arithmetic of the other. The ratio is
// narrower for a layer that runs for longer than a search takes.
constexpr double kNearRatio = 3, kNarrowNearRatio = 1.5, kSearchCycles = 2e5;

// A schedule no longer suits a near size if it takes this much longer than its arithmetic explains,
// as when an image just outgrows the one tile that covered it.
constexpr double kMostSlowdown = 1.3;

// Fibonacci hashing: the top bits are the well mixed ones. No two addresses have the same hash.
std::uint64_t hash_of(const void* address) {
  constexpr std::uint64_t kTwoTo64OverGoldenRatio = 0x9e3779b97f4a7c15;
  return reinterpret_cast<std::uintptr_t>(address) * kTwoTo64OverGoldenRatio;
}

const conv::AnySweepPlan& sweep_of(const sc_conv_plan& plan) {
  return plan.result_pass == SC_PASS_FORWARD ? plan.forward : plan.input_grad;
}

std::int64_t prepared_bytes_of(const sc_conv_plan& plan) {
  return static_cast<std::int64_t>(conv::prepared_bytes(plan));
}

// Whether the weights outlive the plan, and so have the same address in the next one.
bool is_lasting(const ConvJob& job) { return job.weights.place.owner->place.is_borrowed; }

sc_status out_of_memory(sc_error* error) {
  return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for prepared weights";
}

sc_status make_plan(const ConvJob& job, bool prepares, conv::Judge judge, sc_conv_plan& plan,
                    sc_error* error = nullptr) {
  sc_conv_options options = job.options;
  judge.needs_refit = job.needs_refit;
  if (prepares) {
    options.flags |= SC_CONV_PREPARED;
    judge.growth_price = kGrowthPrice;
    judge.growth_price.cycles_per_line /= static_cast<double>(job.runs);
    if (judge.model != nullptr) judge.growth_price.share_per_byte = 0;  // that memory is spent
  }
  return conv::make_plan(&job.problem, &options, judge, plan, error, &job.types);
}

// What a layer's best schedule mostly depends on.
struct Circumstances {
  double terms = 0;  // in proportion to the arithmetic
  int threads = 0;
  bool has_constant_weights = false, reads_channels_last = false, writes_channels_last = false;
  sc_dtype input_type = 0, output_type = 0;
  bool needs_refit = false;

  static Circumstances of(const ConvJob& job, bool has_constant_weights) {
    const sc_conv_problem& problem = job.problem;
    auto terms = static_cast<double>(job.weights.shape.elements());
    terms *= static_cast<double>(problem.input_shape[0]);
    for (int a = 0; a < problem.rank; ++a) terms *= static_cast<double>(problem.input_shape[2 + a]);
    return {terms,
            job.options.machine->threads,
            has_constant_weights,
            problem.input.strides[1] == 1,
            problem.output.strides[1] == 1,
            job.types.input,
            job.types.output,
            job.needs_refit};
  }

  bool are_within(double ratio, Circumstances other) const {
    const double others = std::exchange(other.terms, terms);
    return other == *this && terms <= ratio * others && others <= ratio * terms;
  }
  bool operator==(const Circumstances&) const = default;
};

}  // namespace

// What one search found.
struct WeightStore::Choice {
  Circumstances circumstances;
  Choice* next = nullptr;
  PreparedWeights* prepared = nullptr;  // null unless plans share them
  conv::AnySweepPlan sweep = {};

  sc_status adapt_to(const ConvJob& job, sc_conv_plan& plan, sc_error* error) const {
    return make_plan(job, sweep->request.has_prepared_weights,
                     {.model = &*sweep, .stays_near_model = true}, plan, error);
  }

  // If so, `plan` is this choice, adapted to the job.
  bool suits(const ConvJob& job, const Circumstances& now, sc_conv_plan& plan) const {
    const double ratio = sweep->cycles > kSearchCycles ? kNarrowNearRatio : kNearRatio;
    if (!now.are_within(ratio, circumstances) || adapt_to(job, plan, nullptr) != SC_OK)
      return false;
    const double growth = greater(now.terms / circumstances.terms, 1.0);
    return sweep_of(plan)->cycles <= kMostSlowdown * growth * sweep->cycles;
  }
};

struct WeightStore::Form {
  std::uint64_t number = 0;
  PreparedWeights* prepared = nullptr;
  Form* next = nullptr;
};

// A node of a tree that branches on the bits of its keys' hashes.
struct WeightStore::Layer {
  const void* key = nullptr;
  Layer* branches[2] = {};
  Choice* choices = nullptr;  // the oldest first
  Layer* follower = nullptr;  // in the latest plan
  Form* forms = nullptr;
};

WeightStore::Layer* WeightStore::layer_of(const void* key) {
  if (latest_ != nullptr && latest_->follower != nullptr && latest_->follower->key == key)
    return latest_->follower;
  Layer** link = &layers_;
  for (std::uint64_t bits = hash_of(key); *link != nullptr; bits <<= 1) {
    if ((*link)->key == key) return *link;
    link = &(*link)->branches[bits >> 63];
  }
  *link = heap_.make<Layer>();
  if (*link != nullptr) (*link)->key = key;
  return *link;
}

sc_status WeightStore::plan(const ConvJob& job, const void* constant, sc_conv_plan& plan,
                            PreparedWeights*& prepared, sc_error* error) {
  Layer* const layer = layer_of(is_lasting(job) ? constant : job.name);
  if (layer == nullptr) return out_of_memory(error);
  if (latest_ != nullptr) latest_->follower = layer;
  latest_ = layer;
  if (const Layer* const next = layer->follower) prefetch(next->choices), prefetch(next->follower);

  // Choices are only ever appended, so the first that suits a job stays the first.
  const Circumstances now = Circumstances::of(job, constant != nullptr);
  Choice** link = &layer->choices;
  while (*link != nullptr && !(*link)->suits(job, now, plan)) link = &(*link)->next;
  if (*link == nullptr) {
    Choice choice{now};
    SPECCONV_TRY(choose(job, *layer, choice, plan, error));
    // Weights that change their shape with the input would add a choice for every size.
    const bool is_fleeting =
        constant != nullptr && !is_lasting(job) && layer->choices != nullptr &&
        layer->choices->sweep->request.weight.elements() != choice.sweep->request.weight.elements();
    if (!is_fleeting) {
      *link = heap_.make<Choice>();
      if (*link == nullptr) return out_of_memory(error);
      **link = choice;
      // As the same job would the next time.
      SPECCONV_TRY((*link)->adapt_to(job, plan, error));
    }
  }

  prepared = *link != nullptr ? (*link)->prepared : nullptr;
  const std::int64_t bytes = prepared_bytes_of(plan);
  const conv::SweepPlan& sweep = *sweep_of(plan);
  const bool needs_own =
      prepared == nullptr && sweep.request.has_prepared_weights && sweep.prepared_bytes > 0;
  if (needs_own && has_room_for(bytes)) {
    prepared = make_room_for(bytes, /*is_shared=*/false);
    if (prepared == nullptr) return out_of_memory(error);
  }
  has_unprepared_ = has_unprepared_ || (prepared != nullptr && !prepared->is_ready);
  return SC_OK;
}

sc_status WeightStore::find_form(const Value& weights, const void* constant, std::uint64_t number,
                                 std::int64_t bytes, PreparedWeights*& prepared, sc_error* error) {
  const Value& owner = *weights.place.owner;
  const bool is_shared =
      owner.place.is_borrowed && owner.shape.elements() == weights.shape.elements();
  Layer* const layer = is_shared ? layer_of(constant) : nullptr;
  if (is_shared && layer == nullptr) return out_of_memory(error);
  prepared = nullptr;
  for (const Form* form = is_shared ? layer->forms : nullptr; form != nullptr; form = form->next) {
    if (form->number == number && form->prepared->bytes == bytes) prepared = form->prepared;
  }
  if (prepared == nullptr && has_room_for(bytes)) {
    prepared = make_room_for(bytes, is_shared);
    Form* const form = is_shared ? heap_.make<Form>() : nullptr;
    if (prepared == nullptr || (is_shared && form == nullptr)) return out_of_memory(error);
    if (is_shared) *form = {number, prepared, std::exchange(layer->forms, form)};
  }
  has_unprepared_ = has_unprepared_ || (prepared != nullptr && !prepared->is_ready);
  return SC_OK;
}

sc_status WeightStore::choose(const ConvJob& job, const Layer& layer, Choice& choice,
                              sc_conv_plan& plan, sc_error* error) {
  const auto leave_unprepared = [&]() -> sc_status {
    SPECCONV_TRY(make_plan(job, false, {}, plan, error));
    choice.sweep = sweep_of(plan);
    return SC_OK;
  };
  if (!choice.circumstances.has_constant_weights) return leave_unprepared();

  // The forms that the weights have already come first.
  double score = conv::kNever;
  for (const Choice* other = layer.choices; other != nullptr; other = other->next) {
    if (other->prepared == nullptr || other->prepared == choice.prepared) continue;
    if (make_plan(job, true, {.model = &*other->sweep, .score_to_beat = score}, plan) != SC_OK)
      continue;
    choice.sweep = sweep_of(plan);
    choice.prepared = other->prepared;
    score = choice.sweep->score;
  }
  if (choice.prepared == nullptr) {
    SPECCONV_TRY(make_plan(job, true, {}, plan, error));
    if (!has_room_for(prepared_bytes_of(plan))) return leave_unprepared();
  } else if (make_plan(job, true, {.score_to_beat = score / kLeastGain}, plan) != SC_OK ||
             !has_room_for(prepared_bytes_of(plan))) {
    return SC_OK;
  }

  choice.sweep = sweep_of(plan);
  choice.prepared = nullptr;
  if (!is_lasting(job) || !conv::can_share_prepared(*choice.sweep)) return SC_OK;
  choice.prepared = make_room_for(prepared_bytes_of(plan), /*is_shared=*/true);
  return choice.prepared != nullptr ? sc_status{SC_OK} : out_of_memory(error);
}

PreparedWeights* WeightStore::make_room_for(std::int64_t bytes, bool is_shared) {
  Heap& heap = is_shared ? heap_ : *plans_heap_;
  auto* const prepared = heap.make<PreparedWeights>();
  std::byte* const memory = heap.take(bytes);
  if (prepared == nullptr || memory == nullptr) return nullptr;
  *prepared = {memory, bytes, false};
  (is_shared ? bytes_ : plans_bytes_) += bytes;
  return prepared;
}

}  // namespace specconv::graph
