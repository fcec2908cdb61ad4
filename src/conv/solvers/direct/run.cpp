// Runs direct convolution's plans.
#include "conv/solvers/direct/direct.hpp"
#include "conv/solvers/tiles/staging.hpp"

namespace specconv::conv {
namespace {

// Calls body(offset) for each point of a box that has these strides.
template <class Body>
void for_each_point(const Index (&extent)[kAxes], const Index (&stride)[kAxes], const Body& body) {
  for (Index i = 0; i < extent[0]; ++i) {
    for (Index j = 0; j < extent[1]; ++j) {
      for (Index k = 0; k < extent[2]; ++k) body(i * stride[0] + j * stride[1] + k * stride[2]);
    }
  }
}

template <class T>
class Direct {
  using Step = BlockStep<T>;

 public:
  explicit Direct(const Run<T>& run) : run_(run) {
    if (plan_.uses_stencil()) chunk_positions_ = round_up(chunk_positions_, plan_.tiling.step[2]);
  }

  void run() const {
    fill_offsets();
    for_each_slice(run_, plan_.schedule.parts, [&](const SliceStep& slice) {
      const T* weights = find_weights(run_, slice, [&](T* to) { pack_weights(slice, to); });
      for_each_block(run_, slice, chunks(), [&](const Step& block) {
        if (!slice.source_is_loaded) load_source(block);
        if (run_.tensors.destination != nullptr) {
          multiply(block, weights + block.weight_offset);
          store_destination(block);
        }
        if (run_.tensors.weight_grad != nullptr) {
          load_cotangent(block);
          correlate(block);
        }
      });
      if (run_.tensors.weight_grad != nullptr) unpack_gradient(slice);
    });
  }

  void pack_weights(const SliceStep& slice, T* weights) const {
    for_each_filter_vector(run_, slice, [&](StagedFilters<T>& filters, int worker) {
      filters.load();
      T* const packed = plan_.packed_filters.of<T>(run_.workspace, worker);
      for_each_tap(filters, weights, packed, [&](const T* tap, T* to) { copy_vector(tap, to); });
      if (!filters.are_scalars()) return;
      run_.kernels.transfers.tensors.scatter(filters.locate_scalars(), packed, kNoBias<T>, weights);
    });
  }

 private:
  void unpack_gradient(const SliceStep& slice) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_GRADIENT, slice.workers.owner);
    T* const gradient = map_.gradient.of<T>(run_.workspace, slice.workers.owner);
    for_each_filter_vector(run_, slice, [&](StagedFilters<T>& filters, int worker) {
      T* const packed = plan_.packed_filters.of<T>(run_.workspace, worker);
      if (filters.are_scalars()) {
        run_.kernels.transfers.tensors.gather(filters.locate_scalars(), gradient, packed);
      }
      for_each_tap(filters, gradient, packed,
                   [&](T* tap, const T* from) { copy_vector(from, tap); });
      filters.store_gradient();
    });
  }

  // Calls body(a staged tap, its place in the slice or, for scalars, in `packed`).
  template <class Body>
  void for_each_tap(const StagedFilters<T>& filters, T* slice, T* packed, const Body& body) const {
    const Index stride =
        filters.are_scalars() ? run_.kernels.lanes : map_.weight_layout.point_stride;
    filters.for_each_filter([&](const kernels::Tile<T>& taps, Index offset) {
      T* place = filters.are_scalars() ? packed : slice + offset;
      for_each_point(taps.extent, taps.stride, [&](Index tap) {
        body(taps.data + tap, place);
        place += stride;
      });
    });
  }

  void copy_vector(const T* from, T* to) const {
    __builtin_memcpy(to, from, run_.kernels.lanes * sizeof(T));
  }

  void fill_offsets() const {
    const BlockLayout& layout = map_.source_layout;
    const Index lanes = plan_.schedule.lanes == Lanes::kChannels ? run_.kernels.lanes : 1;
    const Index* tile = plan_.schedule.tile;
    const Index step = layout.point_stride;
    const Index stride[kAxes] = {tile[1] * tile[2] * step, tile[2] * step, step};
    auto* row = map_.row_offsets.of<Index>(run_.workspace);
    for_each_point(plan_.tiling.step, stride, [&](Index position) { *row++ = position; });
    auto* depth = map_.depth_offsets.of<Index>(run_.workspace);
    const PatchBox taps = filter_box(plan_.request.sweep);
    for (Index c = 0; c < plan_.sources(); ++c) {
      const Index channel = c / lanes * layout.vector_stride + c % lanes;
      for_each_point(taps.extent, stride, [&](Index tap) { *depth++ = channel + tap; });
    }
  }

  T* source_of(const Step& block) const {
    return map_.source.of<T>(run_.workspace, block.workers.owner);
  }
  T* destination_of(const Step& block) const {
    return map_.destination.of<T>(run_.workspace, block.workers.owner);
  }

