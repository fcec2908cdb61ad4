// Which problems can be solved in place, and their schedules.
#include "conv/solvers/in_place/in_place.hpp"

#include <initializer_list>
#include <limits>

#include "base/failure.hpp"
#include "base/team.hpp"
#include "conv/planning/candidates.hpp"

namespace specconv::conv::in_place {
namespace {

using kernels::Spread;

bool suits(const Request& request) {
  const TensorLayout& columns = request.destination_or_cotangent();
  const bool fills_lanes = columns.size[1] > 1 ? columns.stride[1] == 1 : request.vector_lanes == 1;
  bool suits = request.wants_gradient != request.wants_destination && fills_lanes &&
               has_short_offsets(columns) && has_short_offsets(request.source);
  double depth = real(request.sweep.source.channels);
  for (const Axis& axis : request.sweep.real_axis) {
    suits &= axis.taps <= kMostTaps && axis.stride <= kMostStride;
    depth *= real(axis.taps);
  }
  return suits && depth * kernels::kMostPanelVectors * real(request.vector_lanes) < kMostElements;
}

Spread spread_of(bool is_dense, const Request& request) {
  if (is_dense) return Spread::kScalar;
  return request.sweep.source.channels == 1 ? Spread::kVector : Spread::kMember;
}

bool fills_vectors_with_groups(const Request& request) {
  const Index size = request.sweep.source.channels;
  const bool has_kernel = with_kernels(request, [&](const auto& table) {
    const Spread spread = spread_of(/*is_dense=*/false, request);
    return kernel_for(table, request, spread, request.sum_type).multiply != nullptr;
  });
  return has_kernel && request.source.stride[1] == 1 && request.sweep.groups > 1 &&
         size == request.sweep.destination.channels &&
         (size == 1 || (size < request.vector_lanes && request.vector_lanes % size == 0));
}

// A gradient rounds its operands as it copies them to strips. A destination reads the source where
// it lies, so that must have the product's type already, and whole lanes of channels.
sc_dtype product_type_for(const Solver& solver, const Request& request) {
  const sc_dtype type = solver.fastest_product_type(request);
  const bool has_whole_lanes = request.sweep.source.channels % request.packing(type) == 0 ||
                               (request.sweep.groups == 1 && request.has_padded_source());
  const bool can_read = request.wants_gradient || (request.source.type == type && has_whole_lanes);
  return request.source.stride[1] == 1 && can_read ? type : request.sum_type;
}

// Not every mix of the types that a solver reads and writes has a kernel.
bool has_kernel_for_types(const Solver& solver, bool is_dense, const Request& request) {
  const TensorLayout &source = request.source, &other = request.destination_or_cotangent();
  if (product_type_for(solver, request) != request.sum_type) return true;
  if (!source.is_narrow()) return !other.is_narrow();
  return !is_dense && (source.type == other.type || request.wants_destination);
}

template <bool kIsDense>
sc_status applies(const Solver& solver, const Request& request, sc_error* error) {
  if (suits(request) && has_kernel_for_types(solver, kIsDense, request) &&
      (kIsDense || fills_vectors_with_groups(request))) {
    return SC_OK;
  }
  return Failure(error, SC_UNSUPPORTED) << solver.name << " needs channels last and a small window";
}

Index taps_of(const Sweep& sweep) {
  return sweep.real_axis[0].taps * sweep.real_axis[1].taps * sweep.real_axis[2].taps;
}

// A destination rounds each window as a whole, but a pointwise layer's terms in chunks.
bool can_round_to_int16(const Solver& solver, const Request& request) {
  constexpr Index kLeastChannels = 32;
  const Index channels = request.sweep.source.channels, taps = taps_of(request.sweep);
  if (!kBuildsInt16 || request.int16 == nullptr || request.source.stride[1] != 1 ||
      channels < kLeastChannels || product_type_for(solver, request) != request.sum_type)
    return false;
  if (request.wants_gradient) return taps <= kMostInt16GradientTaps;
  return channels % 2 == 0 && (taps == 1 || taps * channels <= kernels::kMostInt16Terms);
}

class Search {
 public:
  Search(const Solver& solver, bool is_dense, bool rounds_to_int16, const Request& request,
         Candidates& candidates)
      : candidates_(candidates) {
    const Sweep& sweep = request.sweep;
    plan_.start(solver, request);
    plan_.rounds_to_int16 = rounds_to_int16;
    plan_.spread = spread_of(is_dense, request);
    plan_.bundles = is_dense ? sweep.groups : 1;
    plan_.columns = sweep.destination.channels * (is_dense ? 1 : sweep.groups);
    plan_.channels = sweep.source.channels;
    plan_.taps = taps_of(sweep);
    const TensorLayout& weights = request.wants_gradient ? request.weight_grad : request.weight;
    plan_.product_type = product_type_for(solver, request);
    const Index packing = request.packing(plan_.product_type);
    plan_.channels_in_term = request.wants_destination ? packing : 1;
    plan_.positions_in_term = request.wants_gradient ? packing : 1;
    plan_.has_channels_inside =
        weights.stride[1] == 1 || plan_.taps == 1 || plan_.channels_in_term > 1 || rounds_to_int16;
    constexpr Index kStagedTerms = 128;
    if (plan_.channels_in_term > 1)
      plan_.staged_channels =
          packing * clamped(kStagedTerms / plan_.taps, Index{1}, plan_.channels);
    plan_.schedule.lanes = is_dense ? Lanes::kChannels : Lanes::kGroups;
    plan_.schedule.workers = candidates.workers();
    for (int a = 0; a < kAxes; ++a) plan_.schedule.tile[a] = sweep.real_axis[a].taps;
    // A model's weights may have been packed in narrower panels, for many workers.
    const auto* const model = static_cast<const Plan*>(candidates.model());
    use_panels(model != nullptr && can_share_prepared(*model) ? model->panel_vectors : 0);
  }

