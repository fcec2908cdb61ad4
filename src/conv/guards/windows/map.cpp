#include "conv/guards/windows/map.hpp"

namespace specconv::conv {

WindowMap map_windows(const TilePlan& plan, Mapper& mapper) {
  const Request& request = plan.request;
  if (!request.wants_destination) return {};
  const Index units = plan.schedule.block_patches;
  const Index vectors = units * plan.tiling.source_vectors;
  const Index plane_bytes = plan.map.patch_points * Index{sizeof(kernels::LaneMask)};
  const bool own_blocks = mapper.blocks_are_private();
  WindowMap map{};
  map.nonzero = mapper.take(vectors, plane_bytes, own_blocks);
  map.other_marks = mapper.take_idle((kStoredMarks - 1) * vectors, plane_bytes, own_blocks);
  with_precision(request.sum_type, [&]<class T>(T) {
    map.vectors = mapper.take_idle(vectors, sizeof(VectorSummary<T>), own_blocks);
    map.units = mapper.take_idle(units, sizeof(UnitSummary<T>), own_blocks);
  });
  // Two planes for each mark's reach, two to combine them in, and one for the dead taps.
  map.reaches = request.is_oblivious ? mapper.take(2, plane_bytes, true)
                                     : mapper.take_idle(2 * kMarks + 3, plane_bytes, true);
  map.counts =
      mapper.take_idle(plan.map.patch_points * request.vector_lanes, request.sum_bytes, true);
  return map;
}

}  // namespace specconv::conv
