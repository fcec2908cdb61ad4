// Counts the work that all tiled solvers have: moving tiles and weights, matrix products, and the
// cache misses of both. A solver adds its own.
#pragma once

#include "conv/solvers/tiles/tile_plan.hpp"

namespace specconv::conv {

// What falls to the busiest worker. A bundle run is one bundle in one slice, and a visit is one
// vector of one unit.
struct Shares {
  explicit Shares(const TilePlan& plan);

  double slices, bundle_runs, product_runs, weight_runs;
  double blocks, units, source_visits, destination_visits;
  double destinations, unit_tiles, patch_tiles[kAxes];  // averages
  Index block_units;
};

// Vectors of tiles on each worker, if they divided perfectly.
double tiles_per_worker(const TilePlan& plan);

// One for the destination and one for the gradient.
inline double products_of(const Request& request) {
  return real(int{request.wants_destination} + int{request.wants_gradient});
}

struct MatrixProducts {
  double runs, rows, depth;  // for the destination; the gradient's exchange rows and depth
  double loads_per_term;     // 0 for those of the plan's register block
  double streamed_bytes;     // of an operand that must stay in the L1 cache
};

class TileCounter {
 public:
  explicit TileCounter(const TilePlan& plan) : plan_(plan), shares_(plan) {}

  const Shares& shares() const { return shares_; }
  WorkCounts& counts() { return counts_; }

  // Pairs of a tile and a destination vector.
  double destination_tiles() const {
    return shares_.product_runs * shares_.units * shares_.unit_tiles * shares_.destinations;
  }

  void add_data_moves(bool are_staged = true);
  // Returns how many vectors of filters go into or out of the slice.
  double add_weight_moves();
  void add_matrix_products(const MatrixProducts& products);
  // A tile has `tile_vectors` in the block.
  void add_cache_misses(Index tile_vectors);

  WorkCounts total() const;

 private:
  void add(Work work, double count) { counts_.add(work, count); }
  void add_moves(double visits, const Side& side, const TensorLayout& layout, bool is_source,
                 bool is_staged);
  void add_barriers(double weight_stages);
  void add_contraction(const MatrixProducts& products, double rows, double depth);
  void add_traffic(Work past_l2, double bytes, double own_distance, double shared_distance);

  const TilePlan& plan_;
  const Request& request_ = plan_.request;
  const Schedule& schedule_ = plan_.schedule;
  const Tiling& tiling_ = plan_.tiling;
  Shares shares_;
  WorkCounts counts_;
};

}  // namespace specconv::conv
