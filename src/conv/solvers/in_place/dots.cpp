// Layers with too few destination channels to fill a vector, in place. Lanes hold a result's terms
// instead: with channels last, a whole row of its window lies side by side.
#include "base/failure.hpp"
#include "base/team.hpp"
#include "conv/phase_timer.hpp"
#include "conv/planning/candidates.hpp"
#include "conv/solvers/in_place/in_place.hpp"
#include "kernels/window_dots.hpp"

namespace specconv::conv::in_place {
namespace {

using kernels::TermRun;

constexpr Index kMostRows = 256;  // of one product

// Packed weights are [destination channel][tap][source channel].
struct DotPlan : SweepPlan {
  Index taps;

  Index channels() const { return request.sweep.source.channels; }
  Index filters() const { return request.sweep.destination.channels; }
  Index filter_elements() const { return taps * channels(); }
  Index table_bytes() const { return round_up(taps * Index{sizeof(TermRun)}, kCacheLineBytes); }
};

sc_status applies(const Solver& solver, const Request& request, sc_error* error) {
  const Sweep& sweep = request.sweep;
  bool suits = !request.wants_gradient && sweep.groups == 1 && request.source.stride[1] == 1 &&
               2 * sweep.destination.channels <= request.vector_lanes;
  double terms = real(sweep.source.channels);
  for (const Axis& axis : sweep.real_axis) {
    suits &= axis.taps <= kMostTaps && axis.stride <= kMostStride;
    terms *= real(axis.taps);
  }
  // Each lane sums its share in one go.
  if (suits && terms <= real(kMostChunkTerms * request.vector_lanes)) return SC_OK;
  return Failure(error, SC_UNSUPPORTED)
         << solver.name << " needs channels last, a small window and few results for each";
}

WorkCounts count_dot_work(const SweepPlan& sweep) {
  const auto& plan = static_cast<const DotPlan&>(sweep);
  const Request& request = plan.request;
  const double share = share_of_busiest(plan.schedule.workers, plan.schedule.workers);
  const Regions regions(request, request.destination);
  const bool joins_taps = regions.tap_stride(2) == plan.channels();
  WorkCounts counts;
  regions.for_each(regions.everything(), [&](const Region& region) {
    const Index joined = joins_taps ? greater<Index>(region.window.axis[2].count, 1) : 1;
    const double runs = real(region.window.size() / joined);
    const double vectors = runs * real(ceil_div(joined * plan.channels(), request.vector_lanes));
    // A block reads eight rows, or four rows for each of two or four filters.
    const double rows = real(round_up<Index>(region.positions.size(), 8)) * share;
    const double results = rows * real(plan.filters());
    const double passes = real(plan.filters() / 4 + plan.filters() / 2 % 2 + plan.filters() % 2);
    counts.add(kPlacedMultiplyAdd, results * vectors);
    counts.add(kPlacedLoad, (results / 4 + rows * passes) * (vectors + runs / 2));
    counts.add(kPlacedVectorLoad, rows * passes * vectors);  // most of which span two lines
    counts.add(kPlacedSum, 5 * results);                     // across lanes, then stored alone
    counts.add(kPlacedOffset, rows / 2 + real(region.window.size()));
    counts.add(kPlacedProduct, rows / kMostRows + 0.25);
  });
  if (!request.has_prepared_weights)
    counts.add(kElementMove, real(plan.filters() * plan.filter_elements()));
  const double bytes = real(request.source.elements() * request.sum_bytes) +
                       real(request.destination.elements() * request.sum_bytes);
  add_tensor_lines(share * bytes / kCacheLineBytes, bytes, plan, counts);
  counts.add_barriers(1, plan.schedule.workers);
  return counts;
}

void search(const Solver& solver, const Request& request, Candidates& candidates) {
  DotPlan plan{};
  plan.start(solver, request);
  const Axis* const axis = request.sweep.real_axis;
  plan.taps = axis[0].taps * axis[1].taps * axis[2].taps;
  plan.schedule = {Lanes::kChannels,
                   {axis[0].taps, axis[1].taps, axis[2].taps},
                   {1, 1, kMostRows},
                   1,
                   1,
                   1,
                   Sharing::kBlocks,
                   candidates.workers()};
  plan.prepared_bytes =
      round_up(plan.filters() * plan.filter_elements() * request.sum_bytes, kCacheLineBytes);
  plan.workspace_bytes = plan.prepared_bytes + plan.schedule.workers * plan.table_bytes();
  WorkCounts least;
  least.add(kPlacedMultiplyAdd, real(request.destination.elements()) * real(plan.channels()) /
                                    real(request.vector_lanes * plan.schedule.workers));
  if (candidates.wants(least)) candidates.offer(plan);
}

template <class T>
void pack_filters(const Run<T>& run, std::byte* memory) {
  const auto& plan = static_cast<const DotPlan&>(run.plan);
  const Index* const size = plan.request.weight.size;
  const Index* const stride = plan.request.weight.stride;
  const int own = plan.request.sweep.is_forward() ? 0 : 1;
  T* to = reinterpret_cast<T*>(memory);
  for (Index filter = 0; filter < plan.filters(); ++filter) {
    for (Index tap = 0; tap < plan.taps; ++tap) {
      const Index row = tap / size[4];
      const T* const from = run.tensors.weight + filter * stride[own] + row / size[3] * stride[2] +
                            row % size[3] * stride[3] + tap % size[4] * stride[4];
      for (Index c = 0; c < plan.channels(); ++c) *to++ = from[c * stride[1 - own]];
    }
  }
}

// Returns how many there are.
Index list_runs(const Regions& regions, const Window& window, Index channels, TermRun* runs) {
  Index count = 0;
  regions.for_each_tap(window, [&](Index source, Index tap) {
    TermRun* const last = count > 0 ? runs + count - 1 : nullptr;
    if (last != nullptr && last->source + last->terms == source &&
        last->filter + last->terms == tap * channels) {
      last->terms += channels;
    } else {
      runs[count++] = {source, tap * channels, channels};
    }
  });
  return count;
}

// Each worker takes its share of every region.
template <class T>
void run_dots(const Run<T>& run) {
  const auto& plan = static_cast<const DotPlan&>(run.plan);
  const Request& request = plan.request;
  const std::byte* const prepared = run.tensors.prepared;
  if (prepared == nullptr) pack_filters(run, run.workspace);
  const Regions regions(request, request.destination);
  const auto multiply = kernels::window_multiplier_for<T>(request.machine.isa);
  const int workers = plan.schedule.workers;
  Team(run.context, workers).split(workers, [&](int worker, Range) {
    const PhaseTimer timer(run.context, SC_CONV_PHASE_PRODUCT, worker);
    auto* const runs = reinterpret_cast<TermRun*>(run.workspace + plan.prepared_bytes +
                                                  worker * plan.table_bytes());
    Index source_rows[kMostRows], out_rows[kMostRows];
    kernels::WindowDots<T> dots{
        .rows = 0,
        .filters = plan.filters(),
        .runs = runs,
        .run_count = 0,
        .source = typed<T>(run.tensors.source),
        .source_rows = source_rows,
        .weights = reinterpret_cast<const T*>(prepared != nullptr ? prepared : run.workspace),
        .filter_stride = plan.filter_elements(),
        .bias = run.tensors.bias,
        .out = typed<T>(run.tensors.destination),
        .out_rows = out_rows,
        .out_stride = request.destination.stride[1]};
    regions.for_each(regions.everything(), [&](const Region& region) {
      const Range own = share_of(region.positions.size(), worker, workers);
      dots.run_count = list_runs(regions, region.window, plan.channels(), runs);
      for (Index first = own.begin; first < own.end; first += kMostRows) {
        if (should_stop(plan, run.context)) return;
        dots.rows = lesser(kMostRows, own.end - first);
        region.positions.for_each(
            {first, first + dots.rows},
            [from = source_rows, to = out_rows](Index source, Index destination) mutable {
              *from++ = source;
              *to++ = destination;
            });
        multiply(dots);
      }
    });
  });
}

}  // namespace

constinit const Solver kDots = {
    .name = "in-place-dots",
    .algorithm = SC_ALGORITHM_DIRECT,
    .is_automatic = true,
    .types = {.reads = kReals, .multiplies_in = kReals, .writes = kReals},
    .applies = applies,
    .search = search,
    .count_work = count_dot_work,
    .routines = SPECCONV_ROUTINES(pack_filters, run_dots),
    .works_in_place = true,
    .prepare_alike = [](const SweepPlan&, const SweepPlan&) { return true; },
    .refit = fits_as_it_is,
};

}  // namespace specconv::conv::in_place
