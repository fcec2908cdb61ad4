// Runs the flat FFT's plans, and keeps the promises of direct convolution. Each step below settles
// some of a job's pending results. On ordinary data one round settles them all.
#include <initializer_list>

#include "conv/solvers/flat/correlator.hpp"
#include "conv/solvers/flat/values.hpp"

namespace specconv::conv::flat {
namespace {

// A sum's error is below 32 units in the last place of the greatest that a sum could be, and for
// float64, whose sums may have any number of products, below 256. So sums of whole numbers with up
// to this many bits round to their exact value...
constexpr int kFloatWholeBits = 18;
constexpr int kWideWholeBits = 44;
// ...and a window with a value within this many bits of the peak has an error under 1e-3 of that.
constexpr int kFloatBandBits = 8;
constexpr int kWideBandBits = 32;
// Values this far below the peak change nothing, and would make slow subnormal numbers.
constexpr int kFlushedBits = 60;

template <class T>
class Settler {
  using Set = Values<T>;

 public:
  Settler(const Run<T>& run, const Team& team, int owner)
      : run_(run),
        team_(team),
        memory_(run.workspace + owner * plan_.memory.bytes),
        correlator_(run, team, owner) {}

  void settle(const Job<T>& job) {
    job_ = &job;
    results_ = job.results();
    if (results_.box.is_empty()) return;
    source_ = survey(&Pair<T>::source, {});
    if (surveyed_factor_ != job.factor_name()) factor_ = survey(&Pair<T>::factor, {});
    surveyed_factor_ = job.factor_name();
    pending_.assign(results_.box);

    const unsigned kinds = kinds_in(source_) | kinds_in(factor_);
    if ((kinds & kNan) != 0) settle_nans();
    if ((kinds & (kMinusInf | kPlusInf)) != 0) settle_infinities();
    if (!factor_.has_fraction) settle_whole_numbers();
    if (!pending_.has_any()) return;
    if (factor_.has_zero) settle_zeros();
    settle_bands();
    hold_signs();
  }

 private:
  Mask result_mask(int number) const {
    Word* const first = reinterpret_cast<Word*>(memory_ + plan_.memory.result_masks);
    return {first + number * Mask(first, geometry_.extent).words(), geometry_.extent};
  }

  bool should_stop() const { return conv::should_stop(plan_, run_.context); }

  Survey<T> survey(Image<const T> Pair<T>::*operand, const Selection<T>& selection) const {
    Survey<T> shares[kMostShares];
    for (Index pair = 0; pair < job_->pairs() && !should_stop(); ++pair) {
      share_out(job_->pair(pair).*operand, team_, [&](Index share, const Image<const T>& part) {
        const Box& box = part.box;
        Survey<T> found = shares[share];
        for (Index i = box[0].begin; i < box[0].end; ++i) {
          rows_.survey({part.at(i, box[1].begin, box[2].begin), box[2].size(), part.stride[2]},
                       box[1].size(), part.stride[1], selection, found);
        }
        shares[share] = found;
      });
    }
    for (const Survey<T>& share : shares) join(shares[0], share);
    return shares[0];
  }

  // Adds the results that have a term with a selected value of one operand.
  void reach(const Mask& mask, Image<const T> Pair<T>::*operand,
             const Selection<T>& selection) const {
    Word* const scratch = reinterpret_cast<Word*>(memory_ + plan_.memory.scratch_mask);
    for (Index number = 0; number < job_->pairs() && !should_stop(); ++number) {
      const Pair<T> pair = job_->pair(number);
      mask.reach(rows_, operand == &Pair<T>::source ? pair : pair.exchanged(geometry_), selection,
                 scratch, team_);
    }
  }

  // Adds the results that have a term with values from both sets: at least those that are wanted.
  void find_terms(const Mask& mask, const Set& source, const Set& factor, const Mask& wanted) {
    const unsigned in_source = kinds_in(source_);
    const unsigned in_factor = kinds_in(factor_);
    if ((in_source & source.kinds) == 0 || (in_factor & factor.kinds) == 0) return;
    if ((in_factor & ~factor.kinds) == 0) return reach(mask, &Pair<T>::source, source.selection);
    if ((in_source & ~source.kinds) == 0) return reach(mask, &Pair<T>::factor, factor.selection);
    count_terms(mask, source.selection, factor.selection, wanted);
  }

