// Pointwise layers with channels first, in place. It is the same product with the roles exchanged:
// its rows are the destination's channels, and its columns a plane's positions. So the weights need
// no preparing.
#include <initializer_list>

#include "base/failure.hpp"
#include "base/team.hpp"
#include "conv/phase_timer.hpp"
#include "conv/planning/candidates.hpp"
#include "conv/solvers/in_place/in_place.hpp"

namespace specconv::conv::in_place {
namespace {

constexpr Index kChunkTerms = 256;
constexpr Index kMostTaskRows = 1024;

// A task is a box of rows and columns, in one group of one sample. Its rows change fastest.
struct PlanePlan : SweepPlan {
  Index positions;
  Index panel_vectors, block_rows;
  Index task_rows, task_columns;
  Index chunk_terms;
  Strips left, right;

  Index rows() const { return request.sweep.destination.channels; }
  Index terms() const { return request.sweep.source.channels; }
  Index row_parts() const { return ceil_div(rows(), task_rows); }
  Index column_parts() const { return ceil_div(positions, task_columns); }
  Index images() const { return request.sweep.batch * request.sweep.groups; }
  Index tasks() const { return images() * column_parts() * row_parts(); }
  Index table_bytes() const {
    return round_up(chunk_terms * Index{sizeof(kernels::Term)} +
                        2 * (task_rows + chunk_terms) * Index{sizeof(Index)},
                    kCacheLineBytes);
  }
  // In the weights, from one row to the next and from one term to the next.
  Index row_stride() const { return request.weight.stride[request.sweep.is_forward() ? 0 : 1]; }
  Index term_stride() const { return request.weight.stride[request.sweep.is_forward() ? 1 : 0]; }
};

// 0 unless a channel's positions lie side by side.
Index positions_in_plane(const TensorLayout& layout) {
  Index count = 1;
  for (int a = kTensorAxes - 1; a >= 2; --a) {
    if (layout.size[a] > 1 && layout.stride[a] != count) return 0;
    count *= layout.size[a];
  }
  return count;
}

sc_status applies(const Solver&, const Request& request, sc_error* error) {
  bool suits = !request.wants_gradient && has_short_offsets(request.source) &&
               has_short_offsets(request.weight) && positions_in_plane(request.source) > 1 &&
               positions_in_plane(request.destination) > 1;
  for (const Axis& axis : request.sweep.real_axis) {
    suits &= axis.taps == 1 && axis.padding == 0 && axis.input == axis.output &&
             (axis.stride == 1 || axis.input == 1);
  }
  if (suits) return SC_OK;
  return Failure(error, SC_UNSUPPORTED) << "planes need a pointwise layer with channels first";
}

WorkCounts count_plane_work(const SweepPlan& sweep) {
  const auto& plan = static_cast<const PlanePlan&>(sweep);
  const Request& request = plan.request;
  const sc_machine& machine = request.machine;
  const double images = real(plan.images()) * share_of_busiest(plan.tasks(), plan.schedule.workers);
  const Index vectors = ceil_div(plan.positions, request.vector_lanes);
  const double panels = real(ceil_div(vectors, plan.panel_vectors));
  const double rows = images * real(plan.rows());
  const double blocks = images * real(plan.row_parts() * ceil_div(plan.task_rows, plan.block_rows));
  const double terms = real(plan.terms());
  const double chunks = real(ceil_div(plan.terms(), plan.chunk_terms));
  WorkCounts counts;
  counts.add(kPlacedMultiplyAdd, terms * greater(rows * real(vectors), 8 * blocks * panels));
  counts.add(kPlacedLoad, terms * (blocks * real(vectors) + rows * panels));
  counts.add(kPlacedBlock, blocks * panels * chunks);
  counts.add(kPlacedSum, rows * real(vectors) * chunks);
  counts.add(kPlacedProduct, images * real(plan.row_parts() * plan.column_parts()) * chunks);
  counts.add(kPlacedOffset, 2 * real(plan.task_rows + plan.chunk_terms));
  const Index copied = (plan.left ? plan.rows() * plan.column_parts() : 0) +
                       (plan.right ? plan.positions * plan.row_parts() : 0);
  counts.add(kStripVector, images * terms * real(copied) / real(request.vector_lanes));

  // A run of columns starts anywhere in a line.
  const double item_bytes = real(request.sum_bytes);
  const double run_lines = real(plan.task_columns) * item_bytes / kCacheLineBytes + 1;
  const double plane_lines = run_lines * real(plan.column_parts());
  const double right_bytes = real(plan.chunk_terms) * run_lines * kCacheLineBytes;
  const double weight_bytes = real(plan.rows()) * terms * item_bytes;
  counts.add(kPlacedLinePastL1,
             blocks * terms * plane_lines * missing(right_bytes, machine.l1_bytes));
  counts.add(kPlacedLinePastL2,
             blocks * terms * plane_lines * missing(2 * right_bytes, machine.l2_bytes));
  counts.add(kPlacedWeightLine, images * real(plan.column_parts()) * weight_bytes /
                                    kCacheLineBytes *
                                    missing(2 * (weight_bytes + right_bytes), machine.l2_bytes));
  const double planes = images * (terms + real(plan.rows()));
  add_tensor_lines(planes * plane_lines,
                   planes * plan.schedule.workers * real(plan.positions) * item_bytes, plan,
                   counts);
  counts.add(kPlaneRun, planes * real(plan.column_parts()));
  counts.add_barriers(1, plan.schedule.workers);
  return counts;
}

void search(const Solver& solver, const Request& request, Candidates& candidates) {
  PlanePlan plan{};
  plan.start(solver, request);
  plan.positions = positions_in_plane(request.source);
  const int workers = candidates.workers();
  WorkCounts least;
  least.add(kPlacedMultiplyAdd, real(plan.images()) * real(plan.rows()) * real(plan.terms()) *
                                    real(ceil_div(plan.positions, request.vector_lanes)) / workers);
  if (!candidates.wants(least)) return;
  with_kernels(request, [&](const auto& table) {
    plan.panel_vectors =
        best_panel(table.placed_dense, kernels::Spread::kScalar, plan.positions, table.lanes);
    plan.block_rows = table.placed_dense.block_rows[plan.panel_vectors];
  });
  const Index panel = plan.panel_vectors * request.vector_lanes;
  plan.chunk_terms = even_part(plan.terms(), kChunkTerms);
  Index last_columns = 0;
  for (const Index most_columns : {1024, 256, 128, 64}) {
    plan.task_columns = even_part(ceil_div(plan.positions, panel), most_columns / panel) * panel;
    if (plan.task_columns == last_columns) continue;
    last_columns = plan.task_columns;
    const Index row_parts =
        ceil_div<Index>(workers > 1 ? 2 * workers : 1, plan.images() * plan.column_parts());
    plan.task_rows =
        round_up(even_part(ceil_div(plan.rows(), row_parts), kMostTaskRows), plan.block_rows);
    plan.left = Strips::of_left(plan.chunk_terms, plan.row_stride() == 1 ? plan.task_rows : 1,
                                plan.task_columns);
    plan.right = Strips::of_right(plan.chunk_terms, plan.task_rows, plan.task_columns, panel);
    const Index copies =
        plan.left.elements(plan.task_rows) + plan.right.elements(plan.task_columns);
    plan.workspace_bytes =
        workers * (plan.table_bytes() + round_up(copies * request.sum_bytes, kCacheLineBytes));
    plan.schedule = {Lanes::kPatches,  {1, 1, 1}, {1, 1, plan.task_columns}, 1, 1, plan.task_rows,
                     Sharing::kBlocks, workers};
    candidates.offer(plan);
  }
}

template <class T>
class PlaneWorker {
 public:
  PlaneWorker(const Run<T>& run, int number) : run_(run), number_(number) {
    for (Index row = 0; row < plan_.task_rows; ++row) {
      left_rows_[row] = plan_.left ? plan_.left.place(row) : row * plan_.row_stride();
      out_rows_[row] = row * request_.destination.stride[1];
    }
    for (Index c = 0; c < plan_.chunk_terms; ++c) {
      filters_[c] = c * plan_.term_stride();
      planes_[c] = c * request_.source.stride[1];
      terms_[c] = {static_cast<std::int32_t>(plan_.left ? c * plan_.left.width : filters_[c]),
                   static_cast<std::int32_t>(plan_.right ? c * plan_.right.width : planes_[c]), 0};
    }
  }

