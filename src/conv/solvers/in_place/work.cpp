// The work of an in-place plan.
#include "base/team.hpp"
#include "conv/solvers/in_place/in_place.hpp"

namespace specconv::conv::in_place {
namespace {

class Counter {
 public:
  explicit Counter(const Plan& plan) : plan_(plan) {
    const bool splits_slices = request_.wants_gradient && plan.schedule.sharing == Sharing::kSlices;
    const Index tasks = splits_slices             ? plan.slices()
                        : request_.wants_gradient ? plan.schedule.workers
                                                  : plan.slices() * plan.jobs();
    share_ = share_of_busiest(tasks, plan.schedule.workers);
    // The last slice and the last jobs may be small. That is no help to a worker with few tasks.
    if (are_many(plan.schedule.workers) && !request_.wants_gradient &&
        tasks < 4 * Index{plan.schedule.workers})
      share_ = lesser(share_ * largest_task_over_mean(), 1.0);
    held_slices_ = real(plan.slices());
    if (splits_slices) held_slices_ *= share_;
    if (!request_.wants_gradient) {
      // The last quarter of the tasks goes to everyone.
      const double common = tasks >= 4 * Index{plan.schedule.workers} && plan.jobs() > 1 ? 0.25 : 0;
      held_slices_ =
          lesser(held_slices_, greater(held_slices_ * (share_ + common * (1 - share_)), 1.0));
    }
  }

  WorkCounts count() {
    const Regions regions(request_, request_.destination_or_cotangent(), plan_.slides());
    regions.for_each(regions.everything(), [&](const Region& region) {
      request_.wants_gradient ? add_gradient(region) : add_destination(region);
    });
    add_weights();
    add_tensors();
    const bool is_shared = request_.wants_gradient && plan_.schedule.sharing == Sharing::kBlocks;
    counts_.add_barriers(is_shared ? 3 * held_slices_ : 1, plan_.schedule.workers);
    return counts_;
  }

 private:
  double largest_task_over_mean() const {
    const Index vectors = ceil_div(plan_.columns, request_.vector_lanes);
    const Index slice =
        plan_.schedule.slice_bundles * lesser(plan_.schedule.slice_destinations, vectors);
    return real(plan_.slices() * slice) / real(plan_.bundles * vectors) * real(plan_.jobs()) *
           real(plan_.job_rows()) / positions();
  }

  void add_shared(Work work, double count) { counts_.add(work, count * share_); }

  // Each slice rounds the left operand again. For a gradient, that is in place of its strips.
  void add_rounding(double rows, double vectors, double terms, double term_parts) {
    constexpr double kSumsForVector = 3, kSumsForRow = 24;
    const double of_row = kSumsForRow + kSumsForVector * terms / real(request_.vector_lanes);
    const double slices = real(plan_.bundles * plan_.slice_grid[1]);
    const double of_right = request_.wants_gradient ? kSumsForVector * terms * vectors : 0;
    add_shared(kPlacedSum, rows * (slices * of_row + vectors * term_parts) +
                               of_right * real(plan_.slice_grid[2]));
  }