  // The same, by a round on indicators.
  void count_terms(const Mask& mask, const Selection<T>& source, const Selection<T>& factor,
                   const Mask& wanted) {
    if (!wanted.has_any()) return;
    correlator_.correlate(*job_, {.source = {source, View<T>::kIndicator},
                                  .factor = {factor, View<T>::kIndicator},
                                  .wanted = wanted,
                                  .is_wide = bits_of(most_terms_) > kFloatWholeBits,
                                  .nonzero = &mask});
  }

  // As find_terms(), with either set in either operand.
  void find_terms_either_way(const Mask& mask, const Set& one, const Set& other) {
    find_terms(mask, one, other, chosen_);
    find_terms(mask, other, one, chosen_);
  }

  // Calls body(result) for each.
  template <class Body>
  void for_each_result(const Mask& mask, const Body& body) const {
    const Index stride = results_.stride[2];
    mask.for_each_run([&](Index i, Index j, Range run) {
      T* const first = results_.at(i, j, run.begin);
      for (Index k = 0; k < run.size(); ++k) body(first[k * stride]);
    });
  }

  void fill(const Mask& mask, T sum) const {
    for_each_result(mask, [value = sum + job_->bias()](T& result) { result = value; });
  }

  // Sums the results term by term, if that takes much less than a round. Returns whether it did.
  bool try_summing(const Mask& mask) const {
    constexpr double kCyclesPerTerm = 8;
    constexpr double kTermsPerVisit = 100;
    const double jobs = real(count_jobs(plan_.request).jobs());
    double allowance = lesser(plan_.cycles / jobs / kCyclesPerTerm, 1e8) / real(job_->pairs());
    mask.for_each_run([&](Index i, Index j, Range run) {
      for (Index k = run.begin; k < run.end && allowance >= 0; ++k) {
        const Index at[kAxes] = {i, j, k};
        double terms = 1;
        for (int a = 0; a < kAxes; ++a) {
          const Range read = overlap({at[a], at[a] + geometry_.taps[a]}, geometry_.filled[a]);
          terms *= real(greater<Index>(read.size(), 0));
        }
        allowance -= terms + kTermsPerVisit;
      }
    });
    if (allowance < 0) return false;
    mask.for_each_run([&](Index i, Index j, Range run) {
      for (Index k = run.begin; k < run.end; ++k) {
        double sum = 0;
        for (Index pair = 0; pair < job_->pairs(); ++pair)
          sum += sum_terms(job_->pair(pair), {i, j, k});
        *results_.at(i, j, k) = static_cast<T>(sum) + job_->bias();
      }
    });
    return true;
  }

  double sum_terms(const Pair<T>& pair, const Index (&result)[kAxes]) const {
    Box read;
    for (int a = 0; a < kAxes; ++a) read[a] = {result[a], result[a] + geometry_.taps[a]};
    const Image<const T> source = pair.source.window(read);
    const Box taps = pair.factor.cropped(source.box).box;
    double sum = 0;
    for (Index i = taps[0].begin; i < taps[0].end; ++i) {
      for (Index j = taps[1].begin; j < taps[1].end; ++j) {
        for (Index k = taps[2].begin; k < taps[2].end; ++k) {
          sum += double{*source.at(i, j, k)} * *pair.factor.at(i, j, k);
        }
      }
    }
    return sum;
  }

  // Moves the pending results that have a term with such a value to chosen_.
  void choose_reached_by(const Set& values) {
    chosen_.clear();
    find_terms_either_way(chosen_, values, Set::any());
    chosen_.keep(pending_);
    pending_.remove(chosen_);
  }

  void settle_nans() {
    choose_reached_by(Set::nan());
    fill(chosen_, std::numeric_limits<T>::quiet_NaN());
  }

  void settle_infinities() {
    constexpr T kNotANumber = std::numeric_limits<T>::quiet_NaN();
    choose_reached_by(Set::infinite(0));
    if (try_summing(chosen_)) return;
    const Mask& times_zero = spare_[0];
    times_zero.clear();
    find_terms_either_way(times_zero, Set::infinite(0), Set::zero());
    times_zero.keep(chosen_);
    fill(times_zero, kNotANumber);
    chosen_.remove(times_zero);

    const auto& [plus, minus] = spare_;
    plus.clear();
    minus.clear();
    for (const int sign : {-1, 1}) {
      find_terms_either_way(plus, Set::infinite(sign), Set::of_sign(sign));
      find_terms_either_way(minus, Set::infinite(sign), Set::of_sign(-sign));
    }
    fill(chosen_, Set::kInf);
    minus.keep(chosen_);
    fill(minus, -Set::kInf);
    minus.keep(plus);
    fill(minus, kNotANumber);
  }