  void run() {
    if (candidates_.near_model() == nullptr && !candidates_.wants(least_work())) return;
    const auto l2_bytes = static_cast<Index>(request_.machine.l2_bytes);
    Index last_elements = 0;
    // A gradient visits each of its sums once in a long while, so they need not fit L2.
    // Under a tight cap, the smallest slices take a quarter of it.
    const Index most_bytes =
        16 * lesser(l2_bytes / (request_.wants_gradient ? 4 : 16), candidates_.cap_bytes());
    const auto try_slices_of = [&](Index most_elements) {
      cut_slices(most_elements);
      if (plan_.slice_elements() != last_elements) try_slices();
      last_elements = plan_.slice_elements();
    };
    const auto* const near = static_cast<const Plan*>(candidates_.near_model());
    const bool has_grown =
        near != nullptr && request_.destination.elements() > near->request.destination.elements();
    if (near == nullptr) {
      for (const Index part : {1, 2, 4, 8, 16, 64})
        try_slices_of(most_bytes / part / request_.sum_bytes);
    } else {
      // So few slices may have been cut only to give each worker one.
      if (has_grown && near->slices() <= plan_.schedule.workers)
        try_slices_of(most_bytes / request_.sum_bytes);
      try_slices_of(near->slice_elements());
    }
    // There may be too few positions to share, so also try a slice for each worker.
    if (!has_grown && plan_.slices() < plan_.schedule.workers)
      try_slices_of(plan_.slice_elements() / plan_.schedule.workers);
    if (are_many(plan_.schedule.workers) && request_.wants_destination) try_grids(most_bytes);
  }

 private:
  Index vectors() const { return ceil_div(plan_.columns, request_.vector_lanes); }

  // 0 stands for the fastest width.
  void use_panels(Index width) {
    with_kernels(request_, [&](const auto& table) {
      const auto& kernel = kernel_for(table, request_, plan_.spread, plan_.product_type);
      plan_.panel_vectors =
          width > 0 ? width : best_panel(kernel, plan_.spread, plan_.columns, table.lanes);
      plan_.wants_slides = Plan::kCanSlide && plan_.int16() == nullptr && should_slide(kernel);
      plan_.block_rows =
          plan_.slides() ? kernel.slide_positions : kernel.block_rows[plan_.panel_vectors];
    });
  }

  template <class T>
  bool should_slide(const kernels::PlacedKernel<T>& kernel) const {
    using kernels::Slide;
    const Sweep& sweep = request_.sweep;
    const Axis& line = sweep.real_axis[kAxes - 1];
    const bool is_dense = plan_.spread == Spread::kScalar;
    // Fewer sums than this would wait for each multiply-add, the longer the more terms they have.
    const Index least_positions = is_dense ? 6 : 3;
    // A matrix product shares each load among a panel's vectors instead, but does not prefetch the
    // planes of an image.
    const Index most_vectors = request_.source.stride[1] == 1 ? 1 : 2;
    return request_.wants_destination && line.taps <= Slide::kMostTaps &&
           line.stride <= (sweep.is_forward() ? Slide::kMostStride : 1) && line.dilation == 1 &&
           kernel.slide[line.taps][line.stride] != nullptr &&
           request_.destination.size[1 + kAxes] >= least_positions &&
           (!is_dense || vectors() <= most_vectors);
  }

