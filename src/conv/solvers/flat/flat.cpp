// The flat FFT's plans: their cuts, workspace and work.
#include "conv/solvers/flat/flat.hpp"

#include <initializer_list>

#include "base/failure.hpp"
#include "conv/planning/candidates.hpp"
#include "conv/solvers/flat/line.hpp"
#include "conv/solvers/flat/mask.hpp"

namespace specconv::conv::flat {
namespace {

sc_status applies(const Solver&, const Request& request, sc_error* error) {
  const bool is_plain =
      !request.wants_gradient || (!request.wants_destination && request.sweep.is_forward());
  if (is_plain && !request.is_oblivious) return SC_OK;
  return Failure(error, SC_UNSUPPORTED)
         << "a flat FFT reads values, and makes one result at a time";
}

// One tile for the whole axis, in which the source wraps onto its padding.
Cut uncut(const Geometry& geometry, int a) {
  const Index extent = geometry.extent[a];
  const Index taps = geometry.taps[a];
  const Range filled = geometry.filled[a];
  const Index size =
      greater(greater(extent, taps), greater(filled.end, extent + taps - 1 - filled.begin));
  return {size, extent, 1, taps, 1};
}

// Each tile transforms a source for each part, and its sum.
double effort(const Cut& cut) { return real(cut.size) * real(cut.tiles) * real(cut.parts + 1); }

// The cheapest cut with tiles of at most this size.
Cut cut_to(const Geometry& geometry, int a, Index size) {
  const Index extent = geometry.extent[a];
  const Index taps = geometry.taps[a];
  Cut best{};
  for (const Index longest_part : {taps, size + 1 - extent, (size + 1) / 2}) {
    if (longest_part < 1 || longest_part > size) continue;
    Cut cut{};
    cut.parts = ceil_div(taps, longest_part);
    cut.part = ceil_div(taps, cut.parts);
    cut.tiles = ceil_div(extent, size + 1 - cut.part);
    cut.step = ceil_div(extent, cut.tiles);
    cut.size = cut.step + cut.part - 1;
    if (best.size == 0 || effort(cut) < effort(best)) best = cut;
  }
  return best;
}

// Makes tiles smaller, along the axis where that adds the least work for the room that it saves.
bool shrink(const Geometry& geometry, Cut (&cuts)[kAxes]) {
  int best_axis = -1;
  Cut best{};
  double lowest_price = 0;
  for (int a = 0; a < kAxes; ++a) {
    const Cut& old = cuts[a];
    if (old.size == 1) continue;
    const Cut cut = cut_to(geometry, a, old.size - ceil_div<Index>(old.size, 8));
    // Short rows are slow to move.
    const double rows = a == 2 ? (1 + 16 / real(cut.size)) / (1 + 16 / real(old.size)) : 1;
    const double price =
        (rows * effort(cut) / effort(old) - 1) / (real(old.size) / real(cut.size) - 1);
    if (best_axis < 0 || price < lowest_price) best_axis = a, best = cut, lowest_price = price;
  }
  if (best_axis >= 0) cuts[best_axis] = best;
  return best_axis >= 0;
}

// Returns whether the workspace fits the cap. Until then sizes are doubles, which cannot overflow.
bool map_memory(FlatPlan& plan, Index cap_bytes) {
  const Geometry geometry = geometry_of(plan.request);
  const Sharing sharing = plan.schedule.sharing;
  const double products = real(count_jobs(plan.request).pairs) * real(plan.parts());
  const Index copies = sharing == Sharing::kSlices ? plan.schedule.workers : 1;
  FlatMemory& memory = plan.memory;
  Index end = 0;
  bool fits = true;
  const auto take = [&](double bytes) {
    fits = fits && (real(end + kCacheLineBytes) + bytes) * real(copies) <= real(cap_bytes);
    const Index start = end;
    if (fits) end += round_up(static_cast<Index>(bytes), kCacheLineBytes);
    return start;
  };
  memory.line_bytes = plan.length * Index{sizeof(double)} + 2 * kGapBytes;
  memory.lines_each = 1 + (products > 1 ? 1 : 0) + (plan.holds_factors ? 0 : 1);
  const Index line_sets = sharing == Sharing::kBlocks ? plan.schedule.workers : 1;
  memory.lines = take(real(memory.line_bytes) * real(memory.lines_each * line_sets));
  memory.held_factors = take(plan.holds_factors ? real(memory.line_bytes) * products : 0);
  const Index float_roots = Steps(plan.length, plan.request.vector_lanes).roots();
  memory.roots[0] = take(plan.request.sum_bytes == 4 ? real(float_roots) * 4 : 0);
  memory.roots[1] = take(real(Steps(plan.length, plan.wide_lanes()).roots()) * 8);
  memory.result_masks =
      take(kResultMasks * Mask::words_to_reach(geometry.extent, {1, 1, 1}) * sizeof(Word));
  memory.scratch_mask =
      take(greater(Mask::words_to_reach(geometry.extent, geometry.taps),
                   Mask::words_to_reach(geometry.extent, geometry.exchanged().taps)) *
           sizeof(Word));
  memory.bytes = end;
  plan.workspace_bytes = end * copies;
  return fits;
}

double points_of(const Box& box) {
  return real(box[0].size()) * real(box[1].size()) * real(box[2].size());
}

double points_of(const Index (&extent)[kAxes]) {
  return real(extent[0]) * real(extent[1]) * real(extent[2]);
}

// Counts the work for ordinary data, which takes one round.
class WorkCounter {
 public:
  explicit WorkCounter(const FlatPlan& plan) : plan_(plan) {}