  // Counts the products for all columns, cut into `row_parts` by `term_parts` products.
  void add_products(double rows, double row_parts, double terms, double term_parts) {
    const Index bundle_vectors = ceil_div(plan_.columns, request_.vector_lanes);
    const double vectors = real(plan_.bundles * bundle_vectors);
    if (plan_.int16() != nullptr) add_rounding(rows, vectors, terms, term_parts);
    terms *= plan_.term_cost();
    const double panels = real(plan_.bundles * ceil_div(bundle_vectors, plan_.panel_vectors));
    const auto part_rows = static_cast<Index>(rows / row_parts + 0.99);
    const double blocks = row_parts * real(ceil_div(part_rows, plan_.block_rows));
    // A block of few sums waits for the latency of each multiply-add.
    const double sums = greater(rows * vectors, 8 * blocks * panels);
    add_shared(kPlacedMultiplyAdd, sums * terms);
    add_shared(kPlacedLoad, terms * (blocks * vectors + rows * panels));
    if (plan_.spread != kernels::Spread::kScalar)
      add_shared(kPlacedVectorLoad, terms * rows * vectors);
    if (plan_.spread == kernels::Spread::kMember) add_shared(kPermutation, terms * rows * vectors);
    if (request_.source.stride[1] != 1) add_shared(kPlacedStridedLoad, terms * rows * panels);
    add_shared(kPlacedBlock, blocks * panels * term_parts);
    add_shared(kPlacedSum, rows * vectors * term_parts);
    add_shared(kPlacedProduct, row_parts * term_parts * real(plan_.bundles * plan_.slice_grid[1]));

    // What one block of rows reads of the right operand, the next one reads again.
    const double lines =
        vectors * real(request_.vector_lanes * request_.sum_bytes) / kCacheLineBytes;
    const double slices = real(plan_.slice_grid[0] * plan_.slice_grid[1]);
    const double right_bytes = terms / term_parts * lines / slices * kCacheLineBytes;
    const double misses = missing(2 * right_bytes + (request_.wants_gradient ? slice_bytes() : 0),
                                  request_.machine.l2_bytes);
    add_shared(kPlacedLinePastL1,
               blocks * terms * lines * missing(right_bytes, request_.machine.l1_bytes));
    add_shared(kPlacedLinePastL2, blocks * terms * lines * misses);
    const double reloads = request_.wants_gradient ? rows * term_parts : terms * row_parts;
    add_shared(kPlacedLinePastL2,
               reloads * lines * missing(1.5 * slice_bytes(), request_.machine.l2_bytes));
  }

  void add_slides(const Positions& all, double jobs, double terms, double term_parts) {
    const Axis& axis = request_.sweep.real_axis[kAxes - 1];
    const Index width = all.count[kGridAxes - 1], part = plan_.job[kGridAxes - 1];
    const double lines = real(all.size() / width * ceil_div(width, part));
    const double vectors = real(plan_.bundles * ceil_div(plan_.columns, request_.vector_lanes));
    const double sums = real(all.size()) * vectors;
    const double blocks = lines * real(ceil_div(part, plan_.block_rows)) * vectors;
    const double loads = sums * real(axis.stride) + blocks * real(2 * axis.taps - axis.stride);
    add_shared(kPlacedMultiplyAdd, terms * real(axis.taps) * greater(sums, 8 * blocks));
    add_shared(kPlacedLoad, terms * loads);
    if (plan_.spread == kernels::Spread::kMember) add_shared(kPermutation, terms * loads);
    add_shared(kPlacedBlock, blocks * term_parts);
    add_shared(kPlacedSum, sums * term_parts);
    add_shared(kPlacedProduct, jobs * term_parts * real(plan_.bundles * plan_.slice_grid[1]));
    add_shared(kPlacedOffset, real(plan_.slices()) * (lines + jobs * terms));
  }

  void add_destination(const Region& region) {
    double jobs = real(lesser(plan_.schedule.parts, region.positions.size()));
    for (int a = 0; a < kGridAxes; ++a) {
      const Index count = region.positions.count[a];
      const Index step =
          a == 0 || request_.sweep.is_forward() ? 1 : request_.sweep.real_axis[a - 1].stride;
      jobs *= real(lesser(count, ceil_div(count * step, plan_.job[a])));
    }
    const Index terms = region.window.size() * plan_.terms_of_tap;
    const Index chunks = plan_.chunks(terms);
    const double rows = real(region.positions.size());
    if (plan_.slides()) return add_slides(region.positions, jobs, real(terms), real(chunks));
    add_products(rows, jobs, real(terms), real(chunks));
    const bool keeps_terms = chunks == 1 && rows == positions();
    add_shared(kPlacedOffset,
               real(plan_.slices()) * (rows + (keeps_terms ? 0 : jobs * real(terms))));
  }