  WorkCounts least_work() const {
    double terms = real(request_.sweep.batch * plan_.channels);
    for (const Axis& axis : request_.sweep.real_axis) {
      Index meetings = 0;
      for (Index tap = 0; tap < axis.taps; ++tap) {
        meetings += greater<Index>(axis.outputs_of_tap(tap).size(), 0);
      }
      terms *= real(meetings);
    }
    terms *= plan_.term_cost() / real(request_.packing(plan_.product_type));
    WorkCounts counts;
    counts.add(kPlacedMultiplyAdd,
               terms * real(plan_.bundles * vectors()) / plan_.schedule.workers);
    return counts;
  }

  // A gradient's slice is near a square, since it reads its two operands once for each slice.
  void cut_slices(Index most_elements) {
    const Index panels = ceil_div(vectors(), plan_.panel_vectors);
    const Index channel_elements = plan_.taps * plan_.panel_columns();
    plan_.slice_channels = plan_.channels;
    if (request_.wants_gradient && plan_.spread == Spread::kScalar) {
      Index side = 1;
      while (2 * side * side <= most_elements) side *= 2;
      side = greater<Index>(side / plan_.taps, kernels::kMaxLanes);
      const Index most = most_elements / channel_elements;
      const Index lanes = lesser<Index>(most, request_.vector_lanes);
      const Index part = even_part(plan_.channels, greater(lesser(side, most), most / panels));
      plan_.slice_channels = lesser(round_up(part, greater<Index>(lanes, 1)), plan_.channels);
    }
    plan_.terms_of_tap = ceil_div(plan_.slice_channels, plan_.channels_in_term);
    const Index most_panels = most_elements / plan_.panel_elements();
    Schedule& schedule = plan_.schedule;
    schedule.slice_destinations = even_part(panels, most_panels) * plan_.panel_vectors;
    schedule.slice_bundles = even_part(plan_.bundles, most_panels / panels);
    plan_.slice_grid[0] = ceil_div(plan_.bundles, schedule.slice_bundles);
    plan_.slice_grid[1] = ceil_div(plan_.columns, plan_.slice_columns());
    plan_.slice_grid[2] = ceil_div(plan_.channels, plan_.slice_channels);
  }

  void try_slices() {
    Schedule& schedule = plan_.schedule;
    if (request_.wants_gradient) {
      schedule.patch_tiles[0] = schedule.patch_tiles[1] = 1;
      schedule.patch_tiles[2] = plan_.slice_channels;
      for (const Index terms : {16, 64, 128, 256}) {
        schedule.block_patches = plan_.chunk_terms = plan_.positions_in_term * terms;
        if (plan_.spread == Spread::kScalar) choose_strips();
        schedule.sharing = Sharing::kSlices;
        offer(plan_.taps * plan_.slice_channels);
        schedule.sharing = Sharing::kBlocks;
        if (schedule.workers > 1) offer(plan_.taps * plan_.slice_channels);
      }
      return;
    }
    // A narrow destination cannot hold part of a sum, and int16 has one scale for a window.
    plan_.chunk_terms = plan_.taps * plan_.terms_of_tap;
    // Under a tight cap, the table of terms gets a quarter of it.
    const Index room = candidates_.cap_bytes() / 4 / Index{sizeof(kernels::Term)};
    if (!request_.destination.is_narrow() && plan_.int16() == nullptr)
      plan_.chunk_terms = lesser(clamped<Index>(room, 1, kMostChunkTerms), plan_.chunk_terms);
    if (plan_.int16() != nullptr && plan_.taps == 1)
      plan_.chunk_terms = 2 * even_part(plan_.channels / 2, kMostChunkTerms);
    schedule.sharing = Sharing::kBlocks;
    Index last_rows = 0;
    for (const Index most_rows : {1024, 256, 64, 16}) {
      // Windows that slide take several lines at once, since each reads the source's again.
      const Index rows = cut_jobs(plan_.slides() ? 4 * most_rows : most_rows);
      if (rows != last_rows) offer(rows);
      last_rows = rows;
      // Shorter jobs only balance workers, or fit a tight cap.
      if (schedule.workers == 1 && candidates_.has_best()) break;
    }
  }

