#include "net/schedule.hpp"

#include <utility>

namespace specconv::net {
namespace {

using graph::Footprint;
using graph::Plan;
using graph::whole_lines;

template <class Body>
void for_each_plan(const sc_net& net, const Body& body) {
  for (Plan* plan : {net.prediction, net.training, net.short_training}) {
    if (plan != nullptr) body(*plan);
  }
}

// Enough for any of the net's graphs.
Footprint footprint_of(const sc_net& net) {
  Footprint most;
  for_each_plan(net, [&](const Plan& plan) {
    for (const auto part : {&Footprint::arena_bytes, &Footprint::scratch_bytes,
                            &Footprint::prepared_bytes, &Footprint::capped_bytes})
      most.*part = greater(most.*part, plan.footprint.*part);
  });
  return most;
}

void map_workspace(sc_net& net) {
  const Footprint footprint = footprint_of(net);
  const std::int64_t samples = net.images.samples(), classes = net.class_count();
  // Images on their way to being transposed, and a vector of labels, logits and their gradients.
  const std::int64_t waiting = net.lane_axis == 0          ? samples
                               : net.images.channels() > 1 ? net.target.machine.threads
                                                           : 0;
  const std::int64_t own_scratch =
      greater(waiting * net.images.sample_elements(), (1 + 2 * classes) * net.lanes);
  WorkspaceMap& map = net.map = {};
  const auto take = [&](std::int64_t bytes) {
    return std::exchange(map.region_bytes, map.region_bytes + whole_lines(bytes));
  };
  map.logits = take(net.bytes_of(samples * classes));
  map.arena = take(footprint.arena_bytes);
  map.scratch_bytes = greater(footprint.scratch_bytes, net.bytes_of(own_scratch));
  map.scratch = take(map.scratch_bytes);
  if (net.training != nullptr) {
    map.logits_gradient = take(net.bytes_of(samples * classes));
    map.sample_shares = take(net.bytes_of(samples));
    map.statistics = take(net.bytes_of(net.weight_count - net.parameter_count));
    map.gradient = take(net.bytes_of(net.parameter_count));
    if (samples * net.region_count() < net.batch)
      map.later_gradient = take(net.bytes_of(net.parameter_count));
  }
  map.tallies = footprint.prepared_bytes;
  map.regions = map.tallies + net.workers * std::int64_t{sizeof(Tally)};
  map.bytes = map.regions + net.region_count() * map.region_bytes + kCacheLineBytes;
}

// Returns whether every node could still be planned.
bool plan_again(std::size_t scratch_cap_bytes, graph::Heap& heap, sc_net& net) {
  bool all = true;
  for_each_plan(net, [&](Plan& plan) {
    plan.target.scratch_cap_bytes = scratch_cap_bytes;
    plan.target.prepares_steady_inputs = net.target.prepares_steady_inputs;
    all = all && plan_nodes(plan, heap, nullptr) == SC_OK;
  });
  map_workspace(net);
  return all;
}

// Gives the nodes less and less scratch. Returns whether the workspace came to fit.
bool shrink_scratch(std::int64_t cap_bytes, graph::Heap& heap, sc_net& net) {
  while (net.map.bytes > cap_bytes) {
    const std::int64_t excess =
        ceil_div<std::int64_t>(net.map.bytes - cap_bytes, net.region_count());
    const std::int64_t left = footprint_of(net).capped_bytes - excess;
    if (left <= 0 || !plan_again(static_cast<std::size_t>(left), heap, net)) return false;
  }
  return true;
}

}  // namespace

// Shards win while they suit every layer, and one of them stays near its core's cache.
bool suits_shards(const sc_net& net) {
  constexpr std::int64_t kMostTensorBytes = 8 << 20;
  constexpr std::int64_t kMostParameters = 1 << 20;  // each shard reads them all
  const auto stays_near = [&](std::int64_t elements) {
    return net.bytes_of(net.lanes * elements) <= kMostTensorBytes;
  };
  bool suits = net.lanes > 1 && net.parameter_count <= kMostParameters &&
               stays_near(net.images.sample_elements());
  for (const Layer& layer : net.layers)
    suits =
        suits && layer.suits_shards && stays_near(layer.shape[0] * layer.shape[1] * layer.shape[2]);
  return suits;
}

void use_shards(std::int64_t images, int lane_axis, sc_net& net) {
  sc_machine& machine = net.target.machine;
  net.is_sharded = net.target.prepares_steady_inputs = true;
  net.images[0] = images;
  net.lane_axis = lane_axis;
  net.target.stays_in_cache = lane_axis == 0;
  net.workers =
      static_cast<int>(lesser<std::int64_t>(machine.threads, ceil_div(net.batch, images)));
  if (net.workers == 1 && lane_axis == 1) return;  // all threads can share one shard of channels
  machine.threads = 1;
  machine.l3_bytes /= static_cast<std::size_t>(net.workers);
}

// Over the cap, the nodes first get less scratch, and then lose their prepared weights.
sc_status plan_workspace(std::size_t cap_bytes, graph::Heap& heap, sc_net& net, sc_error* error) {
  const auto cap = static_cast<std::int64_t>(lesser<std::size_t>(cap_bytes, PTRDIFF_MAX));
  map_workspace(net);
  const bool fits = cap == 0 || shrink_scratch(cap, heap, net) ||
                    (std::exchange(net.target.prepares_steady_inputs, false) &&
                     plan_again(SIZE_MAX, heap, net) && shrink_scratch(cap, heap, net));
  if (!fits) {
    return Failure(error, SC_UNSUPPORTED)
           << "the network does not fit in a workspace of " << cap
           << " bytes; try a smaller batch, fewer threads or another algorithm";
  }
  if (net.map.bytes <= PTRDIFF_MAX / 2) return SC_OK;
  return Failure(error, SC_TOO_LARGE)
         << "a workspace of " << net.map.bytes << " bytes cannot be addressed; use a smaller batch";
}

}  // namespace specconv::net
