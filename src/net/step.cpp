#include "net/step.hpp"

#include <new>

#include "conv/toolkit.hpp"
#include "graph/executor.hpp"
#include "net/images.hpp"
#include "net/loss.hpp"
#include "net/optimizer.hpp"

namespace specconv::net {
namespace {

template <class P>
class Step {
 public:
  using T = typename P::Storage;

  explicit Step(Request& request)
      : request_(request),
        net_(*request.net),
        batch_(request.batch),
        kernels_(net_.target.toolkit->table<P>(net_.target.machine.isa)),
        workspace_(align_to_line(request.context.workspace)),
        count_(static_cast<Index>(batch_.count)) {}

  // For a batch that is not empty.
  sc_status run(sc_error* error) const {
    for (int worker = 0; worker < net_.workers; ++worker) new (&tally(worker)) Tally;
    prepare(net_.graph, frame_for(0));
    const Index trips = ceil_div<Index>(count_, net_.images().shape.samples());
    Team(request_.context, net_.region_count()).split(trips, [&](int worker, Range mine) {
      run_trips(worker, mine);
    });
    if (request_.training)
      sum_gradients(static_cast<int>(lesser<Index>(net_.region_count(), trips)));

    const Tally total = sum_tallies();
    request_.result.loss = total.loss;
    request_.result.correct = static_cast<std::int64_t>(total.correct);
    if (request_.gradient != nullptr) {
      __builtin_memset(gradient(0), 0, net_.frozen_parameters * sizeof(T));
      __builtin_memcpy(request_.gradient, gradient(0), net_.parameter_count * sizeof(T));
    }
    return request_.optimizer != nullptr ? update_weights(total, error) : sc_status{SC_OK};
  }

 private:
  std::byte* region(int worker) const {
    return workspace_ + net_.map.regions + worker * net_.map.region_bytes;
  }
  T* gradient(int worker) const { return reinterpret_cast<T*>(region(worker) + net_.map.gradient); }
  Tally& tally(int worker) const {
    return reinterpret_cast<Tally*>(workspace_ + net_.map.tallies)[worker];
  }

  graph::Frame<P> frame_for(int worker) const {
    graph::Frame<P> frame{
        .kernels = kernels_,
        .context = request_.context,
        .workers = net_.target.machine.threads,
        .weights = static_cast<const T*>(request_.weights),
        .weight_grads = gradient(worker),
        .prepared_memory = workspace_,
        .arena = region(worker),
        .samples = {0, count_},
        .training = request_.training,
        .seed = batch_.seed,
        .first_stream = static_cast<std::uint64_t>(batch_.step) * (SC_MAX_LAYERS + 1)};
    frame.context.workspace = region(worker) + net_.map.scratch;
    frame.context.workspace_bytes = static_cast<std::size_t>(net_.map.gradient - net_.map.scratch);
    if (net_.sharded()) frame.context.parallel_for = nullptr;
    // Both profiles are of the first worker alone.
    if (worker != 0) {
      frame.context.phase_times = nullptr;
    } else if (request_.result.layer_times != nullptr) {
      frame.clock = request_.result.clock;
      frame.node_times = request_.result.layer_times;
    }
    return frame;
  }

  // A trip takes as many samples as the graph has room for: a shard, or the plan's batch.
  void run_trips(int worker, Range trips) const {
    const Index room = net_.images().shape.samples();
    graph::Frame<P> frame = frame_for(worker);
    for (Index trip = trips.begin; trip < trips.end; ++trip) {
      frame.samples = {trip * room, lesser(count_, (trip + 1) * room)};
      frame.accumulate = trip > trips.begin;
      load_images(net_, batch_, frame);
      forward(net_.graph, frame);
      if (batch_.logits != nullptr) store_logits(net_, batch_, frame);
      if (batch_.labels != nullptr) take_loss(net_, batch_, frame, tally(worker));
      if (frame.training) backward(net_.graph, frame);
    }
    if (!frame.training) return;
    for (const Layer& layer : net_.layers) {
      for (const Tensor& tensor : layer.tensors) tensor.clear_unconnected(gradient(worker));
    }
  }

  // Those that are trained, in whole cache lines, so that workers share none.
  template <class Body>
  void split_parameters(const Body& body) const {
    constexpr Index kLine = kCacheLineBytes / sizeof(T);
    const auto first = static_cast<Index>(net_.frozen_parameters);
    const auto end = static_cast<Index>(net_.parameter_count);
    const Index start = first / kLine * kLine;
    Team(request_.context, net_.workers)
        .split(ceil_div(end - start, kLine), [&](int worker, Range lines) {
          body(worker, Range{greater(first, start + lines.begin * kLine),
                             lesser(end, start + lines.end * kLine)});
        });
  }

  // Into worker 0's.
  void sum_gradients(int parts) const {
    const Index stride = net_.map.region_bytes / Index{sizeof(T)};
    split_parameters([&](int worker, Range mine) {
      tally(worker).gradient_squares =
          kernels_.layers.sum_arrays(gradient(0) + mine.begin, stride, parts, mine.size());
    });
  }

  // With the mean loss.
  Tally sum_tallies() const {
    Tally total;
    for (int worker = 0; worker < net_.workers; ++worker) {
      total.loss += tally(worker).loss / static_cast<double>(count_);
      total.correct += tally(worker).correct;
      total.gradient_squares += tally(worker).gradient_squares;
    }
    return total;
  }

  sc_status update_weights(const Tally& total, sc_error* error) const {
    const Mask finite = mask_if(is_finite(total.loss)) & mask_if(is_finite(total.gradient_squares));
    if (!net_.target.oblivious && conceal(finite) == 0) {
      return Failure(error, SC_NOT_FINITE)
             << "the " << (is_finite(total.loss) ? "gradient" : "loss") << " is not finite at step "
             << batch_.step;
    }
    T* const weights = static_cast<T*>(request_.new_weights);
    OptimizerStep<T> step(*request_.optimizer, batch_.step, net_.parameter_count, kernels_.layers);
    step.update.wanted = finite;
    step.update.parameters = weights;
    step.update.gradient = gradient(0);
    split_parameters([&](int, Range mine) { step.apply(mine); });
    update(net_.graph, frame_for(0), weights, finite);
    return SC_OK;
  }

  Request& request_;
  const sc_net& net_;
  const sc_batch& batch_;
  const kernels::Table<P> kernels_;
  std::byte* workspace_;
  Index count_;
};

}  // namespace

template <class P>
sc_status run_step_in(Request& request, sc_error* error) {
  return Step<P>(request).run(error);
}
template sc_status run_step_in<Float32>(Request&, sc_error*);
template sc_status run_step_in<Float64>(Request&, sc_error*);

sc_status run_step(Request& request, sc_error* error) {
  const sc_net& net = *request.net;
  if (request.batch.count > 0) return net.run(request, error);
  request.result.loss = 0;
  request.result.correct = 0;
  if (request.gradient != nullptr) {
    __builtin_memset(request.gradient, 0, net.target.bytes_of(net.parameter_count));
  }
  return SC_OK;
}

}  // namespace specconv::net