  // Many workers have a task or two each, so those must be equal. They form a grid: each worker of
  // a crew has the crew's slices, and its own part of the positions.
  void try_grids(Index most_bytes) {
    const SweepPlan* const model = candidates_.model();
    const Index widest = plan_.panel_vectors, workers = plan_.schedule.workers;
    const Index narrowest = model != nullptr && can_share_prepared(*model) ? widest : 1;
    for (Index crew = 1; crew <= workers; crew = crew < 4 ? crew + 1 : 2 * crew) {
      Index last_slices = 0;
      for (Index width = widest; width >= narrowest; --width) {
        use_panels(width);
        const Index panels = plan_.bundles * ceil_div(vectors(), width), crews = workers / crew;
        const Index most_panels = most_bytes / 2 / request_.sum_bytes / plan_.panel_elements();
        cut_slices(even_part(ceil_div(panels, crews), most_panels) * plan_.panel_elements());
        if (plan_.slices() == last_slices) continue;
        last_slices = plan_.slices();
        offer(cut_jobs_for(workers / lesser(crews, plan_.slices())));
      }
    }
  }

  // Into a multiple of `crew` jobs. Returns the rows of the largest.
  Index cut_jobs_for(Index crew) {
    constexpr Index kMostRows = 256;
    const Index* size = request_.destination.size;
    const Index positions = size[0] * size[2] * size[3] * size[4];
    const Index jobs = crew * ceil_div(positions, crew * kMostRows);
    // A part of the whole has a part of every region, however small, so only one region is cut so.
    if (plan_.slides() || Regions(request_, request_.destination).count() > 1)
      return cut_jobs(ceil_div(positions, jobs) + size[4] - 1);
    cut_jobs(positions);
    plan_.schedule.parts = lesser(jobs, positions);
    return plan_.job_rows();
  }

  void choose_strips() {
    if (plan_.has_narrow_products()) {
      plan_.left = {kernels::kMaxLanes, plan_.chunk_terms / plan_.positions_in_term};
      plan_.right = {plan_.panel_columns(), plan_.chunk_terms / plan_.positions_in_term};
      return;
    }
    const Index columns = lesser(plan_.slice_columns(), plan_.columns);
    const Index adjacent_rows = request_.source.stride[1] == 1 ? plan_.slice_channels : 1;
    plan_.left = Strips::of_left(plan_.chunk_terms, adjacent_rows, columns);
    plan_.right = Strips::of_right(plan_.chunk_terms, plan_.taps * plan_.slice_channels, columns,
                                   plan_.panel_columns());
  }

  Index cut_jobs(Index most_rows) {
    Index rows = 1;
    for (int a = kGridAxes - 1; a >= 0; --a) {
      plan_.job[a] = even_part(request_.destination.size[a == 0 ? 0 : 1 + a], most_rows / rows);
      rows *= plan_.job[a];
      (a == 0 ? plan_.schedule.block_patches : plan_.schedule.patch_tiles[a - 1]) = plan_.job[a];
    }
    return plan_.slides() ? rows / plan_.job[kGridAxes - 1] : rows;
  }

  Index int16_scratch() const {
    using kernels::Int16Kernels;
    if (plan_.int16() == nullptr) return 0;
    if (request_.wants_destination) return Int16Kernels::scratch_to_multiply(plan_.chunk_terms);
    return Int16Kernels::scratch_to_correlate(plan_.chunk_terms, plan_.taps * plan_.slice_channels,
                                              plan_.slice_columns());
  }

