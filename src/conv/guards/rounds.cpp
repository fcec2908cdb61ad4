#include "conv/guards/rounds.hpp"

#include <initializer_list>

#include "base/scalar.hpp"
#include "conv/channels.hpp"
#include "conv/elements.hpp"
#include "conv/guards/survey.hpp"
#include "conv/guards/terms.hpp"
#include "conv/planning/planner.hpp"

namespace specconv::conv {
namespace {

constexpr Kinds kAnyNumber = kind::kNegative | kind::kZero | kind::kPositive;

// A phase with fewer taps is padded with a zero, which would make NaN of an infinite source.
bool has_short_phases(const Sweep& sweep) {
  bool found = false;
  for (int a = 0; a < kAxes; ++a) {
    const SweepAxis& axis = sweep.axis[a];
    found |= axis.taps_of_phase(sweep.input_side().axis[a].phases - 1) < axis.taps;
  }
  return found;
}

// The rounds after the first, for one of a sweep's results: the destination or the gradient.
template <class T>
class LaterRounds {
  using View = kernels::View<T>;
  using Merge = kernels::Merge<T>;

 public:
  LaterRounds(const Run<T>& first, Operand factor) : first_(first), factor_(factor) {
    if (is_for_gradient()) {
      tensors_.destination = nullptr;
    } else {
      tensors_.weight_grad = nullptr;
    }
  }

  // Rounds that replace results come before those that add to them. NaN comes next, since it may
  // leave nothing for the rest to do.
  void run() const {
    const Kinds of_source = first_.findings.outliers_of(Operand::kSource);
    Kinds of_factor = first_.findings.outliers_of(factor_);
    if (is_for_gradient() && (of_source | of_factor) != 0 && try_adding_gradient_outliers(first_))
      return;
    const bool sums_terms = !is_for_gradient() && of_factor != 0 && has_few_weight_outliers(first_);
    if (sums_terms) of_factor = 0;
    if (has_windows()) {
      sum_digits();
      if ((of_source & kind::kHuge) != 0) redo_huge_windows();
    } else {
      add_nan_terms(Operand::kSource, of_source);  // with windows, the first round has set NaN
    }
    add_nan_terms(factor_, of_factor);
    add_huge_terms((of_source & kind::kHuge) != 0, (of_factor & kind::kHuge) != 0);
    if (has_windows() && error() * terms() < 0.25) {
      count_infinite_terms(of_source);
    } else {
      add_infinite_terms(Operand::kSource, of_source);
    }
    add_infinite_terms(factor_, of_factor);
    if (sums_terms) add_weight_outliers(first_);
  }

 private:
  bool is_for_gradient() const { return factor_ == Operand::kCotangent; }
  // Whether the solver knows what lies in each result's window.
  bool has_windows() const { return !is_for_gradient() && !plan_.solver->is_exact(); }
  double error() const { return plan_.solver->relative_error(plan_); }
  double terms() const {
    const Sweep& sweep = plan_.request.sweep;
    return real(sweep.source.virtual_channels()) * real(sweep.taps());
  }

  static View indicator(Kinds plus, Kinds minus = 0) {
    return {.form = View::kIndicator, .plus = plus, .minus = minus};
  }

  // Prepared weights have lost their outliers, so only rounds that want those gone may use them.
  void run(const Round<T>& round, bool with_prepared = false) const {
    SweepTensors<T> tensors = tensors_;
    if (!with_prepared) tensors.prepared = nullptr;
    plan_.solver->routines.of<T>().run({plan_, first_.kernels, tensors, first_.workspace,
                                        first_.context, round, first_.findings, first_.facts});
  }

  // Digits small enough that their sums can be rounded. Their sizes follow from the weights alone,
  // so that no sample's bits depend on another.
  void sum_digits() const {
    const int source_bits = lesser(first_.findings.bits_of_rough_sums(), kWholeBits);
    if (source_bits == 0) return;
    constexpr int kFewestBits = 4;  // that are worth a round
    const double largest_sum = 0.5 / error();
    const int weight_bits = bits_of(first_.facts->whole_peak);
    int source_step = bits_of(largest_sum / first_.facts->whole_total) - 1;
    int weight_step = weight_bits;
    if (source_step < kFewestBits) {
      const int room = bits_of(largest_sum / terms()) - 1;
      weight_step = clamped(room / 2, 1, weight_bits);
      const double total =
          lesser(first_.facts->whole_total, terms() * (power_of_two(weight_step) - 1));
      source_step = greater(bits_of(largest_sum / total) - 1, 1);
    }
    const auto digit = [](int low, int step) {
      return View{View::kDigit, static_cast<T>(power_of_two(low)),
                  static_cast<T>(power_of_two(low + step))};
    };
    for (int s = 0; s < source_bits; s += source_step) {
      for (int w = 0; w < weight_bits; w += weight_step) {
        run({.purpose = Purpose::kDigits,
             .source = digit(s, source_step),
             .factor = digit(w, weight_step),
             .merge = {.form = s + w == 0 ? Merge::kReplace : Merge::kAdd,
                       .scale = static_cast<T>(power_of_two(s + w)),
                       .rounds = true},
             .adds_bias = s + source_step >= source_bits && w + weight_step >= weight_bits,
             .only_marked_samples = true},
            weight_step == weight_bits);
      }
    }
  }