  WorkCounts count() {
    const Sharing sharing = plan_.schedule.sharing;
    const Index workers = plan_.schedule.workers;
    const JobCounts all = count_jobs(request_);
    const double jobs = real(ceil_div(all.jobs(), sharing == Sharing::kSlices ? workers : 1));
    const double tiles =
        jobs * real(ceil_div(plan_.tiles(), sharing == Sharing::kBlocks ? workers : 1));
    const double helpers = sharing == Sharing::kSlices ? 1 : real(workers);
    const bool shares_lines = plan_.length >= kLeastSharedPoints;
    const double line_helpers = sharing == Sharing::kStages && shares_lines ? helpers : 1;
    const double new_factors =
        plan_.exchanges_roles ? jobs : greater(1.0, jobs / real(all.sources));

    add_lines(tiles * (products_ * (plan_.holds_factors ? 1 : 2) + 1), line_helpers);
    const double held = plan_.holds_factors ? new_factors * products_ : 0;
    add_lines(held + 0.5, shares_lines ? helpers : 1);  // the roots cost half a line
    const double multiplied = tiles * products_ / line_helpers;
    counts_.add(kLaneProduct, multiplied * vectors_);
    add_stream(multiplied,
               line_bytes_ * (1 + (plan_.holds_factors ? products_ : 2)) / line_helpers);

    // The survey and the mask each read the source.
    const Geometry geometry = geometry_of(request_);
    const double sources = jobs * real(all.pairs);
    const double points = points_of(geometry.filled);
    const double readers = points < kLeastSharedPoints ? 1 : helpers;
    const double rows = points / real(greater<Index>(geometry.filled[2].size(), 1));
    counts_.add(kVisit, 4 * sources + 2 * tiles * products_ + 16);
    counts_.add(kTile, sources * rows / readers);
    counts_.add(kVectorMove, 3 * sources * points / real(request_.vector_lanes) / readers);
    counts_.add(kMaskPoint, sources * 6 * Mask::words_to_reach(geometry.extent, geometry.taps));
    const Sweep& sweep = request_.sweep;
    add_tensor(sweep.source, request_.source, sources * points / readers, 3);
    if (request_.wants_gradient) {
      // The factors are a whole tensor too. They are surveyed once, and loaded when not held.
      const double factors = greater(1.0, jobs / real(all.sources));
      const double loads = plan_.holds_factors && !plan_.exchanges_roles ? factors : jobs;
      add_tensor(sweep.destination, request_.cotangent,
                 (factors + loads) * real(all.pairs) * points_of(geometry.taps) / helpers, 1);
    } else {
      add_tensor(sweep.destination, request_.destination,
                 jobs * points_of(geometry.extent) / helpers, 1);
    }
    counts_.add_barriers((readers > 1 ? 2 * sources : 0) +
                             (sharing == Sharing::kBlocks ? jobs : 0) +
                             (sharing == Sharing::kSlices ? 1 : 0),
                         plan_.schedule.workers);
    return counts_;
  }

 private:
  // Each line is moved and transformed.
  void add_lines(double count, double helpers) {
    const double lines = count / helpers;
    counts_.add(kFftPoint, lines * vectors_);
    counts_.add(kFftButterfly, lines * vectors_ * log2_of(plan_.length));
    counts_.add(kVectorMove, lines * vectors_);
    counts_.add(kTile, lines * (4 + real(plan_.cut[0].size * plan_.cut[1].size) / 2));
    counts_.add(kTilePointPastL1,
                3 * lines * vectors_ * missing(line_bytes_, request_.machine.l1_bytes));
    add_stream(lines, line_bytes_ / helpers);
    for (double bytes = line_bytes_; bytes > 1 << 17; bytes /= kLargestRadix)
      add_stream(lines, bytes);
    if (helpers > 1) counts_.add_barriers(3 * count, plan_.schedule.workers);
  }

  // Passes over a line, with this much data between two uses of a point.
  void add_stream(double passes, double distance_bytes) {
    const double cache_lines = passes * line_bytes_ / kCacheLineBytes;
    const sc_machine& machine = request_.machine;
    counts_.add(kStreamedLinePastL2, 2 * cache_lines * missing(distance_bytes, machine.l2_bytes));
    counts_.add(kSpectrumLinePastL3, cache_lines * missing(distance_bytes, machine.l3_bytes));
  }