  void run(WorkQueue tasks) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_PRODUCT, number_);
    for (Index task = tasks.next(); task != WorkQueue::kEmpty; task = tasks.next()) {
      if (should_stop(plan_, run_.context)) return;
      const Index strip = task / plan_.row_parts();
      compute(strip / plan_.column_parts(),
              part_at(task % plan_.row_parts(), plan_.task_rows, plan_.rows()),
              part_at(strip % plan_.column_parts(), plan_.task_columns, plan_.positions));
    }
  }

 private:
  void compute(Index image, Range rows, Range columns) const {
    const Index sample = image / request_.sweep.groups, group = image % request_.sweep.groups;
    const auto offset_in = [&](const TensorLayout& layout, Index channels) {
      return sample * layout.stride[0] + group * channels * layout.stride[1] + columns.begin;
    };
    const Index out =
        offset_in(request_.destination, plan_.rows()) + rows.begin * request_.destination.stride[1];
    const kernels::Epilogue<T> epilogue = run_.tensors.epilogue_or_bias().from(
        group * plan_.rows() + rows.begin, out, request_.sum_type);
    const Index group_stride =
        request_.weight.size[0] / request_.sweep.groups * request_.weight.stride[0];
    const T* const weights =
        run_.tensors.weight + group * group_stride + rows.begin * plan_.row_stride();
    const T* const source =
        typed<T>(run_.tensors.source) + offset_in(request_.source, plan_.terms());
    kernels::PlacedProduct<T> product{};
    product.rows = rows.size();
    product.columns = columns.size();
    product.panel_vectors = plan_.panel_vectors;
    product.terms = terms_;
    product.left_rows = left_rows_;
    product.right_panel_stride = product.out_panel_stride =
        plan_.panel_vectors * request_.vector_lanes;
    product.out = typed<T>(run_.tensors.destination) + out;
    product.out_rows = out_rows_;
    product.rows_are_channels = true;
    for (Index first = 0; first < plan_.terms(); first += plan_.chunk_terms) {
      product.term_count = lesser(plan_.chunk_terms, plan_.terms() - first);
      product.left = weights + first * plan_.term_stride();
      product.right = source + first * request_.source.stride[1];
      product.accumulate = first > 0;
      if (first + product.term_count == plan_.terms() && !epilogue.is_idle())
        product.epilogue = &epilogue;
      copy_to_strips(product);
      run_.kernels.placed_dense.multiply(product);
    }
  }