  View ordinary_band() const { return {View::kBand, 0, outlier_limit<T>(plan_)}; }

  // The values above the outlier limit, scaled down to lie below it.
  View huge_band() const {
    constexpr T kLargest = std::numeric_limits<T>::max();
    const T limit = outlier_limit<T>(plan_);
    return {View::kBand, limit, kLargest,
            static_cast<T>(1 / power_of_two(bits_of(kLargest / limit)))};
  }

  void redo_huge_windows() const {
    if (is_all_nan()) return;
    View source = huge_band();
    // Smaller values count for nothing beside a huge one, and their products would be subnormal.
    source.low = std::numeric_limits<T>::min() / source.scale * kernels::kWholeLimit<T>;
    run({.purpose = Purpose::kHugeSource,
         .source = source,
         .factor = ordinary_band(),
         .merge = {Merge::kReplace, 1 / source.scale},
         .adds_bias = true,
         .only_marked_samples = true},
        true);
  }

  void add_huge_terms(bool in_source, bool in_factor) const {
    const auto add = [&](const View& source, const View& factor, bool of_marked) {
      if (is_all_nan()) return;
      run({.purpose = Purpose::kPlain,
           .source = source,
           .factor = factor,
           .merge = {Merge::kAdd, 1 / source.scale, 1 / factor.scale},
           .only_marked_samples = of_marked},
          factor.scale == 1);
    };
    if (in_source && !has_windows()) add(huge_band(), ordinary_band(), true);
    if (in_factor) add(ordinary_band(), huge_band(), is_for_gradient());
    if (in_source && in_factor) add(huge_band(), huge_band(), true);
  }

  // Adds `term` to each result in which a value of `operand` that is `own` meets one that is
  // `other`.
  void add_where_met(Operand operand, Kinds own, Kinds other, T term) const {
    if (is_all_nan()) return;
    const bool is_source = operand == Operand::kSource;
    run({.purpose = Purpose::kPlain,
         .source = indicator(is_source ? own : other),
         .factor = indicator(is_source ? other : own),
         .merge = {Merge::kAddWhereAny, term},
         .only_marked_samples = operand != Operand::kWeights});
  }

  void add_nan_terms(Operand operand, Kinds kinds) const {
    if ((kinds & kind::kNan) == 0) return;
    add_where_met(operand, kind::kNan, kAnyNumber | kind::kNan,
                  std::numeric_limits<T>::quiet_NaN());
  }

  // A zero counts as both signs, and the two infinities then add up to NaN.
  void add_infinite_terms(Operand operand, Kinds kinds) const {
    for (const Kinds own : {kind::kPlusInf, kind::kMinusInf}) {
      if ((kinds & own) == 0) continue;
      const T value = std::numeric_limits<T>::infinity() * (own == kind::kPlusInf ? 1 : -1);
      add_where_met(operand, own, kind::kZero | kind::kPositive, value);
      add_where_met(operand, own, kind::kZero | kind::kNegative, -value);
    }
  }

  // Does the work of add_infinite_terms() for the source in one round, where counts are exact.
  void count_infinite_terms(Kinds kinds) const {
    if ((kinds & kind::kInf) == 0 || is_all_nan()) return;
    run({.purpose = Purpose::kInfinities,
         .source = indicator(kind::kPlusInf, kind::kMinusInf),
         .factor = indicator(kind::kPositive, kind::kNegative),
         .merge = {Merge::kAdd},
         .only_marked_samples = true});
  }

  // Once training has diverged, all results are NaN, and no further round can change them.
  bool is_all_nan() const {
    const Request& request = plan_.request;
    return is_for_gradient()
               ? conv::is_all_nan(first_.kernels, request.weight_grad, tensors_.weight_grad)
               : conv::is_all_nan(first_.kernels, request.destination, tensors_.destination);
  }

