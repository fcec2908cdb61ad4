#include "net/schedule.hpp"

#include "graph/plan.hpp"
#include "net/images.hpp"
#include "net/loss.hpp"

namespace specconv::net {
namespace {

using graph::Sharding;
using graph::whole_lines;

// Shards win while they suit every operator, and one of them stays near its core's cache.
bool suits_shards(const sc_net& net) {
  constexpr std::int64_t kMostTensorBytes = 8 << 20;
  constexpr std::int64_t kMostParameters = 1 << 20;  // each shard reads them all
  bool suits = net.parameter_count <= kMostParameters;
  for (const graph::Node& node : net.graph) {
    const Sharding verdict =
        node.op->sharding != nullptr ? node.op->sharding(node) : Sharding::kSuits;
    if (verdict == Sharding::kNever) return false;
    suits = suits && verdict == Sharding::kSuits;
    for (const graph::Value& output : node.outputs) {
      const std::int64_t bytes = net.target.bytes_of(net.lanes * output.shape.sample_elements());
      suits = suits && bytes <= kMostTensorBytes;
    }
  }
  return suits || net.lanes == 1;
}

sc_status map_workspace(sc_net& net, graph::Footprint& footprint, sc_error* error) {
  SPECCONV_TRY(plan(net.graph, net.target, footprint, error));
  const auto lines_for = [&](std::int64_t elements) {
    return whole_lines(net.target.bytes_of(elements));
  };
  const std::int64_t own_scratch =
      lines_for(greater(image_scratch_elements(net), loss_scratch_elements(net)));
  WorkspaceMap& map = net.map;
  map.tallies = footprint.prepared_bytes;
  map.regions = map.tallies + net.workers * std::int64_t{sizeof(Tally)};
  map.scratch = footprint.arena_bytes;
  map.gradient = map.scratch + greater(footprint.scratch_bytes, own_scratch);
  map.region_bytes = map.gradient + (net.target.training ? lines_for(net.parameter_count) : 0);
  map.bytes = map.regions + net.region_count() * map.region_bytes + kCacheLineBytes;
  if (map.bytes <= PTRDIFF_MAX / 2) return SC_OK;
  return Failure(error, SC_TOO_LARGE)
         << "a workspace of " << map.bytes << " bytes cannot be addressed; use a smaller batch";
}

// Gives the operators less and less scratch. Returns whether the workspace came to fit.
bool shrink_scratch(std::int64_t cap_bytes, graph::Footprint& footprint, sc_net& net) {
  while (net.map.bytes > cap_bytes) {
    const std::int64_t excess =
        ceil_div<std::int64_t>(net.map.bytes - cap_bytes, net.region_count());
    if (excess >= footprint.capped_bytes) return false;
    net.target.scratch_cap_bytes = static_cast<std::size_t>(footprint.capped_bytes - excess);
    if (map_workspace(net, footprint, nullptr) != SC_OK) return false;
  }
  return true;
}

}  // namespace

sc_status choose_schedule(std::int64_t wanted, sc_net& net, sc_error* error) {
  if (wanted < SC_SCHEDULE_AUTO || wanted > SC_SCHEDULE_LAYERS) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown schedule " << wanted;
  }
  graph::Target& target = net.target;
  net.workers = target.machine.threads;
  if (wanted == SC_SCHEDULE_SHARDS || (wanted == SC_SCHEDULE_AUTO && suits_shards(net))) {
    net.images().layout = graph::Layout::kShard;
    net.workers =
        static_cast<int>(lesser<std::int64_t>(net.workers, ceil_div(net.batch, net.lanes)));
    target.machine.threads = 1;
    target.machine.l3_bytes /= static_cast<std::size_t>(net.workers);
    target.accumulates = target.training;
    target.prepares = true;
  }
  net.images().shape[0] = net.sharded() ? net.lanes : net.batch;
  return infer(net.graph, error);
}

// Over the cap, the operators first get less scratch, and then lose their prepared weights.
sc_status plan_workspace(std::size_t cap_bytes, sc_net& net, sc_error* error) {
  const auto cap = static_cast<std::int64_t>(lesser<std::size_t>(cap_bytes, PTRDIFF_MAX));
  for (;; net.target.prepares = false) {
    graph::Footprint footprint;
    net.target.scratch_cap_bytes = SIZE_MAX;
    SPECCONV_TRY(map_workspace(net, footprint, error));
    if (cap == 0 || shrink_scratch(cap, footprint, net)) return SC_OK;
    if (!net.target.prepares) {
      return Failure(error, SC_UNSUPPORTED)
             << "the network does not fit in a workspace of " << cap
             << " bytes; try a smaller batch, fewer threads or another algorithm";
    }
  }
}

}  // namespace specconv::net