  void add_gradient(const Region& region) {
    if (region.window.size() == 0) return;
    const Index parts = plan_.schedule.sharing == Sharing::kBlocks ? plan_.schedule.workers : 1;
    const Index terms = region.positions.size();
    const double chunks = real(lesser(terms, parts * ceil_div(terms, parts * plan_.chunk_terms)));
    const bool is_dense = plan_.spread == kernels::Spread::kScalar;
    add_products(real(region.window.size() * plan_.channels),
                 real(is_dense ? plan_.slice_grid[2] : plan_.channels),
                 real(terms) / real(plan_.positions_in_term), chunks);
    add_shared(kPlacedOffset, real(plan_.slices()) * real(terms));
    const Index copied =
        (plan_.left ? region.window.size() * greater(plan_.channels, plan_.left.width / 3) *
                          plan_.slice_grid[1]
                    : 0) +
        (plan_.right ? plan_.columns * plan_.slice_grid[2] : 0);
    add_shared(kStripVector, real(plan_.int16() != nullptr ? 0 : plan_.bundles * copied) *
                                 real(terms) / real(request_.vector_lanes) /
                                 real(plan_.positions_in_term));
    counts_.add(kPlacedOffset, held_slices_ * real(region.window.size() * plan_.slice_channels));
  }

  void add_weights() {
    const double lines = held_slices_ * slice_bytes() / kCacheLineBytes;
    const double all_bytes = real(plan_.slices()) * slice_bytes();
    // Other layers have run since prepared weights were last read.
    if (request_.wants_destination && request_.has_prepared_weights)
      return counts_.add(kPlacedWeightLine, plan_.int16() != nullptr ? lines / 2 : lines);
    const double misses =
        missing(2 * all_bytes / plan_.schedule.workers, request_.machine.l2_bytes);
    counts_.add(kPlacedWeightLine, lines * misses);
    const double vectors = held_slices_ * real(plan_.slice_elements() * plan_.channels_in_term) /
                           real(request_.vector_lanes);
    const bool is_transposed = request_.sweep.is_forward() || !plan_.has_channels_inside;
    counts_.add(is_transposed ? kTransposedWeights : kCopiedWeights, vectors);
    if (plan_.int16() != nullptr && request_.wants_destination)
      counts_.add(kTransposedWeights, vectors);  // as long as rounding them takes
    counts_.add(kVisit, vectors / real(plan_.taps * plan_.slice_channels));
    if (request_.wants_gradient && plan_.schedule.sharing == Sharing::kBlocks) {
      counts_.add(kCrossingLine, lines * (1 - 1.0 / plan_.schedule.workers));
    }
  }

  void add_tensors() {
    const Index element_bytes = request_.source.element_bytes();
    double source = real(request_.source.elements() * element_bytes);
    for (const Axis& axis : request_.sweep.real_axis) {
      if (request_.sweep.is_forward()) source *= lesser(real(axis.taps) / real(axis.stride), 1.0);
    }
    const double destination = real(request_.destination.elements() * element_bytes);
    const bool is_dense = plan_.spread == kernels::Spread::kScalar;
    const double moved = source * real(is_dense ? plan_.slice_grid[1] : 1) +
                         destination * real(request_.wants_gradient ? plan_.slice_grid[2] : 1);
    add_tensor_lines(share_ * moved / kCacheLineBytes, source + destination, plan_, counts_);
    // A slice that has only some of a position's channels reads and writes short runs.
    if (plan_.slices() > 1 && counts_.of[kPlacedTensorLine] > 0) {
      add_shared(kPlacedTensorRun, positions() * real(plan_.slices()));
    }
  }

  double slice_bytes() const { return real(plan_.slice_elements()) * real(request_.sum_bytes); }
  double positions() const {
    const Index* size = request_.destination.size;
    return real(size[0]) * real(size[2]) * real(size[3]) * real(size[4]);
  }

  const Plan& plan_;
  const Request& request_ = plan_.request;
  double share_;        // of all the work, that falls to the busiest worker
  double held_slices_;  // by that worker
  WorkCounts counts_;
};

}  // namespace

WorkCounts count_work(const SweepPlan& plan) {
  return Counter(static_cast<const Plan&>(plan)).count();
}

}  // namespace specconv::conv::in_place