  void copy_to_strips(kernels::PlacedProduct<T>& product) const {
    const auto copy = run_.kernels.placed_dense.copy;
    if (const Strips& strips = plan_.left) {
      copy({product.left, filters_, product.term_count, product.rows, strips.width, left_copy_,
            strips.stride()});
      product.left = left_copy_;
    }
    if (const Strips& strips = plan_.right) {
      copy({product.right, planes_, product.term_count, product.columns, strips.width, right_copy_,
            strips.stride()});
      product.right = right_copy_;
      product.right_panel_stride = strips.stride();
    } else {
      product.ahead.right = product.columns;
    }
  }

  const Run<T>& run_;
  const PlanePlan& plan_ = static_cast<const PlanePlan&>(run_.plan);
  const Request& request_ = plan_.request;
  int number_;
  std::byte* memory_ = run_.workspace + number_ * (plan_.workspace_bytes / plan_.schedule.workers);
  Index* left_rows_ = reinterpret_cast<Index*>(memory_);
  Index* out_rows_ = left_rows_ + plan_.task_rows;
  Index* filters_ = out_rows_ + plan_.task_rows;  // these two by term, in the caller's tensors
  Index* planes_ = filters_ + plan_.chunk_terms;
  kernels::Term* terms_ = reinterpret_cast<kernels::Term*>(planes_ + plan_.chunk_terms);
  T* left_copy_ = reinterpret_cast<T*>(memory_ + plan_.table_bytes());
  T* right_copy_ = left_copy_ + plan_.left.elements(plan_.task_rows);
};

template <class T>
void run_planes(const Run<T>& run) {
  Team(run.context, run.plan.schedule.workers)
      .distribute(static_cast<const PlanePlan&>(run.plan).tasks(), Assignment::kLastQuarterOnDemand,
                  [&](int worker, WorkQueue tasks) { PlaneWorker<T>(run, worker).run(tasks); });
}

}  // namespace

constinit const Solver kPlanes = {
    .name = "in-place-planes",
    .algorithm = SC_ALGORITHM_DIRECT,
    .is_automatic = true,
    .types = {.reads = kReals, .multiplies_in = kReals, .writes = kReals},
    .applies = applies,
    .search = search,
    .count_work = count_plane_work,
    .routines = SPECCONV_ROUTINES(prepare_nothing, run_planes),
    .has_epilogue = true,
    .works_in_place = true,
};

}  // namespace specconv::conv::in_place
