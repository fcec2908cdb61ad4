// The functions of net.h that make a plan.
#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "net/description.hpp"
#include "net/schedule.hpp"
#include "net/step.hpp"
#include "ops/rewrites.hpp"

namespace specconv::net {
namespace {

using graph::Pool;

sc_status read_options(const sc_net_options* given, sc_net_options& options, sc_error* error) {
  options = SC_NET_OPTIONS_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "options", options, error));
  if (options.mode != SC_NET_INFERENCE && options.mode != SC_NET_TRAINING) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown mode " << options.mode;
  }
  if (sc_algorithm_name(options.algorithm) == nullptr) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown algorithm " << options.algorithm;
  }
  if (options.batch < 1 || options.batch > SC_MAX_BATCH) {
    return Failure(error, options.batch < 1 ? SC_INVALID_ARGUMENT : SC_TOO_LARGE)
           << "batch is " << options.batch << " but must be 1 to " << SC_MAX_BATCH;
  }
  if ((options.flags & ~std::uint64_t{SC_NET_OBLIVIOUS | SC_NET_ALLOW_BFLOAT16}) != 0) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown option flags " << options.flags;
  }
  return SC_OK;
}

std::size_t bytes_for(const Making& making, const sc_net_description& description) {
  return kCacheLineBytes + Pool::room_for<sc_net>() + making.toolkit_bytes +
         room_for_graph(making.parts, description);
}

sc_status plan(const Making& making, const sc_net_description& description, sc_net_options options,
               Pool& pool, sc_net& net, sc_error* error) {
  graph::Target& target = net.target;
  SPECCONV_TRY(read_machine(options.machine, target.machine, error));
  target.dtype = description.dtype;
  target.algorithm = options.algorithm;
  target.training = options.mode == SC_NET_TRAINING;
  target.oblivious = (options.flags & SC_NET_OBLIVIOUS) != 0;
  target.allows_bfloat16 = (options.flags & SC_NET_ALLOW_BFLOAT16) != 0;
  SPECCONV_TRY(making.equip(making.parts, pool, options, net, error));
  net.run = making.run;
  net.lanes = with_precision(
      target.dtype, [&]<class P>(P) { return target.toolkit->table<P>(target.machine.isa).lanes; });
  net.standardize = (description.flags & SC_NET_STANDARDIZE) != 0;
  net.squared_loss = description.loss == SC_LOSS_SQUARED;
  net.batch = options.batch;
  net.frozen_layers = options.frozen_layers;
  if (net.frozen_layers < 0 || net.frozen_layers >= description.layer_count) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << net.frozen_layers << " of " << description.layer_count << " layers cannot be frozen";
  }

  SPECCONV_TRY(build_graph(making.parts, description, pool, net, error));
  if (target.training && net.parameter_count == net.frozen_parameters) {
    return Failure(error, SC_INVALID_ARGUMENT) << "the network has no parameters to train";
  }
  SPECCONV_TRY(choose_schedule(options.schedule, net, error));
  net.graph.rewrite(making.rewrites);
  return plan_workspace(options.workspace_cap_bytes, net, error);
}

sc_status take_everything(Parts, Pool&, sc_net_options&, sc_net& net, sc_error*) {
  net.target.toolkit = &conv::kWholeToolkit;
  return SC_OK;
}

sc_status run_in_either_type(Request& request, sc_error* error) {
  return with_precision(request.net->target.dtype,
                        [&]<class P>(P) { return run_step_in<P>(request, error); });
}

constexpr const sc_part* kAllParts[] = {&kEveryLayer, nullptr};
constexpr Making kFromEverything = {kAllParts, ops::kRewrites, run_in_either_type, take_everything};

}  // namespace

std::size_t net_bytes(const Making& making, const sc_net_description* description) {
  sc_net_description checked;
  // Never zero, so that a caller's malloc succeeds and sc_net_init() can say what is wrong.
  return read_description(description, checked, nullptr) == SC_OK ? bytes_for(making, checked) : 1;
}

sc_status init_net(const Making& making, const sc_net_description* description,
                   const sc_net_options* options, std::span<std::byte> memory, sc_net** net,
                   sc_error* error) {
  if (net == nullptr) return Failure(error, SC_INVALID_ARGUMENT) << "net is null";
  *net = nullptr;
  sc_net_description checked;
  sc_net_options chosen;
  SPECCONV_TRY(read_description(description, checked, error));
  SPECCONV_TRY(read_options(options, chosen, error));
  const std::size_t bytes = bytes_for(making, checked);
  if (memory.size() < bytes) {
    return Failure(error, SC_SHORT_BUFFER)
           << "the plan needs " << bytes << " bytes but was given " << memory.size();
  }
  Pool pool(align_to_line(memory.data()), bytes - kCacheLineBytes);
  sc_net& made = pool.make<sc_net>().front();
  SPECCONV_TRY(plan(making, checked, chosen, pool, made, error));
  *net = &made;
  return SC_OK;
}

}  // namespace specconv::net

using namespace specconv::net;

size_t sc_net_bytes(const sc_net_description* description) {
  return net_bytes(kFromEverything, description);
}

sc_status sc_net_init(const sc_net_description* description, const sc_net_options* options,
                      void* memory, size_t memory_bytes, sc_net** net, sc_error* error) {
  return init_net(kFromEverything, description, options,
                  {static_cast<std::byte*>(memory), memory != nullptr ? memory_bytes : 0}, net,
                  error);
}