  void offer(Index rows) {
    const double slice_bytes = real(plan_.slice_elements()) * real(request_.sum_bytes);
    if (slice_bytes * plan_.schedule.workers > real(candidates_.cap_bytes())) return;
    Index bytes = 0;
    const auto take = [&](Index count, Index each) {
      const Index start = bytes;
      bytes += round_up(count * each, kCacheLineBytes);
      return start;
    };
    double positions = 1;
    for (const int a : {0, 2, 3, 4}) positions *= real(request_.destination.size[a]);
    plan_.has_long_sums =
        request_.wants_gradient && positions > real(2 * kChunksInPartialSum * plan_.chunk_terms);
    plan_.buffers = {take(plan_.slice_elements(), request_.sum_bytes),
                     take(plan_.has_long_sums ? plan_.slice_elements() : 0, request_.sum_bytes),
                     take(plan_.chunk_terms, sizeof(kernels::Term)),
                     take(rows, sizeof(Index)),
                     take(rows, sizeof(Index)),
                     take(request_.wants_gradient ? 2 * plan_.chunk_terms : 0, sizeof(Index)),
                     take(plan_.taps * (plan_.left.elements(plan_.slice_channels) +
                                        plan_.staged_channels * request_.vector_lanes),
                          request_.sum_bytes),
                     take(plan_.right.elements(plan_.slice_columns()), request_.sum_bytes),
                     take(int16_scratch(), sizeof(float)),
                     bytes};
    plan_.workspace_bytes = bytes * plan_.schedule.workers;
    const double prepared_bytes =
        request_.wants_destination ? slice_bytes * real(plan_.slices()) : 0;
    if (prepared_bytes > real(std::numeric_limits<Index>::max() / 4)) return;
    plan_.prepared_bytes = round_up(static_cast<Index>(prepared_bytes), kCacheLineBytes);
    candidates_.offer(plan_);
  }

  Candidates& candidates_;
  Plan plan_{};
  const Request& request_ = plan_.request;
};

template <bool kIsDense>
void search(const Solver& solver, const Request& request, Candidates& candidates) {
  const SweepPlan* const model = candidates.model();
  const bool may_round = kIsDense && can_round_to_int16(solver, request);
  const bool has_chosen = may_round && model != nullptr && can_share_prepared(*model);
  if (may_round && (!has_chosen || model->rounds_to_int16))
    Search(solver, kIsDense, /*rounds_to_int16=*/true, request, candidates).run();
  if (!has_chosen || !model->rounds_to_int16)
    Search(solver, kIsDense, /*rounds_to_int16=*/false, request, candidates).run();
}

// The panels of a single bundle follow each other however they are cut into slices.
bool prepare_alike(const SweepPlan& first, const SweepPlan& second) {
  const auto &a = static_cast<const Plan&>(first), &b = static_cast<const Plan&>(second);
  return a.panel_vectors == b.panel_vectors &&
         (a.bundles == 1 || (a.slice_columns() == b.slice_columns() &&
                             a.schedule.slice_bundles == b.schedule.slice_bundles));
}

template <bool kIsDense>
constexpr Solver make_solver(const PerPrecision<Routines>& routines) {
  return {.name = kIsDense ? "in-place" : "in-place-groups",
          .algorithm = SC_ALGORITHM_DIRECT,
          .is_automatic = true,
          .types = {kRealsAndBfloat16, kIsDense ? kRealsAndBfloat16 : kReals, kRealsAndBfloat16},
          .applies = applies<kIsDense>,
          .search = search<kIsDense>,
          .count_work = count_work,
          .routines = routines,
          .has_epilogue = true,
          .works_in_place = true,
          .prepare_alike = prepare_alike,
          .refit = fits_as_it_is};
}

}  // namespace

Slice Plan::slice_at(Index number) const {
  const Index row = number / slice_grid[2];
  return {part_at(row / slice_grid[1], schedule.slice_bundles, bundles),
          part_at(row % slice_grid[1], slice_columns(), columns),
          part_at(number % slice_grid[2], slice_channels, channels)};
}

Index Plan::jobs() const {
  Index count = schedule.parts;
  for (int a = 0; a < kGridAxes; ++a)
    count *= ceil_div(request.destination.size[a == 0 ? 0 : 1 + a], job[a]);
  return count;
}

Box Plan::job_at(Index number) const {
  Box box;
  number /= schedule.parts;
  for (int a = kGridAxes - 1; a >= 0; --a) {
    const Index size = request.destination.size[a == 0 ? 0 : 1 + a];
    const Index parts = ceil_div(size, job[a]);
    box.axis[a] = part_at(number % parts, job[a], size);
    number /= parts;
  }
  return box;
}

constexpr PerPrecision<Routines> kAll = SPECCONV_ROUTINES(pack_weights, run_in_place);
constexpr PerPrecision<Routines> kForward = {{nullptr, run_destination<float>}, {}};

constinit const Solver kDense = make_solver<true>(kAll);
constinit const Solver kGrouped = make_solver<false>(kAll);
constinit const Solver kDenseForward = make_solver<true>(kForward);
constinit const Solver kGroupedForward = make_solver<false>(kForward);

}  // namespace specconv::conv::in_place