  // For a factor of whole numbers. Those too long for one round are cut into digits.
  void settle_whole_numbers() {
    const Selection<T> whole{.only_whole = true};
    const T peak = source_.has_fraction ? survey(&Pair<T>::source, whole).peak : source_.peak;
    if (peak == 0 || factor_.peak == 0) return;  // then only zeros are whole
    chosen_.assign(pending_);
    if (source_.has_fraction) {
      const Selection<T> others{.only_whole = true, .is_inverted = true};
      spare_[0].clear();
      if (factor_.has_zero) {
        count_terms(spare_[0], others, Set::nonzero().selection, pending_);
      } else {
        reach(spare_[0], &Pair<T>::source, others);
      }
      chosen_.remove(spare_[0]);
    }
    pending_.remove(chosen_);
    if (try_summing(chosen_)) return;

    const int sum_bits = bits_of(most_terms_ * peak * factor_.peak);
    Round<T> round{{whole}, {whole}, chosen_, sum_bits > kFloatWholeBits};
    round.finish.rounds = true;
    if (sum_bits > kWideWholeBits)
      return correlate_digits(round, bits_of(peak), bits_of(factor_.peak));
    round.finish.bias = job_->bias();
    correlator_.correlate(*job_, round);
  }

  // A digit has its number's sign, so no partial sum exceeds the sum of the terms' magnitudes.
  void correlate_digits(Round<T> round, int source_bits, int factor_bits) {
    const int room = greater(kWideWholeBits - bits_of(most_terms_), 2);
    const auto rounds_with = [&](int width) {
      return ceil_div(source_bits, width) * ceil_div(factor_bits, room - width);
    };
    int source_width = 1;
    for (int width = 2; width < room; ++width) {
      if (rounds_with(width) < rounds_with(source_width)) source_width = width;
    }
    const auto take_digit = [](View<T>& view, int place, int width) {
      view = {view.selection, View<T>::kDigit, static_cast<T>(power_of_two(-place)),
              static_cast<T>(power_of_two(width))};
    };
    int rounds_left = rounds_with(source_width);
    for (int factor_place = 0; factor_place < factor_bits; factor_place += room - source_width) {
      take_digit(round.factor, factor_place, room - source_width);
      for (int source_place = 0; source_place < source_bits; source_place += source_width) {
        take_digit(round.source, source_place, source_width);
        round.finish.second_scale = power_of_two(source_place + factor_place);
        if (--rounds_left == 0) round.finish.bias = job_->bias();
        correlator_.correlate(*job_, round);
        round.adds = true;
      }
    }
  }

  // The results whose terms are all zero.
  void settle_zeros() {
    spare_[0].clear();
    find_terms(spare_[0], Set::nonzero(), Set::nonzero(), pending_);
    chosen_.assign(pending_);
    chosen_.remove(spare_[0]);
    fill(chosen_, 0);
    pending_.remove(chosen_);
  }

  // A round's error follows its largest value, so it settles only the windows that hold one nearly
  // as large. The next round leaves all of those values out.
  void settle_bands() {
    T peak = source_.peak;
    for (bool is_first = true; peak > 0 && pending_.has_any() && !should_stop(); is_first = false) {
      const auto choose = [&](int band_bits) {
        const auto floor = static_cast<T>(peak * power_of_two(-band_bits));
        chosen_.clear();
        reach(chosen_, &Pair<T>::source, {floor, peak});
        chosen_.keep(pending_);
        spare_[0].assign(pending_);
        spare_[0].remove(chosen_);
        return floor;
      };
      bool is_wide = sizeof(T) == 8;
      T floor = choose(is_wide ? kWideBandBits : kFloatBandBits);
      if (!is_wide && !is_first && spare_[0].has_any()) {
        is_wide = true;
        floor = choose(kWideBandBits);
      }
      if (!try_summing(chosen_)) correlate_up_to(peak, is_wide);
      pending_.remove(chosen_);
      if (try_summing(pending_)) return;
      if (is_first && !factor_.has_zero) settle_zeros();
      if (pending_.has_any()) peak = survey(&Pair<T>::source, {.up_to = floor}).peak;
    }
    fill(pending_, 0);
  }

