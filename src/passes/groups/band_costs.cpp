#include "passes/groups/band_costs.hpp"

#include <initializer_list>
#include <numeric>

#include "conv/planning/candidates.hpp"
#include "conv/toolkit.hpp"

namespace specconv::passes {
namespace {

using conv::missing;
using conv::real;

// From the executor to a kernel's first multiply-add.
constexpr double kPieceCycles = 2000;
// Of L2, for a working set. Lines on their way in and out take room too.
constexpr double kFill = 0.55;
constexpr Index kLeastBand = 2;
// A line that is copied within L2 is read and written.
constexpr double kCopyCycles = 3;
// Winograd's F(4,3): its step, and the points that it transforms for each tap.
constexpr int kWinogradStep = 4;
constexpr double kWinogradGrowth = 4;

// Tapering parts balance the workers as well as so many equal ones would.
constexpr double kTaperedTasks = 16;

double lines_of(const Value& value) {
  const double bytes = real(distinct_elements(value) * element_bytes(value.type));
  return bytes / kCacheLineBytes;
}

int across(int sliding) { return kRows + kColumns - sliding; }

}  // namespace

BandCosts::BandCosts(const Target& target)
    : target_(target),
      prices_(conv::prices_of(target.machine)),
      threads_(target.machine.threads),
      lanes_(target.toolkit->table<float>(target.machine.isa).lanes) {}

// Of a line that is used again after so many other bytes.
double BandCosts::line_price(double bytes_of_each_thread) const {
  const double* const of = prices_.cycles;
  return missing(bytes_of_each_thread, target_.machine.l2_bytes) *
             (of[conv::kPlacedTensorLine] + of[conv::kExposedTensorLine]) +
         missing(2 * bytes_of_each_thread * threads_, target_.machine.l3_bytes) *
             of[conv::kPlacedTensorLinePastL3];
}

// Between the writing and the reading of a tensor, about as much again passes through the cache.
double BandCosts::cycles_to_move(const Value& value) const {
  const double lines = lines_of(value);
  return lines * line_price(2 * lines * kCacheLineBytes / threads_);
}

void BandCosts::assess(Candidate& candidate) const {
  const Node& node = *candidate.node;
  if (candidate.is_view || node.op == &kConcat) return;
  double operations = 0;
  for (std::size_t i = 0; i < candidate.operands.size(); ++i) {
    const Value* const value = operand_of(node, i);
    if (value == nullptr || (node.op == &kConv && i == Conv::kW)) continue;
    operations += lines_of(*value) * kCacheLineBytes / sizeof(float);
    candidate.cycles += cycles_to_move(*value);
  }
  if (node.op == &kConv) {
    const auto& conv = node.attributes<Conv>();
    const Value& weights = node.input(Conv::kW);
    const Value& coarse = conv.kind == Conv::Kind::kTransposed ? node.input() : node.output();
    const Window::Axis& axis = conv.window.axis[0];
    const double taps = real(weights.shape.pixels());
    const bool is_dense = weights.shape.channels() >= 16;
    const bool is_transformed =
        axis.stride == 1 && axis.taps >= (is_dense ? 3 : 9) && weights.shape[0] >= 16;
    candidate.tile = is_transformed ? kWinogradStep : 1;
    candidate.has_large_window = is_transformed && axis.taps > 3;
    // A core does two multiply-adds in a cycle, if it need not load for each.
    const double terms =
        real(weights.shape.sample_elements()) * (is_transformed ? lesser(1.0, 4 / taps) : 1);
    operations += real(coarse.shape.elements()) * terms / (weights.shape.channels() > 1 ? 2 : 1);
    candidate.weight_bytes = real(weights.bytes()) * (is_transformed ? kWinogradGrowth : 1);
    const bool is_prepared = weights.is_constant() && target_.store != nullptr;
    candidate.weight_cycles = candidate.weight_bytes / kCacheLineBytes * (is_prepared ? 2 : 24);
  }
  candidate.arithmetic_cycles = operations / lanes_;
  candidate.cycles += candidate.arithmetic_cycles;
}

void BandCosts::start(int sliding) { sums_ = {.sliding = sliding}; }

void BandCosts::add(const Candidate& candidate, const Demand& demand, bool escapes) {
  const Node& node = *candidate.node;
  const int sliding = sums_.sliding;
  const double barrier = threads_ > 1 ? prices_.cycles[conv::kBarrier] : 0;
  const double lines = lines_of(node.output()),
               rows = sliding != kNoCut ? real(candidate.size[sliding]) : 1;
  const bool is_copied = escapes && demand.overlaps;
  if (is_copied) sums_.cycles += lines * kCopyCycles * 2;
  if (candidate.is_view) return;
  for (int cut = 0; cut < kCuts; ++cut)
    sums_.least_size[cut] =
        lesser(sums_.least_size[cut], candidate.size[cut] / candidate.granule[cut]);
  sums_.most_rows = greater(sums_.most_rows, static_cast<Index>(rows));
  sums_.tile = greater<Index>(sums_.tile, candidate.tile);

  sums_.alone +=
      lesser(candidate.cycles, candidate.cycles / threads_ * conv::straggler_factor(8) + barrier) +
      kPieceCycles;
  sums_.cycles += candidate.cycles;
  if (node.op == &kConcat) {
    // Parts from outside can no longer be written in place.
    if (demand.overlaps) sums_.cycles += lines * kCopyCycles;
  } else {
    sums_.cycles -= demand.read_cycles + (escapes ? 0 : cycles_to_move(node.output()));
    sums_.inner_lines += demand.read_lines + (escapes ? 0 : lines);
  }
  for (int cut = 0; cut < kCuts; ++cut) {
    const double ragged = (candidate.tile - 1) * (cut == kSamples ? 0 : 0.5);
    sums_.seam_cycles[cut] +=
        candidate.arithmetic_cycles * (demand.seam[cut] + ragged) / real(candidate.size[cut]);
  }

  const double kept = sliding != kNoCut ? demand.lead - demand.trail : 0;
  const double piece_cycles = kPieceCycles + candidate.weight_cycles;
  sums_.first_band_cycles += piece_cycles;
  sums_.weight_lines += candidate.weight_bytes / kCacheLineBytes;
  sums_.weight_lines_of_rows += candidate.weight_bytes / kCacheLineBytes * rows;
  sums_.band_cycles += lines * lesser(kept, 4.0) * kCopyCycles;
  sums_.piece_cycles_of_rows += piece_cycles * rows;
  if (candidate.has_large_window)
    sums_.band_cycles +=
        candidate.arithmetic_cycles * real(node.attributes<Conv>().window.axis[0].reach());

  const double unit = kCacheLineBytes / rows / real(candidate.size[kSamples]);
  double passing = 0;
  if (kept > 0 || (sliding != kNoCut && demand.bands > 1)) {
    sums_.lasting_bytes += lines * unit * demand.bands;
    sums_.kept_bytes += lines * unit * kept * (kept > 4 ? 2 : 1);
  } else {
    passing = lines * unit;
  }
  if (node.op != &kConcat) passing += lines_of(node.input()) * unit;
  sums_.passing_bytes = greater(sums_.passing_bytes, passing);
}

void BandCosts::pass_on(const Candidate& reader, const Demand& own, std::size_t input,
                        Demand& demand) const {
  const Node& node = *reader.node;
  const Value& value = *node.inputs[input].value;
  const bool is_first = demand.reads++ == 0;
  demand.overlaps |= own.overlaps;
  for (int cut = 0; cut < (sums_.sliding != kNoCut ? kCuts : 1); ++cut) {
    const Reach& reach = reader.operands[input].reach[cut];
    const double divisor = real(reach.divisor), scale = real(reach.stride) / divisor;
    const double before = real(reach.before) / divisor,
                 after = real(reach.after) / divisor + 1 - scale;
    demand.overlaps |= !reach.is_identity();
    demand.seam[cut] = greater(demand.seam[cut], own.seam[cut] * scale + before + after);
    if (cut != sums_.sliding) continue;
    // A coarse source computes a whole band where a few rows would do.
    const double lead = own.lead * scale + after + (scale < 1 ? 2 : 0);
    const double trail = (reader.is_view ? own.trail : own.lead) * scale - before;
    demand.lead = is_first ? lead : greater(demand.lead, lead);
    demand.trail = is_first ? trail : lesser(demand.trail, trail);
    demand.bands = greater(demand.bands, reader.is_view ? own.bands : scale);
  }
  if (reader.is_view || node.op == &kConcat) {
    const double share = node.op == &kConcat ? lines_of(value) / lines_of(node.output()) : 1;
    demand.read_lines += own.read_lines * share;
    demand.read_cycles +=
        (own.read_cycles +
         (node.op == &kConcat && own.overlaps ? lines_of(node.output()) * kCopyCycles : 0)) *
        share;
  } else {
    demand.read_lines += lines_of(value);
    demand.read_cycles += cycles_to_move(value);
  }
}

double BandCosts::working_bytes(const Cutting& cutting) const {
  const double weights = sums_.weight_lines * kCacheLineBytes;
  if (cutting.sliding == kNoCut)
    return weights + sums_.passing_bytes *
                         real(ceil_div(sums_.least_size[kSamples], cutting.parts[kSamples]));
  return weights +
         ((sums_.lasting_bytes + sums_.passing_bytes) * real(cutting.band) + sums_.kept_bytes) /
             real(cutting.parts[across(cutting.sliding)]);
}

double BandCosts::cycles_of(const Cutting& cutting) const {
  const double price = line_price(working_bytes(cutting)),
               tasks = real(cutting.tasks() / cutting.tapers);
  double cycles = sums_.cycles + sums_.inner_lines * price +
                  real(cutting.tasks()) * (sums_.first_band_cycles + sums_.weight_lines * price);
  for (int cut = 0; cut < kCuts; ++cut)
    cycles += sums_.seam_cycles[cut] * real(cutting.pieces_along(cut) - 1);
  const int sliding = cutting.sliding;
  if (sliding != kNoCut && cutting.band * cutting.parts[sliding] < sums_.most_rows) {
    const double walks = tasks / real(cutting.parts[sliding]);
    cycles += (sums_.band_cycles +
               walks * (sums_.piece_cycles_of_rows + sums_.weight_lines_of_rows * price)) /
              real(cutting.band);
  }
  // The busiest worker has more tasks than the mean, and the largest part is longer than the mean.
  double share =
      real(ceil_div<Index>(cutting.tasks() / cutting.tapers, target_.machine.threads)) / tasks;
  if (sliding == kNoCut) {
    share =
        greater(share, real(ceil_div<Index>(sums_.least_size[kSamples], target_.machine.threads)) /
                           real(sums_.least_size[kSamples]));
  } else {
    share *= real(round_up(sums_.most_rows, cutting.parts[sliding])) / real(sums_.most_rows);
  }
  if (threads_ > 1)
    share *= conv::straggler_factor(cutting.tapers > 1 ? kTaperedTasks : tasks / threads_);
  return cycles * share + (threads_ > 1 ? prices_.cycles[conv::kBarrier] : 0);
}

// The longest whose working set has at most so many bytes, or else the shortest that is of use.
Index BandCosts::band_for(double bytes, Cutting cutting) const {
  const double fixed = working_bytes(cutting);
  cutting.band = 1;
  const Index whole = ceil_div(sums_.most_rows, cutting.parts[cutting.sliding]);
  const double rows = (bytes - fixed) / (working_bytes(cutting) - fixed);
  if (rows >= real(whole)) return sums_.most_rows;
  return greater<Index>(static_cast<Index>(greater(rows, 0.0)) / sums_.tile * sums_.tile,
                        greater<Index>(sums_.tile, kLeastBand));
}

BandCosts::Offer BandCosts::best() const {
  const sc_machine& machine = target_.machine;
  const int sliding = sums_.sliding;
  const Index samples = sums_.least_size[kSamples], threads = machine.threads;
  Offer best{-conv::kNever};
  const auto weigh = [&](const Cutting& cutting) {
    const double gain = sums_.alone - cycles_of(cutting);
    if (gain > best.gain) best = {gain, cutting};
  };
  const double in_l2 = kFill * real(static_cast<Index>(machine.l2_bytes));
  const double in_l3 = real(static_cast<Index>(machine.l3_bytes)) / 4 / threads_;
  if (sliding == kNoCut) {
    const auto fitting =
        static_cast<Index>(clamped(in_l2 / sums_.passing_bytes, 1.0, real(samples)));
    for (const Index parts : {threads, round_up(ceil_div(samples, fitting), threads)})
      weigh({.parts = {lesser(parts, samples), 1, 1}, .band = PTRDIFF_MAX});
    return best;
  }
  for (Index strips = 1; strips == 1 || 4 * strips <= sums_.least_size[across(sliding)];
       strips *= 2) {
    const double before = best.gain;
    Cutting cutting{.parts = {samples, strips, strips}, .sliding = sliding};
    // Either every worker gets as many tasks, or each gets one at most.
    const Index even = threads / std::gcd(threads, samples * strips);
    for (const Index segments : {even, greater<Index>(threads / (samples * strips), 1)}) {
      cutting.parts[sliding] = lesser(segments, sums_.least_size[sliding]);
      for (const double bytes : {in_l2, in_l3}) {
        cutting.band = 0;
        cutting.band = band_for(bytes, cutting);
        for (const Index tapers : {Index{1}, Cutting::kTapers}) {
          cutting.tapers = tapers;
          if (tapers == 1 || threads > 1) weigh(cutting);
        }
      }
      if (segments == 1) break;
    }
    if (best.gain == before && working_bytes(best.cutting) < 2 * in_l2) break;
  }
  return best;
}

}  // namespace specconv::passes
