// A spectral solver's plans: their tiles and workspace.
#include "conv/solvers/spectral/method.hpp"
#include "conv/solvers/tiles/memory.hpp"

namespace specconv::conv {
namespace {

// An axis with one tap needs no transform, but a tile must have at least one.
template <class Body>
void for_each_accurate_tile(const Method& method, const Request& request, const Body& body) {
  int rank = 0;
  for (const SweepAxis& axis : request.sweep.axis) rank += axis.taps > 1 ? 1 : 0;
  const auto sizes_of = [&](int a) {
    const SweepAxis& axis = request.sweep.axis[a];
    if (axis.taps == 1 && (rank > 0 || a < kAxes - 1)) return TileSizes{{1}, 1};
    return method.tile_sizes(axis, greater(rank, 1));
  };
  for_each_tile_shape(sizes_of, [&](const Index(&tile)[kAxes]) {
    if (method.is_accurate == nullptr || method.is_accurate(request, tile)) body(tile);
  });
}

// For a matrix product [frequency][panel][source][destination], and otherwise
// [source][destination][frequency].
WeightLayout lay_out_weights(const SpectralPlan& plan, const Mapper& mapper) {
  const Index lanes = plan.request.vector_lanes;
  const Index destinations = plan.schedule.slice_destinations;
  const Index width = plan.tiling.parts * (plan.schedule.lanes == Lanes::kPatches ? 1 : lanes);
  WeightLayout layout{};
  if (plan.tiling.stacks_tiles) {
    layout.panel_destinations = lesser(destinations, plan.tiling.register_block.panel_columns);
    layout.destination_stride = width;
    layout.source_stride = layout.panel_destinations * width;
    const bool has_extra_rows = plan.int16() != nullptr && plan.method().is_fourier;
    const Index rows =
        plan.sources() + (has_extra_rows ? kernels::Int16Panel::kExtraComplexRows : 0);
    layout.panel_stride = rows * layout.source_stride;
    const Index panels = ceil_div(destinations, layout.panel_destinations);
    layout.point_stride = mapper.off_powers_of_two(panels * layout.panel_stride);
    layout.bundle_stride = plan.frequencies() * layout.point_stride;
  } else {
    layout.panel_destinations = destinations;
    layout.point_stride = width;
    layout.destination_stride =
        mapper.off_powers_of_two(round_up(plan.frequencies() * width, lanes));
    layout.source_stride = destinations * layout.destination_stride;
    layout.bundle_stride = layout.panel_stride = plan.sources() * layout.source_stride;
  }
  return layout;
}

// For a matrix product [frequency][slot][vector], and otherwise [slot][vector][frequency]. Returns
// the number of elements.
Index lay_out_spectra(const SpectralPlan& plan, const Mapper& mapper, Index vectors,
                      BlockLayout& layout) {
  const Index width = plan.tiling.parts * plan.request.vector_lanes;
  if (plan.tiling.stacks_tiles) {
    layout.vector_stride = width;
    layout.slot_stride = mapper.off_powers_of_two(vectors * width);
    layout.point_stride = mapper.off_powers_of_two(plan.block_slots() * layout.slot_stride);
    return plan.frequencies() * layout.point_stride;
  }
  layout.point_stride = width;
  layout.vector_stride = mapper.off_powers_of_two(plan.frequencies() * width);
  layout.slot_stride = vectors * layout.vector_stride;
  return plan.block_slots() * layout.slot_stride;
}

// Whether kernels::PlacedTiles can describe the plan's tiles.
bool has_tiles_in_place(const SpectralPlan& plan) {
  const Request& request = plan.request;
  const Sweep& sweep = request.sweep;
  const auto is_channels_last = [](const Side& side, const TensorLayout& layout) {
    return side.phases == 1 && layout.stride[1] == 1;
  };
  const auto& [depth, height, width] = sweep.axis;
  return plan.tiling.stacks_tiles && !request.is_oblivious && !plan.has_narrow_types() &&
         depth.extent == 1 && depth.taps == 1 && height.taps == kernels::kPlacedTaps &&
         width.taps == kernels::kPlacedTaps && plan.schedule.tile[1] == plan.schedule.tile[2] &&
         is_channels_last(sweep.source, request.source) &&
         (!request.wants_destination || is_channels_last(sweep.destination, request.destination)) &&
         (!request.wants_gradient || is_channels_last(sweep.destination, request.cotangent));
}

// 0 if the products cannot round.
Index count_int16_chunks(const Method& method, const Request& request, const Index (&tile)[kAxes]) {
  constexpr Index kLeastSources = 32;
  const Index sources = request.sweep.source.virtual_channels();
  if (!kBuildsInt16 || request.int16 == nullptr || method.most_int16_terms == nullptr ||
      sources < kLeastSources)
    return 0;
  const Index most_pairs = method.most_int16_terms(tile) / 2;
  if (method.is_fourier)
    return sources % request.vector_lanes == 0 && sources <= most_pairs ? 1 : 0;
  return sources % 2 == 0 && most_pairs > 0 ? ceil_div(sources / 2, most_pairs) : 0;
}

}  // namespace

bool has_any_tile(const Method& method, const Request& request) {
  bool found = false;
  for_each_accurate_tile(method, request, [&](const Index(&)[kAxes]) { found = true; });
  return found;
}

void search_spectral(const Solver& solver, const Request& request, Candidates& candidates) {
  constexpr Index kMostBlockTiles = 512;
  TileSearch<SpectralPlan> search(solver, request, candidates);
  const auto& method = static_cast<const Method&>(solver);
  const auto try_tile = [&](const Index(&tile)[kAxes]) {
    Index& chunks = search.plan().int16_chunks = count_int16_chunks(method, request, tile);
    if (chunks > 0) search.try_tile(tile, kMostBlockTiles);
    chunks = 0;
    search.try_tile(tile, kMostBlockTiles);
  };
  if (const SweepPlan* other = candidates.model()) {
    // Its tile suits any image, so long as that leaves the taps as they are.
    if (!order_taps_alike(other->request.sweep, request.sweep)) return;
    return try_tile(other->schedule.tile);
  }
  for_each_accurate_tile(method, request, try_tile);
}

// The product of two values this large leaves a factor of 10^12 for a transform's sums.
double largest_spectral_operand(const Request& request) {
  return request.sum_bytes == 4 ? 0x1p44 : 0x1p480;
}

double spectral_error(const SweepPlan& plan) {
  const double last_place = plan.request.sum_bytes == 4 ? 0x1p-23 : 0x1p-52;
  // Equal terms may all round the same way, until the product starts another chunk of its sum.
  const Index sources = plan.request.sweep.source.virtual_channels();
  const Index chunk = plan.schedule.lanes == Lanes::kChannels ? kernels::kDepthChunk : sources;
  const double of_sum = real(lesser(sources, chunk) + sources / chunk) / 4;
  const double of_transforms =
      static_cast<const Method&>(*plan.solver).error_of(plan.schedule.tile);
  return (of_transforms + of_sum) * last_place;
}

void SpectralPlan::make_tiling() {
  const bool is_fourier = method().is_fourier;
  tiling = count_tiles(request, schedule, is_fourier);
  rank = 0;
  for (const Index size : schedule.tile) rank += size > 1 ? 1 : 0;
  const Index points = product_of(schedule.tile);
  tiling.filter_points = is_fourier ? kernels::fft_frequencies(points, rank) : points;
  tiling.parts = is_fourier ? 2 : 1;
  tiling.stacks_tiles = schedule.lanes == Lanes::kChannels;
  product_type = tiling.stacks_tiles ? solver->fastest_product_type(request) : request.sum_type;
  rounds_to_int16 =
      kBuildsInt16 && int16_chunks > 0 && tiling.stacks_tiles && !has_narrow_products();
  tiling.operand_bytes = bytes_of(product_type);
  with_kernels(request, [&]<class T>(const kernels::Table<T>& table) {
    const MethodKernels<T> chosen = method().kernels.of<T>().choose(table);
    tiling.register_block = chosen.products.scalars_by_vectors.block;
    is_placed = chosen.placed != nullptr && has_tiles_in_place(*this) &&
                chosen.placed(schedule.tile[2]) != nullptr;
  });
  if (has_narrow_products()) tiling.register_block = request.narrow.of[product_type]->complex.block;
  if (int16() != nullptr) tiling.register_block.multiplications = tiling.parts * tiling.parts;
}

bool SpectralPlan::map_memory(Index cap_bytes) {
  Mapper mapper(*this);
  if (mapper.is_far_over(cap_bytes, frequencies())) return false;
  const Index lanes = request.vector_lanes;
  const bool own_blocks = mapper.blocks_are_private();
  Index twiddle_count = 0;
  for (const Index size : schedule.tile) {
    if (method().is_fourier && size > kernels::kLargestFftCodelet) twiddle_count += 2 * size;
  }
  twiddles = mapper.take(twiddle_count, request.sum_bytes, false);
  // Products in int16 also need the rows of the sums and of the weights.
  const Index int16_rows = int16() != nullptr ? block_slots() + sources() : 0;
  map.row_offsets = mapper.take(block_slots() + int16_rows, sizeof(Index), false);
  map.depth_offsets = mapper.take(sources(), sizeof(Index), false);

  map.weight_layout = lay_out_weights(*this, mapper);
  mapper.take_slice_and_patches();

  map.source = mapper.take(lay_out_spectra(*this, mapper, tiling.source_vectors, map.source_layout),
                           tiling.operand_bytes, own_blocks);
  map.destination = mapper.take(
      lay_out_spectra(*this, mapper, schedule.slice_destinations, map.destination_layout),
      request.sum_bytes, own_blocks);

  mapper.take_stage(map.patch_points);
  const bool stages_spectra = schedule.lanes == Lanes::kPatches || has_narrow_products();
  spectrum = mapper.take(stages_spectra ? frequencies() * tiling.parts * lanes : 0,
                         request.sum_bytes, true);
  const auto& [depth, height, width] = schedule.tile;
  const Index scratch_vectors = kernels::transform_scratch_vectors(
      product_of(schedule.tile), rank, greater(depth, greater(height, width)));
  scratch = mapper.take(scratch_vectors * lanes, request.sum_bytes, true);
  if (int16() != nullptr) {
    using kernels::Int16Kernels;
    const Index to_correlate =
        Int16Kernels::scratch_to_correlate(tiling.parts * block_slots(), sources(),
                                           tiling.parts * schedule.slice_destinations * lanes);
    int16_scratch = mapper.take(greater(Int16Kernels::scratch_to_multiply(tiling.parts * sources()),
                                        request.wants_gradient ? to_correlate : 0),
                                sizeof(float), true);
  }
  mapper.take_spare(map.patch_points);
  windows = map_windows(*this, mapper);
  return true;
}

}  // namespace specconv::conv
