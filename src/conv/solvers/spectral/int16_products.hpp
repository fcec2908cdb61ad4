// A spectral solver's matrix products, in int16. Each tile has a scale at each frequency.
#pragma once

#include "conv/guards/survey.hpp"
#include "conv/solvers/spectral/method.hpp"
#include "conv/solvers/tiles/loops.hpp"

namespace specconv::conv {

// The guards rely on float32's error to make sums of whole numbers exact, as in their later rounds.
template <class T>
void round_to_int16(const Run<T>& run, const SliceStep& slice, T* spectra) {
  const auto& plan = static_cast<const SpectralPlan&>(run.plan);
  if constexpr (std::is_same_v<T, float>) {
    if (plan.int16() == nullptr) return;
    const bool rounds = run.round.is_first() && (run.facts->absent & kind::kFractional) == 0;
    const WeightLayout& layout = plan.map.weight_layout;
    const Index frequencies = plan.frequencies();
    const Index columns = slice.destinations.size() * layout.destination_stride;
    slice.workers.team.split(slice.bundles.size() * frequencies, [&](int, Range share) {
      for (Index i = share.begin; i < share.end; ++i) {
        T* panel = spectra + i / frequencies * layout.bundle_stride +
                   i % frequencies * layout.point_stride;
        for (Index c = 0; c < columns; c += layout.source_stride, panel += layout.panel_stride) {
          for (Index chunk = 0; chunk < plan.int16_chunks; ++chunk) {
            const kernels::Int16Panel part = plan.int16_panel(chunk);
            rounds ? plan.int16()->round_panel(panel, part, lesser(part.width, columns - c))
                   : part.leave_in_float32(panel);
          }
        }
      }
    });
  }
}

// Whatever the plan or the values leave in float32 goes to `matrices`.
template <class T>
class Int16Products {
 public:
  // Fills the workspace's offsets, which no run keeps for the next.
  Int16Products(const Run<T>& run, const kernels::Contractor<T>& matrices)
      : run_(run), matrices_(matrices) {
    if (plan_.int16() == nullptr) return;
    for (Index slot = 0; slot < plan_.block_slots(); ++slot)
      sum_rows()[slot] = slot * plan_.map.destination_layout.slot_stride;
    for (Index source = 0; run.tensors.weight_grad != nullptr && source < plan_.sources(); ++source)
      weight_rows()[source] = source * weights_.source_stride;
  }

  void multiply(const kernels::Contraction<T>& product, [[maybe_unused]] int worker) const {
    if constexpr (std::is_same_v<T, float>) {
      if (plan_.int16() != nullptr) {
        for (Index chunk = 0; chunk < plan_.int16_chunks; ++chunk)
          multiply_chunk(product, plan_.int16_panel(chunk), worker);
        return;
      }
    }
    matrices_.run(product);
  }

  void correlate(const kernels::Contraction<T>& c, [[maybe_unused]] int worker) const {
    if constexpr (std::is_same_v<T, float>) {
      constexpr Index kOnlyRun = 0;
      if (plan_.rounds_gradient_of(c.depth) && run_.round.is_first() &&
          !run_.tensors.has_whole_gradient &&
          plan_.int16()->correlate(
              {c.left, c.right, c.depth_offsets, sum_rows(), &kOnlyRun, c.depth, 1, c.rows,
               c.columns * weights_.destination_stride, c.out, weight_rows(), panel_vectors(),
               c.out_panel_stride, c.accumulate, plan_.method().is_fourier},
              scratch(worker)))
        return;
    }
    matrices_.run(c);
  }

 private:
  void multiply_chunk(const kernels::Contraction<T>& whole, const kernels::Int16Panel& chunk,
                      int worker) const {
    const Index width = weights_.panel_destinations;
    chunk.for_each_span(whole.right, ceil_div(whole.columns, width), whole.right_panel_stride,
                        [&](Range panels, bool are_rounded) {
                          kernels::Contraction<T> part = whole;
                          part.right += panels.begin * whole.right_panel_stride;
                          part.out += panels.begin * whole.out_panel_stride;
                          part.columns =
                              lesser(panels.end * width, whole.columns) - panels.begin * width;
                          part.accumulate = chunk.start > 0;
                          if (are_rounded) return multiply_rounded(part, chunk, worker);
                          part.right += chunk.start;
                          part.depth_offsets += chunk.first_term();
                          part.depth = chunk.run / plan_.tiling.parts;
                          matrices_.run(part);
                        });
  }

  Index panel_vectors() const { return weights_.panel_destinations * plan_.tiling.parts; }
  Index* sum_rows() const {
    return plan_.map.row_offsets.of<Index>(run_.workspace) + plan_.block_slots();
  }
  Index* weight_rows() const { return sum_rows() + plan_.block_slots(); }
  float* scratch(int worker) const { return plan_.int16_scratch.of<float>(run_.workspace, worker); }

  void multiply_rounded(const kernels::Contraction<T>& c, const kernels::Int16Panel& chunk,
                        int worker) const {
    const kernels::Term first{static_cast<std::int32_t>(chunk.first_term()),
                              static_cast<std::int32_t>(chunk.start), 0};
    kernels::PlacedProduct<T> p{};
    p.rows = c.rows;
    p.columns = c.columns * weights_.destination_stride;
    p.panel_vectors = panel_vectors();
    p.terms = &first;
    p.term_count = chunk.run;
    p.left = c.left;
    p.left_rows = c.row_offsets;
    p.right = c.right;
    p.right_panel_stride = c.right_panel_stride;
    p.out = c.out;
    p.out_rows = sum_rows();
    p.out_panel_stride = c.out_panel_stride;
    p.accumulate = c.accumulate;
    // The next chunk, or the next frequency's first.
    const Index size = chunk.run * chunk.width;
    p.ahead.right =
        chunk.start + size < weights_.panel_stride ? size : weights_.point_stride - chunk.start;
    plan_.int16()->multiply(p, chunk, scratch(worker));
  }

  const Run<T>& run_;
  const SpectralPlan& plan_ = static_cast<const SpectralPlan&>(run_.plan);
  const WeightLayout& weights_ = plan_.map.weight_layout;
  const kernels::Contractor<T>& matrices_;
};

}  // namespace specconv::conv
