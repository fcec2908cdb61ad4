// The products of a block's spectra: a matrix product at each frequency, or else lane by lane.
#pragma once

#include "conv/solvers/spectral/int16_products.hpp"
#include "conv/solvers/tiles/loops.hpp"

namespace specconv::conv {

template <class T>
class Products {
  using Step = BlockStep<T>;

 public:
  // Fills the workspace's offsets.
  Products(const Run<T>& run, const kernels::ProductKernels<T>& kernels)
      : run_(run),
        matrices_(matrices_of(kernels)),
        lanes_(plan_.schedule.lanes == Lanes::kGroups ? kernels.own_weights
                                                      : kernels.shared_weights) {
    if (!plan_.tiling.stacks_tiles) return;
    const BlockLayout layout = plan_.packed(map_.source_layout);
    const Index lanes = run.kernels.lanes;
    auto* rows = map_.row_offsets.of<Index>(run.workspace);
    for (Index i = 0, slots = plan_.block_slots(); i < slots; ++i) rows[i] = i * layout.slot_stride;
    auto* depth = map_.depth_offsets.of<Index>(run.workspace);
    for (Index c = 0; c < plan_.sources(); ++c)
      depth[c] = c / lanes * layout.vector_stride + c % lanes;
  }

  // A chunk is a frequency or a piece of one, which any worker may take, or else a slot.
  Index chunks() const {
    return plan_.tiling.stacks_tiles ? plan_.frequencies() * pieces_
                                     : product_of(plan_.schedule.patch_tiles);
  }

  // destination = source * weights
  void multiply(const Step& block, const T* slice_weights) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_PRODUCT, block.workers.owner);
    const T* weights = slice_weights + plan_.packed(block.weight_offset);
    block.for_each_chunk(chunks(), [&](int worker, Index chunk) {
      if (plan_.tiling.stacks_tiles) {
        const Index frequency = chunk / pieces_;
        const auto product = piece_of(
            matrix_product(block, frequency,
                           weights + plan_.packed(frequency * map_.weight_layout.point_stride)),
            chunk % pieces_);
        int16_.multiply(product, worker);
      } else if (chunk < block.slots) {
        lanes_.multiply(lane_shape(block), source(block) + chunk * map_.source_layout.slot_stride,
                        weights, destination(block) + chunk * map_.destination_layout.slot_stride);
      }
    });
  }

  // gradient += source * cotangent
  void correlate(const Step& block) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_PRODUCT, block.workers.owner);
    const T* cotangent = destination(block);
    block.for_each_chunk(chunks(), [&](int worker, Index chunk) {
      if (plan_.tiling.stacks_tiles) {
        const Index frequency = chunk / pieces_;
        const auto product =
            piece_of(gradient_product(
                         matrix_product(block, frequency, nullptr),
                         cotangent + plan_.packed(frequency * map_.destination_layout.point_stride),
                         block.gradient + frequency * map_.weight_layout.point_stride,
                         block.adds_to_gradient),
                     chunk % pieces_);
        int16_.correlate(product, worker);
      } else if (chunk < block.slots) {
        lanes_.correlate(lane_shape(block), source(block) + chunk * map_.source_layout.slot_stride,
                         cotangent + chunk * map_.destination_layout.slot_stride, block.gradient,
                         block.adds_to_gradient || chunk > 0);
      }
    });
  }

 private:
  const kernels::Contractor<T>& matrices_of(const kernels::ProductKernels<T>& kernels) const {
    if constexpr (std::is_same_v<T, float>) {
      if (const auto* narrow = plan_.request.narrow.of[plan_.product_type]) return narrow->complex;
    }
    return kernels.scalars_by_vectors;
  }

  // The right operand's strides arrive in the layout's units, and are packed here.
  kernels::Contraction<T> piece_of(kernels::Contraction<T> product, Index piece) const {
    product.right_depth_stride = plan_.packed(product.right_depth_stride);
    product.right_panel_stride = plan_.packed(product.right_panel_stride);
    if (pieces_ > 1) {
      const Index width = matrices_.block.panel_columns;
      if (piece * width >= product.columns) return {};  // the last slice may be narrow
      product.right += piece * product.right_panel_stride;
      product.out += piece * product.out_panel_stride;
      product.columns = part_at(piece, width, product.columns).size();
    }
    return product;
  }

  const T* source(const Step& block) const {
    return map_.source.of<T>(run_.workspace, block.workers.owner);
  }

  // The destination's sums, or the cotangent's spectra.
  T* destination(const Step& block) const {
    return map_.destination.of<T>(run_.workspace, block.workers.owner);
  }

  kernels::Contraction<T> matrix_product(const Step& block, Index frequency,
                                         const T* weights) const {
    const BlockLayout& sums = map_.destination_layout;
    return {.left = source(block) + plan_.packed(frequency * map_.source_layout.point_stride),
            .row_offsets = map_.row_offsets.of<Index>(run_.workspace),
            .depth_offsets = map_.depth_offsets.of<Index>(run_.workspace),
            .right = weights,
            .right_depth_stride = map_.weight_layout.source_stride,
            .right_panel_stride = map_.weight_layout.panel_stride,
            .out = destination(block) + frequency * sums.point_stride,
            .out_row_stride = sums.slot_stride,
            .out_panel_stride = matrices_.block.panel_columns * sums.vector_stride,
            .rows = block.slots,
            .depth = plan_.sources(),
            .columns = block.destinations.size(),
            .accumulate = false};
  }

  kernels::LaneShape lane_shape(const Step& block) const {
    return {plan_.tiling.source_vectors,
            block.destinations.size(),
            plan_.frequencies(),
            map_.source_layout.vector_stride,
            map_.weight_layout.destination_stride,
            map_.weight_layout.source_stride};
  }

  const Run<T>& run_;
  const SpectralPlan& plan_ = static_cast<const SpectralPlan&>(run_.plan);
  const MemoryMap& map_ = plan_.map;
  const Index pieces_ = plan_.frequency_pieces();
  const kernels::Contractor<T>& matrices_;
  const Int16Products<T> int16_{run_, matrices_};
  const kernels::LaneProductKernels<T>& lanes_;
};

}  // namespace specconv::conv
