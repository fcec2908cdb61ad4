// The loops of a tiled solver: slices of weights, and blocks of patches within each. They decide
// who does what, prefetch, and add up the gradient in an order that repeats.
#pragma once

#include "base/team.hpp"
#include "conv/guards/round.hpp"
#include "conv/phase_timer.hpp"
#include "conv/solvers/tiles/lookahead.hpp"

namespace specconv::conv {

// Work lies in the buffers of `owner`, and `team` shares it.
struct Workers {
  int owner;
  Team team;
};

struct SliceStep : Slice {
  Index number;
  Range units;
  bool source_is_loaded;  // the owner's buffer still holds the only block of these units
  Workers workers;
};

// One block, with one bundle of a slice.
template <class T>
struct BlockStep : Block {
  Index bundle;
  Range destinations;
  Index weight_offset;  // of the bundle within the slice
  T* gradient;          // of the bundle
  bool adds_to_gradient;
  Workers workers;
  Lookaheads& ahead;
  const SweepPlan& plan;
  const sc_context& context;

  // Shares out all pairs of a unit and a vector, and calls body(worker, unit, range of vectors).
  template <class Body>
  void for_each_unit(Range vectors, const Body& body) const {
    const Index count = vectors.size();
    workers.team.split(units.size() * count, [&](int worker, Range share) {
      for (Index unit = share.begin / count; unit * count < share.end; ++unit) {
        body(worker, unit,
             Range{vectors.begin + greater<Index>(share.begin - unit * count, 0),
                   vectors.begin + lesser(share.end - unit * count, count)});
      }
    });
  }

  // Shares out the chunks of a product, and prefetches a little before each body(worker, chunk).
  template <class Body>
  void for_each_chunk(Index chunks, const Body& body) const {
    workers.team.distribute(
        chunks, Assignment::kLastQuarterOnDemand, [&](int worker, WorkQueue queue) {
          for (Index chunk = queue.next(); chunk != WorkQueue::kEmpty; chunk = queue.next()) {
            if (should_stop(plan, context)) return;
            if (workers.team.size() == 1) ahead.prefetch_some();
            body(worker, chunk);
          }
        });
  }
};

// The weight gradient's matrix product, from the destination's: the source is transposed, the
// cotangent takes the place of the sums, and the gradient that of the weights.
template <class T>
kernels::Contraction<T> gradient_product(const kernels::Contraction<T>& p, const T* cotangent,
                                         T* gradient, bool accumulate) {
  return {p.left,
          p.depth_offsets,
          p.row_offsets,
          cotangent,
          p.out_row_stride,
          p.out_panel_stride,
          gradient,
          p.right_depth_stride,
          p.right_panel_stride,
          p.depth,
          p.rows,
          p.columns,
          accumulate};
}

// A shared loop goes to the team, and its body to one worker. Any other loop stays with the owner,
// and passes the team on. Calls body(queue, workers for the loop's body).
template <class Body>
void share_loop(bool shared, const Workers& workers, Index count, Assignment assignment,
                const Body& body) {
  const Team team = shared ? workers.team : Team::alone(workers.owner);
  team.distribute(count, assignment, [&](int member, WorkQueue queue) {
    body(queue, Workers{member, shared ? Team::alone(member) : workers.team});
  });
}

// Calls body(SliceStep) for each slice, with each of so many parts of the units.
template <class T, class Body>
void for_each_slice(const Run<T>& run, Index parts, const Body& body) {
  const auto& plan = static_cast<const TilePlan&>(run.plan);
  const Workers everyone{0, Team(run.context, plan.schedule.workers)};
  const bool keeps_source = plan.keeps_source();
  const Index slices = plan.blocking.slices;
  share_loop(plan.schedule.sharing == Sharing::kSlices, everyone, parts * slices,
             Assignment::kLastQuarterOnDemand, [&](WorkQueue queue, const Workers& workers) {
               Index last_source = -1;
               for (Index task = queue.next(); task != WorkQueue::kEmpty; task = queue.next()) {
                 if (should_stop(run.plan, run.context)) return;
                 const Slice slice = slice_at(plan, task % slices);
                 const Range units = spread_share_of(plan.blocking.units, task / slices, parts);
                 const Index source = task / slices * plan.tiling.bundles + slice.bundles.begin;
                 body(SliceStep{slice, task % slices, units, keeps_source && source == last_source,
                                workers});
                 last_source = source;
               }
             });
}

template <class T>
class BlockLoop {
 public:
  // Each product has `chunks`.
  BlockLoop(const Run<T>& run, const SliceStep& slice, Index chunks)
      : run_(run), slice_(slice), chunks_(chunks) {}

  // Calls body(BlockStep) for each block and bundle. Any gradient ends up in the slice's owner's.
  template <class Body>
  void for_each(const Body& body) const {
    const bool shared = plan_.schedule.sharing == Sharing::kBlocks;
    // A worker sums its own part of the gradient, and the rounding of that depends on its blocks.
    const Assignment assignment =
        has_gradient() ? Assignment::kFixed : Assignment::kLastQuarterOnDemand;
    share_loop(shared, slice_.workers, plan_.block_count(slice_.units.size()), assignment,
               [&](WorkQueue queue, const Workers& workers) { run_queue(queue, workers, body); });
    if (shared && has_gradient()) add_up_gradients();
  }

