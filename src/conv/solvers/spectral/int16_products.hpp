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
    if (plan.int16() == nullptr || !run.round.is_first() ||
        (run.facts->absent & kind::kFractional) != 0)
      return;
    const WeightLayout& layout = plan.map.weight_layout;
    const Index frequencies = plan.frequencies();
    const Index columns = slice.destinations.size() * run.kernels.lanes;
    slice.workers.team.split(slice.bundles.size() * frequencies, [&](int, Range share) {
      for (Index i = share.begin; i < share.end; ++i) {
        T* panel = spectra + i / frequencies * layout.bundle_stride +
                   i % frequencies * layout.point_stride;
        for (Index c = 0; c < columns; c += layout.source_stride, panel += layout.panel_stride)
          plan.int16()->round_panel(panel, plan.int16_panel(),
                                    lesser(layout.source_stride, columns - c));
      }
    });
  }
}

// Each product returns false if it is left to float32.
template <class T>
class Int16Products {
 public:
  explicit Int16Products(const Run<T>& run) : run_(run) {
    if (plan_.int16() == nullptr) return;
    for (Index slot = 0; slot < plan_.block_slots(); ++slot)
      sum_rows()[slot] = slot * plan_.map.destination_layout.slot_stride;
    for (Index source = 0; source < plan_.sources(); ++source)
      weight_rows()[source] = source * plan_.map.weight_layout.source_stride;
  }

  // `matrices` takes the panels that have stayed in float32.
  bool multiply(const kernels::Contraction<T>& whole, const kernels::Contractor<T>& matrices,
                int worker) const {
    if constexpr (std::is_same_v<T, float>) {
      if (plan_.int16() == nullptr) return false;
      const Index width = plan_.map.weight_layout.panel_destinations;
      plan_.int16_panel().for_each_span(
          whole.right, ceil_div(whole.columns, width), whole.right_panel_stride,
          [&](Range panels, bool are_rounded) {
            kernels::Contraction<T> part = whole;
            part.right += panels.begin * whole.right_panel_stride;
            part.out += panels.begin * whole.out_panel_stride;
            part.columns = lesser(panels.end * width, whole.columns) - panels.begin * width;
            if (!are_rounded) return matrices.run(part);
            plan_.int16()->multiply(placed(part), part.depth, scratch(worker));
          });
      return true;
    }
    return false;
  }

  bool correlate(const kernels::Contraction<T>& c, int worker) const {
    if constexpr (std::is_same_v<T, float>) {
      return plan_.int16() != nullptr && c.depth >= SpectralPlan::kLeastInt16Slots &&
             run_.round.is_first() && !run_.tensors.has_whole_gradient &&
             plan_.int16()->correlate(
                 {c.left, c.right, c.depth_offsets, sum_rows(), c.depth, c.rows,
                  c.columns * run_.kernels.lanes, c.out, weight_rows(),
                  plan_.map.weight_layout.panel_destinations, c.out_panel_stride, c.accumulate},
                 scratch(worker));
    }
    return false;
  }

 private:
  Index* sum_rows() const {
    return plan_.map.row_offsets.of<Index>(run_.workspace) + plan_.block_slots();
  }
  Index* weight_rows() const { return sum_rows() + plan_.block_slots(); }
  float* scratch(int worker) const { return plan_.int16_scratch.of<float>(run_.workspace, worker); }

  kernels::PlacedProduct<T> placed(const kernels::Contraction<T>& c) const {
    static constexpr kernels::Term kFirst{};
    kernels::PlacedProduct<T> p{};
    p.rows = c.rows;
    p.columns = c.columns * run_.kernels.lanes;
    p.panel_vectors = plan_.map.weight_layout.panel_destinations;
    p.terms = &kFirst;
    p.term_count = c.depth;
    p.left = c.left;
    p.left_rows = c.row_offsets;
    p.right = c.right;
    p.right_panel_stride = c.right_panel_stride;
    p.out = c.out;
    p.out_rows = sum_rows();
    p.out_panel_stride = c.out_panel_stride;
    p.ahead.right = plan_.map.weight_layout.point_stride;  // the next frequency
    return p;
  }

  const Run<T>& run_;
  const SpectralPlan& plan_ = static_cast<const SpectralPlan&>(run_.plan);
};

}  // namespace specconv::conv