  static constexpr int kWholeBits = std::numeric_limits<T>::digits;

  const Run<T>& first_;
  const SweepPlan& plan_ = first_.plan;
  Operand factor_;
  SweepTensors<T> tensors_ = first_.tensors;
};

// Whether later rounds will change the destination. An inexact solver sets NaN in the first.
bool needs_later_rounds(const SweepPlan& plan, const Findings& findings) {
  const Kinds settled = plan.solver->is_exact() ? 0 : kind::kNan;
  return (findings.outliers_of(Operand::kSource) & ~settled) != 0 ||
         findings.outliers_of(Operand::kWeights) != 0 || findings.bits_of_rough_sums() != 0;
}

// Returns null if the run needs no facts. Moves `tensors.prepared` on to the solver's part.
template <class T>
const WeightFacts* find_facts(const SweepPlan& plan, const kernels::Table<T>& table,
                              SweepTensors<T>& tensors, std::byte* memory, Findings& findings) {
  if (tensors.prepared == nullptr) {
    if (tensors.destination == nullptr || !needs_weight_facts(plan)) return nullptr;
    return survey_weights(table, plan.request, tensors.weight, memory);
  }
  const auto* facts = reinterpret_cast<const WeightFacts*>(tensors.prepared);
  findings.note_outliers(Operand::kWeights, facts->outliers);
  tensors.prepared += guard_prepared_bytes(plan);
  return facts;
}

// An exact solver needs no screen for the source's outliers, unless it multiplies them by padding.
template <class T>
Round<T> first_round(const SweepPlan& plan, const SweepTensors<T>& tensors) {
  return {.screens_source = !plan.solver->is_exact() || tensors.weight_grad != nullptr ||
                            has_short_phases(plan.request.sweep)};
}

template <class T>
void run_rounds(const SweepPlan& plan, const kernels::Table<T>& table, SweepTensors<T> tensors,
                const sc_context& context) {
  std::byte* const memory = align_to_line(context.workspace);
  const bool has_destination = tensors.destination != nullptr;
  Findings findings;
  const WeightFacts* const facts = find_facts(plan, table, tensors, memory, findings);
  Round<T> round = first_round(plan, tensors);
  Run<T> first{plan,    table, tensors,  memory + guard_workspace_bytes(plan),
               context, round, findings, facts};
  // Later rounds work on plain sums, so then the epilogue has to wait.
  const auto*& fused = first.tensors.epilogue;
  if (!plan.solver->has_epilogue || leaves_gaps(plan) || needs_later_rounds(plan, findings))
    fused = nullptr;
  plan.solver->routines.of<T>().run(first);
  if (!plan.request.is_oblivious) {
    const bool missed_outliers =
        !round.screens_source && (findings.outliers_of(Operand::kWeights) & kind::kInf) != 0;
    if (missed_outliers || (fused != nullptr && needs_later_rounds(plan, findings))) {
      round.screens_source |= missed_outliers;
      fused = nullptr;
      plan.solver->routines.of<T>().run(first);
    }
    if (has_destination) LaterRounds<T>(first, Operand::kWeights).run();
    if (tensors.weight_grad != nullptr) LaterRounds<T>(first, Operand::kCotangent).run();
  }
  if (tensors.epilogue != fused) {
    finish_results(table, plan.request.destination, typed<T>(tensors.destination),
                   *tensors.epilogue, Team(context, plan.request.machine.threads));
  }
}

// A plan for the gradient alone, in the same workspace.
bool plan_exact_gradient(const SweepPlan& plan, AnySweepPlan& exact) {
  Request request = plan.request;
  request.wants_destination = false;
  request.int16 = nullptr;
  return plan_sweep(request, {SC_ALGORITHM_DIRECT, plan.workspace_bytes, {}}, exact, nullptr) ==
         SC_OK;
}

template <class T>
void correct_gradient(const TensorLayout& layout, Kinds absent, T* gradient) {
  constexpr T kShift = kernels::kWholeLimit<T> * 3 / 4;  // leaves no room for a fraction
  for_each_element(layout, {0, layout.size[0]}, [&](const Position&, Index offset) {
    T& sum = gradient[offset];
    if ((absent & kind::kFractional) != 0) sum = (sum + kShift) - kShift;
    if ((absent & kind::kNegative) != 0 && sum < 0) sum = 0;
    if ((absent & kind::kPositive) != 0 && sum > 0) sum = 0;
  });
}

}  // namespace

Index most_guard_workspace_bytes(const Request& request) {
  return request.wants_destination && !request.is_oblivious ? weight_facts_bytes(request) : 0;
}

// A solver that needs the guards holds a whole filter, at 16 bits a tap or more. So a long filter's
// bits need not take room from the solvers that hold none.
Index cap_after_guards(const Request& request, Index cap_bytes) {
  const Index most = most_guard_workspace_bytes(request);
  const Index needless = most > 0 ? live_tap_bytes(request) - cap_bytes / 16 - kCacheLineBytes : 0;
  return cap_bytes - most + greater<Index>(needless, 0);
}

Index guard_workspace_bytes(const SweepPlan& plan) {
  return needs_weight_facts(plan) ? weight_facts_bytes(plan.request) : 0;
}

Index guard_prepared_bytes(const SweepPlan& plan) {
  return greater(guard_workspace_bytes(plan), kCacheLineBytes);
}

template <class T>
void run_sweep(const SweepPlan& plan, const kernels::Table<T>& table,
               const SweepTensors<T>& tensors, const sc_context& context) {
  if (tensors.weight_grad == nullptr || plan.request.is_oblivious || plan.solver->is_exact()) {
    return run_rounds(plan, table, tensors, context);
  }
  TermFacts facts = survey_gradient_terms(table, plan.request, tensors);
  // A gradient's long sums round too.
  const double error = plan.solver->relative_error(plan) + 64 * std::numeric_limits<T>::epsilon();
  if (facts.largest_sum * error >= 0.5) {
    if (AnySweepPlan exact; plan_exact_gradient(plan, exact)) {
      SweepTensors<T> part = tensors;
      part.weight_grad = nullptr;
      if (part.destination != nullptr) run_rounds(plan, table, part, context);
      part = {.source = tensors.source,
              .cotangent = tensors.cotangent,
              .weight_grad = tensors.weight_grad};
      return run_rounds(*exact, table, part, context);
    }
    facts.absent &= ~kind::kFractional;
  }
  SweepTensors<T> noted = tensors;
  noted.has_whole_gradient = (facts.absent & kind::kFractional) != 0;
  run_rounds(plan, table, noted, context);
  if (facts.absent != 0) {
    correct_gradient(plan.request.weight_grad, facts.absent, tensors.weight_grad);
  }
}

Unfinished run_first_round(const SweepPlan& plan, const kernels::Table<float>& table,
                           SweepTensors<float> tensors, const sc_context& context,
                           Findings& findings) {
  std::byte* const memory = align_to_line(context.workspace);
  const WeightFacts* const facts = find_facts(plan, table, tensors, memory, findings);
  const auto has_outliers = [&](Operand operand) { return findings.outliers_of(operand) != 0; };
  const bool has_destination = tensors.destination != nullptr;
  const bool has_gradient = tensors.weight_grad != nullptr;
  const bool looks = !plan.request.is_oblivious;
  Unfinished left;
  left.destination =
      has_destination && facts != nullptr && (facts->absent & kind::kFractional) != 0;
  left.gradient = has_gradient && looks && !plan.solver->is_exact() &&
                  survey_gradient_terms(table, plan.request, tensors).absent != 0;
  if (left.destination) tensors.destination = nullptr;
  if (left.gradient) tensors.weight_grad = nullptr;
  if (tensors.destination == nullptr && tensors.weight_grad == nullptr) return left;
  plan.solver->routines.of<float>().run({plan, table, tensors, memory + guard_workspace_bytes(plan),
                                         context, first_round(plan, tensors), findings, facts});
  left.destination |= has_destination && has_outliers(Operand::kWeights);
  left.gradient |=
      has_gradient && (has_outliers(Operand::kSource) || has_outliers(Operand::kCotangent));
  return left;
}

template <class T>
void prepare_sweep(const SweepPlan& plan, const kernels::Table<T>& table, const T* weight,
                   const sc_context& context, std::byte* prepared) {
  WeightFacts* facts = needs_weight_facts(plan)
                           ? survey_weights(table, plan.request, weight, prepared)
                           : new (prepared) WeightFacts{};
  Findings findings;
  plan.solver->routines.of<T>().prepare({plan,
                                         table,
                                         {.weight = weight},
                                         align_to_line(context.workspace),
                                         context,
                                         {},
                                         findings,
                                         facts},
                                        prepared + guard_prepared_bytes(plan));
  facts->outliers = findings.outliers_of(Operand::kWeights);
}

SPECCONV_INSTANTIATE(run_sweep);
SPECCONV_INSTANTIATE(prepare_sweep);

}  // namespace specconv::conv