  // Powers of two bring both operands near 1, so that nothing overflows on the way.
  void correlate_up_to(T peak, bool is_wide) {
    int exponents = 0;
    const auto view_up_to = [&](T largest) {
      constexpr int kFarthest = std::numeric_limits<T>::max_exponent - 2;
      const int exponent = clamped(bits_of(largest), -kFarthest, kFarthest);
      exponents += exponent;
      return View<T>{.selection = {static_cast<T>(largest * power_of_two(-kFlushedBits)), largest},
                     .scale = static_cast<T>(power_of_two(-exponent))};
    };
    Round<T> round{view_up_to(peak), view_up_to(factor_.peak), chosen_, is_wide};
    round.finish.scale = power_of_two(exponents / 2);
    round.finish.second_scale = power_of_two(exponents - exponents / 2);
    const int sign = sign_of(source_) * sign_of(factor_);
    if (sign > 0) round.finish.lowest = 0;
    if (sign < 0) round.finish.highest = 0;
    round.finish.bias = job_->bias();
    correlator_.correlate(*job_, round);
  }

  // 1 or -1 if all values have that sign, and otherwise 0.
  static int sign_of(const Survey<T>& survey) {
    return survey.lowest >= 0 ? 1 : survey.highest <= 0 ? -1 : 0;
  }

  // Where one operand has one sign, so has each result that meets only one sign of the other.
  void hold_signs() const {
    const int known = sign_of(source_) + sign_of(factor_);
    if (known != 1 && known != -1) return;
    const auto mixed = sign_of(source_) == 0 ? &Pair<T>::source : &Pair<T>::factor;
    const T bias = job_->bias();
    for (const int sign : {-1, 1}) {
      spare_[0].clear();
      reach(spare_[0], mixed, Set::of_sign(-sign * known).selection);
      if (should_stop()) return;
      chosen_.assign(results_.box);
      chosen_.remove(spare_[0]);
      for_each_result(chosen_, [&](T& result) {
        if (sign > 0 ? result < bias : result > bias) result = bias;
      });
    }
  }

  double count_most_terms() const {
    double terms = real(count_jobs(plan_.request).pairs);
    for (int a = 0; a < kAxes; ++a)
      terms *= real(lesser(geometry_.taps[a], geometry_.filled[a].size()));
    return terms;
  }

  const Run<T>& run_;
  const FlatPlan& plan_ = static_cast<const FlatPlan&>(run_.plan);
  const Rows<T>& rows_ = run_.kernels.flat_rows;
  const Geometry geometry_ = geometry_of(plan_.request);
  const double most_terms_ = count_most_terms();  // of a result
  Team team_;
  std::byte* memory_;
  Correlator<T> correlator_;
  const Mask pending_ = result_mask(0);
  const Mask chosen_ = result_mask(1);  // by the step in hand
  const Mask spare_[kResultMasks - 2] = {result_mask(2), result_mask(3)};

  const Job<T>* job_ = nullptr;
  Image<T> results_{};
  Survey<T> source_;
  Survey<T> factor_;
  Index surveyed_factor_ = -1;
};

}  // namespace

template <class T>
void run_flat(const Run<T>& run) {
  const SweepPlan& plan = run.plan;
  const Team team(run.context, plan.schedule.workers);
  const bool shares_jobs = plan.schedule.sharing == Sharing::kSlices;
  const Team owners = shares_jobs ? team : Team::alone(0);
  owners.distribute(count_jobs(plan.request).jobs(), Assignment::kLastQuarterOnDemand,
                    [&](int owner, WorkQueue queue) {
                      Settler<T> settler(run, shares_jobs ? Team::alone(0) : team, owner);
                      for (Index number = queue.next(); number != WorkQueue::kEmpty;
                           number = queue.next()) {
                        if (should_stop(plan, run.context)) return;
                        settler.settle(Job<T>(plan.request, run.tensors, number));
                      }
                    });
}

SPECCONV_INSTANTIATE(run_flat);

}  // namespace specconv::conv::flat