 private:
  bool has_gradient() const { return run_.tensors.weight_grad != nullptr; }

  bool is_in_round(const Block& block) const {
    bool found = !run_.round.only_marked_samples;
    for (Index i = 0; !found && i < block.patch_count; ++i) {
      found = run_.findings.is_marked(block.patches[i].sample);
    }
    return found;
  }

  template <class Body>
  void run_queue(WorkQueue queue, const Workers& workers, const Body& body) const {
    const MemoryMap& map = plan_.map;
    const auto draw_units = [&, all = slice_.units,
                             count = plan_.block_count(slice_.units.size())] {
      const Index drawn = queue.next();
      if (drawn == WorkQueue::kEmpty) return Range{};
      const Range share = spread_share_of(all.size(), drawn, count);
      return Range{all.begin + share.begin, all.begin + share.end};
    };
    Range next_units = draw_units();
    for (Index number = 0; next_units.size() > 0; ++number) {
      const bool is_partial = number >= map.gradient_run;
      T* gradient = sums_in(is_partial ? map.partial_gradient : map.gradient, workers.owner);
      const Block block =
          make_block(plan_, next_units, map.patches.of<Patch>(run_.workspace, workers.owner));
      next_units = draw_units();
      Lookaheads ahead = look_ahead(block.units, next_units);
      const bool adds_to_gradient = number % map.gradient_run > 0;
      const bool runs = is_in_round(block) || (has_gradient() && !adds_to_gradient);
      for (Index bundle = slice_.bundles.begin; runs && bundle < slice_.bundles.end; ++bundle) {
        if (should_stop(plan_, run_.context)) return;
        const Index offset = (bundle - slice_.bundles.begin) * map.weight_layout.bundle_stride;
        body(BlockStep<T>{block, bundle, slice_.destinations, offset, gradient + offset,
                          adds_to_gradient, workers, ahead, plan_, run_.context});
      }
      const bool ends_run = (number + 1) % map.gradient_run == 0 || next_units.size() == 0;
      if (has_gradient() && is_partial && ends_run) {
        workers.team.split(gradient_elements(), [&](int, Range part) {
          add(gradient, part, sums_in(map.gradient, workers.owner));
        });
      }
    }
  }

  // A single bundle's product comes before the block's destination is touched. Otherwise it is the
  // next block's that can still be fetched in time.
  Lookaheads look_ahead(Range units, Range next_units) const {
    const Request& request = plan_.request;
    const SweepTensors<T>& tensors = run_.tensors;
    const Range bundles = slice_.bundles;
    const Index steps = chunks_ * bundles.size();
    const Index products = tensors.destination != nullptr && has_gradient() ? 2 : 1;
    const Range late = bundles.size() == 1 && tensors.destination != nullptr ? units : next_units;
    const auto ahead_in = [&](const void* tensor, const TensorLayout& layout) {
      return Lookahead(plan_, {tensor, &layout, false, late, bundles, slice_.destinations}, steps);
    };
    const Range sources{0, plan_.tiling.source_vectors};
    return {{Lookahead(plan_, {tensors.source, &request.source, true, next_units, bundles, sources},
                       steps * products),
             ahead_in(tensors.destination, request.destination),
             ahead_in(tensors.cotangent, request.cotangent),
             ahead_in(tensors.epilogue != nullptr ? tensors.epilogue->residual : nullptr,
                      request.destination)}};
  }

  T* sums_in(const Region& region, int worker) const {
    return region.of<T>(run_.workspace, worker);
  }

  Index gradient_elements() const {
    return slice_.bundles.size() * plan_.map.weight_layout.bundle_stride;
  }

  static void add(const T* __restrict terms, Range range, T* __restrict total) {
    for (Index i = range.begin; i < range.end; ++i) total[i] += terms[i];
  }

  // In the order of the workers, so that the result repeats.
  void add_up_gradients() const {
    const Team& team = slice_.workers.team;
    const Index copies = lesser<Index>(team.size(), plan_.blocking.units);
    if (copies == 1) return;
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_GRADIENT, slice_.workers.owner);
    team.split(gradient_elements(), [&](int, Range share) {
      for (int copy = 1; copy < copies; ++copy) {
        add(sums_in(plan_.map.gradient, copy), share, sums_in(plan_.map.gradient, 0));
      }
    });
  }

  const Run<T>& run_;
  const TilePlan& plan_ = static_cast<const TilePlan&>(run_.plan);
  const SliceStep& slice_;
  Index chunks_;
};

template <class T, class Body>
void for_each_block(const Run<T>& run, const SliceStep& slice, Index chunks, const Body& body) {
  BlockLoop<T>(run, slice, chunks).for_each(body);
}

}  // namespace specconv::conv
