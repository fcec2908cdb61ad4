// The functions of net.h and parts.h that make a plan.
#include "base/checks.hpp"
#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "base/team.hpp"
#include "net/description.hpp"
#include "net/schedule.hpp"
#include "net/step.hpp"

namespace specconv::net {
namespace {

// An edition of the engine, with what runs its networks.
struct NetEdition {
  engine::Edition engine;
  sc_status (*run)(Request& request, sc_error* error);
  bool trains;
};

sc_status read_options(const sc_net_options* given, sc_net_options& options, sc_error* error) {
  options = SC_NET_OPTIONS_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "options", options, error));
  SPECCONV_TRY(check_known(options.mode == SC_NET_INFERENCE || options.mode == SC_NET_TRAINING,
                           "mode", options.mode, error));
  SPECCONV_TRY(check_algorithm(options.algorithm, error));
  if (options.batch < 1 || options.batch > SC_MAX_BATCH) {
    return Failure(error, options.batch < 1 ? SC_INVALID_ARGUMENT : SC_TOO_LARGE)
           << "batch is " << options.batch << " but must be 1 to " << SC_MAX_BATCH;
  }
  SPECCONV_TRY(
      check_known(options.schedule >= SC_SCHEDULE_AUTO && options.schedule <= SC_SCHEDULE_LAYERS,
                  "schedule", options.schedule, error));
  SPECCONV_TRY(check_known(
      (options.flags &
       ~std::uint64_t{SC_NET_OBLIVIOUS | SC_NET_ALLOW_BFLOAT16 | SC_NET_ALLOW_INT16}) == 0,
      "option flags", options.flags, error));
  return SC_OK;
}

// The number of samples that a graph among the layers insists on, or 0.
std::int64_t fixed_samples(const sc_net_description& description) {
  sc_layer layer;
  for (int i = 0;
       i < description.layer_count && read_layer(description, i, layer, nullptr) == SC_OK; ++i) {
    sc_graph graph = SC_GRAPH_INIT;
    sc_tensor input = SC_TENSOR_INIT;
    if (layer.kind == SC_LAYER_GRAPH && read_sized(layer.graph, "", graph, nullptr) == SC_OK &&
        graph.input_count > 0 && read_sized(graph.inputs, "", input, nullptr) == SC_OK &&
        input.rank > 0 && input.shape[0] > 0)
      return input.shape[0];
  }
  return 0;
}

class Planner {
 public:
  Planner(const NetEdition& edition, const sc_net_description& description, Heap& heap, sc_net& net,
          sc_error* error)
      : edition_(edition), description_(description), heap_(heap), net_(net), error_(error) {}

  sc_status plan(const sc_net_options& options) {
    SPECCONV_TRY(take_options(options));
    SPECCONV_TRY(read_input(description_, net_, error_));
    SPECCONV_TRY(choose_schedule(options.schedule, options.workspace_cap_bytes != 0));
    SPECCONV_TRY(add_graph(net_.prediction, false));
    if (net_.target.training) {
      if (net_.parameter_count == net_.frozen_parameters)
        return Failure(error_, SC_INVALID_ARGUMENT) << "the network has no parameters to train";
      SPECCONV_TRY(add_graph(net_.training, true));
      if (net_.followed != nullptr && net_.batch > 1)
        SPECCONV_TRY(add_graph(net_.short_training, true));
    }
    return plan_workspace(options.workspace_cap_bytes, heap_, net_, error_);
  }

 private:
  sc_status take_options(const sc_net_options& options) {
    Target& target = net_.target;
    SPECCONV_TRY(read_machine(options.machine, target.machine, error_));
    target.type = element_type_of(description_.dtype);
    target.widens_float32 = true;
    target.algorithm = options.algorithm;
    target.training = options.mode == SC_NET_TRAINING;
    target.oblivious = (options.flags & SC_NET_OBLIVIOUS) != 0;
    if ((options.flags & SC_NET_ALLOW_INT16) != 0) target.precision = SC_PRECISION_INT16;
    if ((options.flags & SC_NET_ALLOW_BFLOAT16) != 0)
      target.precision = SC_PRECISION_BFLOAT16_PRODUCTS;
    SPECCONV_TRY(edition_.engine.equip(edition_.engine.parts, heap_, target, error_));
    net_.run = edition_.run;
    net_.lanes = with_precision(description_.dtype, [&]<class T>(T) {
      return target.toolkit->table<T>(target.machine.isa).lanes;
    });
    net_.workers = target.machine.threads;
    net_.squared_loss = description_.loss == SC_LOSS_SQUARED;
    net_.batch = options.batch;
    net_.frozen_layers = options.frozen_layers;
    if (net_.frozen_layers < 0 || net_.frozen_layers >= description_.layer_count) {
      return Failure(error_, SC_INVALID_ARGUMENT)
             << net_.frozen_layers << " of " << description_.layer_count
             << " layers cannot be frozen";
    }
    const auto count = static_cast<std::size_t>(description_.layer_count);
    Layer* const layers = heap_.make<Layer>(count);
    if (layers == nullptr) return out_of_plan_memory(error_);
    net_.layers = {layers, count};
    return SC_OK;
  }