  // The first pass over an image finds it where the whole tensor is. The others follow at once.
  void add_tensor(const Side& side, const TensorLayout& layout, double points, double passes) {
    const Index step = side.axis[2].step * layout.stride[kTensorAxes - 1];
    if (step != 1 && step != -1) counts_.add(kElementMove, passes * points / 4);
    const double item_bytes = real(layout.element_bytes());
    const double spacing = lesser(real(greater(step, -step)) * item_bytes, real(kCacheLineBytes));
    const double lines = points * spacing / kCacheLineBytes;
    const double image = real(layout.size[2]) * real(layout.size[3]) * real(layout.size[4]);
    const double tensor_bytes = image * real(layout.size[0]) * real(layout.size[1]) * item_bytes;
    const sc_machine& machine = request_.machine;
    counts_.add(kTensorLine, lines * (2 * missing(tensor_bytes, machine.l2_bytes) +
                                      (passes - 1) * missing(image * spacing, machine.l2_bytes)));
    counts_.add(kTensorLinePastL3, lines * missing(tensor_bytes, machine.l3_bytes));
  }

  const FlatPlan& plan_;
  const Request& request_ = plan_.request;
  const double products_ = real(count_jobs(request_).pairs) * real(plan_.parts());
  const bool is_wide_ = request_.sum_bytes == 8 || products_ > kMostFloatProducts;
  const double vectors_ =
      real(plan_.length / (is_wide_ ? plan_.wide_lanes() : request_.vector_lanes));
  const double line_bytes_ = real(plan_.length) * (is_wide_ ? 8 : 4);
  WorkCounts counts_;
};

WorkCounts count_work(const SweepPlan& plan) {
  return WorkCounter(static_cast<const FlatPlan&>(plan)).count();
}

// Every job transforms each of its sources and its results, in lines at least as long as the
// smaller operand.
WorkCounts least_work(const Request& request, int workers) {
  const JobCounts all = count_jobs(request);
  const Geometry geometry = geometry_of(request);
  const double points = real(all.pairs) * points_of(geometry.filled) + points_of(geometry.extent);
  const double vectors = real(all.jobs()) * points / real(request.vector_lanes) / workers;
  WorkCounts counts;
  counts.add(kFftPoint, vectors);
  counts.add(kFftButterfly, vectors * log2_of(line_length(1, request.vector_lanes)));
  counts.add(kVectorMove, 2 * vectors);
  counts.add(kVisit, 6 * real(all.jobs()) * real(all.pairs) / workers);
  return counts;
}

void offer_schedules(FlatPlan& plan, Candidates& candidates) {
  const int workers = candidates.workers();
  for (int a = 0; a < kAxes; ++a) plan.schedule.tile[a] = plan.cut[a].size;
  for (const Sharing sharing : {Sharing::kStages, Sharing::kBlocks, Sharing::kSlices}) {
    const Index shares =
        sharing == Sharing::kBlocks ? plan.tiles() : count_jobs(plan.request).jobs();
    plan.schedule.sharing = sharing;
    plan.schedule.workers = sharing == Sharing::kStages ? workers : lesser<Index>(workers, shares);
    if (sharing != Sharing::kStages && plan.schedule.workers == 1) continue;
    for (const bool holds : {true, false}) {
      plan.holds_factors = holds;
      // Timed tuning tells plans apart by their schedules.
      plan.schedule.slice_bundles = holds ? 1 : 0;
      plan.schedule.slice_destinations = plan.exchanges_roles ? 1 : 0;
      if (map_memory(plan, candidates.cap_bytes())) candidates.offer(plan);
    }
  }
}

// Tries ever smaller tiles, from one for the whole image down to the shortest line.
void search(const Solver& solver, const Request& request, Candidates& candidates) {
  if (!candidates.wants(least_work(request, candidates.workers()))) return;
  FlatPlan plan{};
  plan.start(solver, request);
  plan.schedule.lanes = Lanes::kPatches;
  const Geometry given = geometry_of(request);
  for (const bool exchanges : {false, true}) {
    const Geometry geometry = exchanges ? given.exchanged() : given;
    if (exchanges && points_of(geometry.taps) >= points_of(given.taps)) return;
    plan.exchanges_roles = exchanges;
    for (int a = 0; a < kAxes; ++a) plan.cut[a] = uncut(geometry, a);
    const Index shortest = line_length(1, request.vector_lanes);
    plan.length = 0;
    do {
      const double points =
          real(plan.cut[0].size) * real(plan.cut[1].size) * real(plan.cut[2].size);
      if (points * sizeof(double) > real(candidates.cap_bytes())) continue;
      plan.length = line_length(static_cast<Index>(points), request.vector_lanes);
      offer_schedules(plan, candidates);
    } while (plan.length != shortest && shrink(geometry, plan.cut));
  }
}

}  // namespace

constinit const Solver kFlatFft = {
    .name = "flat",
    .algorithm = SC_ALGORITHM_FFT,
    .is_automatic = true,
    .types = {.reads = kReals, .multiplies_in = kReals, .writes = kReals},
    .applies = applies,
    .search = search,
    .count_work = count_work,
    .routines = SPECCONV_ROUTINES(prepare_nothing, run_flat),
};

}  // namespace specconv::conv::flat