  void load_source(const Step& block) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_LOAD, block.workers.owner);
    const BlockLayout& layout = map_.source_layout;
    const PatchBox box = source_box(plan_, *block.patches);
    DataStager<T> stager(run_, block.workers.owner);
    for (Index vector = 0; vector < plan_.tiling.source_vectors; ++vector) {
      stager.load(
          Operand::kSource,
          {plan_.request.sweep.source, plan_.request.source, block.unit(0), block.bundle, vector},
          box,
          {source_of(block) + vector * layout.vector_stride, box.points(), layout.point_stride});
    }
  }

  // Calls body(stager, data, box, staged) for each vector on the destination's side.
  template <class Body>
  void for_each_destination_vector(const Step& block, const TensorLayout& tensor,
                                   const Body& body) const {
    const BlockLayout& layout = map_.destination_layout;
    const PatchBox box = destination_box(plan_, *block.patches);
    DataStager<T> stager(run_, block.workers.owner);
    for (Index i = 0; i < block.destinations.size(); ++i) {
      body(stager,
           DataVector{plan_.request.sweep.destination, tensor, block.unit(0), block.bundle,
                      block.destinations.begin + i},
           box,
           kernels::Vectors<T>{destination_of(block) + i * layout.vector_stride, box.points(),
                               layout.point_stride});
    }
  }

  void load_cotangent(const Step& block) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_LOAD, block.workers.owner);
    for_each_destination_vector(block, plan_.request.cotangent,
                                [&](auto& stager, const auto& data, const auto& box, auto staged) {
                                  stager.load(Operand::kCotangent, data, box, staged);
                                });
  }

  void store_destination(const Step& block) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_STORE, block.workers.owner);
    for_each_destination_vector(block, plan_.request.destination,
                                [&](auto& stager, const auto& data, const auto& box, auto staged) {
                                  stager.store(data, box, staged);
                                });
  }

  // A chunk is a run of positions.
  Index chunks() const { return ceil_div(product_of(plan_.tiling.step), chunk_positions_); }

  // The product of a chunk with a bundle's weights.
  kernels::Contraction<T> product(const Step& block, Index chunk, const T* weights,
                                  Index panel_columns) const {
    const Index first = chunk * chunk_positions_;
    const WeightLayout& layout = map_.weight_layout;
    const BlockLayout& sums = map_.destination_layout;
    return {.left = source_of(block),
            .row_offsets = map_.row_offsets.of<Index>(run_.workspace) + first,
            .depth_offsets = map_.depth_offsets.of<Index>(run_.workspace),
            .right = weights,
            .right_depth_stride = layout.point_stride,
            .right_panel_stride = plan_.schedule.lanes == Lanes::kChannels
                                      ? layout.panel_stride
                                      : panel_columns * layout.destination_stride,
            .out = destination_of(block) + first * sums.point_stride,
            .out_row_stride = sums.point_stride,
            .out_panel_stride = panel_columns * sums.vector_stride,
            .rows = lesser(chunk_positions_, product_of(plan_.tiling.step) - first),
            .depth = plan_.sources() * plan_.tiling.filter_points,
            .columns = block.destinations.size(),
            .accumulate = false};
  }

  // Calls body(kernels, stencil) for each destination vector of a chunk.
  template <class Body>
  void for_each_stencil(const Step& block, Index chunk, T* weights, const Body& body) const {
    const kernels::Contraction<T> p = product(block, chunk, weights, 1);
    const Index width = plan_.tiling.step[2];
    const Index taps = plan_.request.sweep.axis[2].taps;
    for (Index d = 0; d < p.columns; ++d) {
      body(run_.kernels.stencils.of_width(taps),
           kernels::Stencil<T>{p.left, p.row_offsets, p.depth_offsets,
                               p.out + d * p.out_panel_stride, p.out_row_stride,
                               weights + d * p.right_panel_stride, p.right_depth_stride,
                               p.rows / width, width, p.depth / taps});
    }
  }

  void multiply(const Step& block, const T* weights) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_PRODUCT, block.workers.owner);
    const auto& contractor = contractor_for(run_.kernels.direct, plan_.schedule.lanes, false);
    block.for_each_chunk(chunks(), [&](int, Index chunk) {
      if (!uses_stencil_)
        return contractor.run(product(block, chunk, weights, contractor.block.panel_columns));
      for_each_stencil(block, chunk, const_cast<T*>(weights),
                       [](const auto& kernels, const auto& stencil) { kernels.filter(stencil); });
    });
  }

  void correlate(const Step& block) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_PRODUCT, block.workers.owner);
    const auto& contractor = contractor_for(run_.kernels.direct, plan_.schedule.lanes, true);
    block.for_each_chunk(chunks(), [&](int, Index chunk) {
      const bool accumulate = block.adds_to_gradient || chunk > 0;
      if (!uses_stencil_) {
        const auto forward = product(block, chunk, nullptr, contractor.block.panel_columns);
        return contractor.run(gradient_product(forward, forward.out, block.gradient, accumulate));
      }
      for_each_stencil(block, chunk, block.gradient, [&](const auto& kernels, const auto& stencil) {
        kernels.correlate(stencil, accumulate);
      });
    });
  }

  const Run<T>& run_;
  const DirectPlan& plan_ = static_cast<const DirectPlan&>(run_.plan);
  const MemoryMap& map_ = plan_.map;
  const bool uses_stencil_ = plan_.uses_stencil();
  Index chunk_positions_ = 96;  // a multiple of every register block's height
};

}  // namespace

template <class T>
void prepare_direct(const Run<T>& run, std::byte* prepared) {
  prepare_slices(run, prepared,
                 [&](const SliceStep& slice, T* to) { Direct<T>(run).pack_weights(slice, to); });
}

template <class T>
void run_direct(const Run<T>& run) {
  Direct<T>(run).run();
}

SPECCONV_INSTANTIATE(prepare_direct);
SPECCONV_INSTANTIATE(run_direct);

}  // namespace specconv::conv