  // An edition of parts never puts samples in a vector's lanes, as shards do: its solvers that work
  // in place need the channels there.
  sc_status choose_schedule(std::int64_t wanted, bool is_capped) {
    if (const std::int64_t samples = fixed_samples(description_)) {
      if (samples > SC_MAX_BATCH) {
        return Failure(error_, SC_TOO_LARGE) << "a graph among the layers takes " << samples
                                             << " samples at a time; the limit is " << SC_MAX_BATCH;
      }
      use_shards(samples, 1, net_);
      return SC_OK;
    }
    if (!edition_.trains) wanted = SC_SCHEDULE_LAYERS;
    if (wanted == SC_SCHEDULE_AUTO) {
      Plan trial{.graph = {}, .target = net_.target, .footprint = {}, .steps = {}};
      trial.target.training = false;
      LayerBuilder builder(edition_.engine, heap_, trial, net_, error_);
      add_layers(description_, builder);
      SPECCONV_TRY(builder.status());
      if (suits_shards(net_)) wanted = SC_SCHEDULE_SHARDS;
      // Vectors of samples would leave most threads idle. With channels in the lanes a sample takes
      // up to three times as long, but a shard can be of any size.
      const std::int64_t share = ceil_div<std::int64_t>(net_.batch, net_.workers);
      if (are_many(net_.workers) && wanted == SC_SCHEDULE_SHARDS && net_.target.training &&
          !is_capped && 4 * share <= net_.lanes) {
        use_shards(share, 1, net_);
        return SC_OK;
      }
    }
    net_.images[0] = net_.batch;
    if (wanted != SC_SCHEDULE_SHARDS) return SC_OK;
    // Two vectors of samples halve the traffic in weights, which is worth a tenth of idle lanes.
    const std::int64_t vectors = ceil_div(net_.batch, net_.lanes * net_.workers);
    const bool pairs_up = !is_capped && (vectors % 2 == 0 || vectors > 10);
    use_shards(pairs_up ? 2 * net_.lanes : net_.lanes, 0, net_);
    return SC_OK;
  }

  [[gnu::noinline]] sc_status add_graph(Plan*& plan, bool trains) {
    plan = heap_.make<Plan>();
    if (plan == nullptr) return out_of_plan_memory(error_);
    plan->target = net_.target;
    plan->target.training = trains;
    LayerBuilder builder(edition_.engine, heap_, *plan, net_, error_);
    add_layers(description_, builder);
    return finish_plan(edition_.engine, builder, heap_, *plan, true, error_);
  }

  const NetEdition& edition_;
  const sc_net_description& description_;
  Heap& heap_;
  sc_net& net_;
  sc_error* error_;
};

std::size_t net_bytes(const NetEdition& edition, const sc_net_description* description) {
  sc_net_description checked;
  // Never zero, so that a caller's malloc succeeds and sc_net_init() can say what is wrong.
  if (read_description(description, checked, nullptr) != SC_OK) return 1;
  return most_plan_bytes(edition.engine, edition.trains, checked);
}

sc_status init_net(const NetEdition& edition, const sc_net_description* description,
                   const sc_net_options* options, void* memory, std::size_t memory_bytes,
                   sc_net** net, sc_error* error) {
  SPECCONV_TRY(check_not_null(net, "net", error));
  *net = nullptr;
  sc_net_description checked;
  sc_net_options chosen;
  SPECCONV_TRY(read_description(description, checked, error));
  SPECCONV_TRY(read_options(options, chosen, error));
  Heap heap(chosen.allocate, chosen.heap);
  if (chosen.allocate == nullptr) {
    const std::size_t bytes = most_plan_bytes(edition.engine, edition.trains, checked);
    const std::size_t given = memory != nullptr ? memory_bytes : 0;
    if (given < bytes) {
      return Failure(error, SC_SHORT_BUFFER)
             << "the plan needs " << bytes << " bytes but was given " << given;
    }
    heap = Heap(align_to_line(memory), bytes - kCacheLineBytes);
  }
  auto* const made = heap.make<sc_net>();
  if (made == nullptr) return out_of_plan_memory(error);
  const sc_status status = Planner(edition, checked, heap, *made, error).plan(chosen);
  if (status == SC_OUT_OF_MEMORY && chosen.allocate == nullptr) {
    return Failure(error, SC_SHORT_BUFFER)
           << "the plan needs more than sc_net_bytes(); set options.allocate";
  }
  if (status == SC_OK) *net = made;
  return status;
}

sc_status run_any_type(Request& request, sc_error* error) {
  return with_precision(dtype_of(request.net->target.type),
                        [&]<class T>(T) { return run_step<T>(request, error); });
}

NetEdition whole_net_edition() {
  static constexpr const sc_part* kEveryKind[] = {&kEveryLayer, &sc_part_graph, nullptr};
  return {engine::whole_edition(kEveryKind), run_any_type, true};
}

NetEdition net_edition_of(engine::Parts parts) {
  return {engine::edition_of(parts), run_step<float>, false};
}

}  // namespace
}  // namespace specconv::net

using namespace specconv::net;

size_t sc_net_bytes(const sc_net_description* description) {
  return net_bytes(whole_net_edition(), description);
}

sc_status sc_net_init(const sc_net_description* description, const sc_net_options* options,
                      void* memory, size_t memory_bytes, sc_net** net, sc_error* error) {
  return init_net(whole_net_edition(), description, options, memory, memory_bytes, net, error);
}

size_t sc_net_bytes_from(const sc_part* const* parts, const sc_net_description* description) {
  return net_bytes(net_edition_of(parts), description);
}

sc_status sc_net_init_from(const sc_part* const* parts, const sc_net_description* description,
                           const sc_net_options* options, void* memory, size_t memory_bytes,
                           sc_net** net, sc_error* error) {
  return init_net(net_edition_of(parts), description, options, memory, memory_bytes, net, error);
}
