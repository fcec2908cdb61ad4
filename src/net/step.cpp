#include "net/step.hpp"

#include <new>

#include "conv/toolkit.hpp"
#include "graph/executor.hpp"
#include "net/images.hpp"
#include "net/loss.hpp"
#include "net/optimizer.hpp"

namespace specconv::net {
namespace {

template <class T>
class Step {
 public:
  explicit Step(Request& request)
      : request_(request),
        net_(*request.net),
        batch_(request.batch),
        kernels_(net_.target.toolkit->table<T>(net_.target.machine.isa)),
        workspace_(align_to_line(request.context.workspace)),
        count_(static_cast<Index>(batch_.count)),
        room_(static_cast<Index>(net_.images.samples())),
        plan_(*(!request.training                                  ? net_.prediction
                : count_ < room_ && net_.short_training != nullptr ? net_.short_training
                                                                   : net_.training)) {}

  // For a batch that is not empty.
  sc_status run(sc_error* error) const {
    for (int worker = 0; worker < net_.workers; ++worker) new (&tally(worker)) Tally;
    const void* const weights_alone[kInputArrays] = {request_.weights};
    prepare(plan_, {.inputs = weights_alone, .prepared = workspace_}, context_for(0));
    graph::Fault fault{error, false};
    const Index loads = ceil_div(count_, room_);
    Team(request_.context, net_.region_count()).split(loads, [&](int worker, Range mine) {
      for (Index load = mine.begin; load < mine.end; ++load)
        run_graph(worker, part_at(load, room_, count_), load > mine.begin, fault);
    });
    SPECCONV_TRY(fault.status);
    if (request_.training)
      sum_gradients(static_cast<int>(lesser<Index>(net_.region_count(), loads)));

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
  T* array(int worker, std::int64_t offset) const {
    return reinterpret_cast<T*>(region(worker) + offset);
  }
  T* gradient(int worker) const { return array(worker, net_.map.gradient); }
  Tally& tally(int worker) const {
    return reinterpret_cast<Tally*>(workspace_ + net_.map.tallies)[worker];
  }

  sc_context context_for(int worker) const {
    sc_context context = request_.context;
    context.workspace = region(worker) + net_.map.scratch;
    context.workspace_bytes = static_cast<std::size_t>(net_.map.scratch_bytes);
    if (net_.region_count() > 1) context.parallel_for = nullptr;
    if (worker != 0) context.phase_times = nullptr;
    return context;
  }

  // On as many samples as the graph has room for: a shard, or the plan's batch.
  void run_graph(int worker, Range samples, bool adds_gradient, graph::Fault& fault) const {
    const WorkspaceMap& map = net_.map;
    T *const logits = array(worker, map.logits), *const shares = array(worker, map.sample_shares);
    T* const logits_gradient = request_.training ? array(worker, map.logits_gradient) : nullptr;
    T* const written = adds_gradient ? array(worker, map.later_gradient) : gradient(worker);
    const std::uint64_t dropout_key[] = {
        batch_.seed, static_cast<std::uint64_t>(batch_.step) * (SC_MAX_LAYERS + 1),
        static_cast<std::uint64_t>(samples.begin)};
    const void* const inputs[kInputArrays] = {request_.weights, logits_gradient, shares,
                                              dropout_key};
    void* const outputs[kOutputArrays] = {logits, written, array(worker, map.statistics)};
    const graph::Arrays arrays{inputs, outputs, region(worker) + map.arena, workspace_, &fault};
    const sc_context context = context_for(worker);
    // Only the first worker's layers are timed, as only its convolutions' phases are.
    const graph::Stopwatch stopwatch{request_.result.clock,
                                     worker == 0 ? request_.result.layer_times : nullptr};
    const Load<T> load{net_, batch_, samples, kernels_.training, context};

    const graph::Buffer& images = plan_.graph.first_input()->buffer;  // empty if nothing reads it
    if (images.bytes > 0) load_images(load, array(worker, map.arena + images.offset));
    for (Index i = 0; &plan_ == net_.short_training && i < room_; ++i)
      shares[i] = i < count_ ? 1 / static_cast<T>(count_) : 0;
    graph::run(plan_, plan_.forward(), arrays, context, stopwatch);
    if (batch_.logits != nullptr) {
      __builtin_memcpy(static_cast<T*>(batch_.logits) + samples.begin * net_.class_count(), logits,
                       net_.bytes_of(samples.size() * net_.class_count()));
    }
    if (batch_.labels != nullptr) take_loss(load, logits, logits_gradient, tally(worker));
    if (!request_.training) return;
    graph::run(plan_, plan_.backward(), arrays, context, stopwatch);
    for (const Layer& layer : net_.layers) {
      for (const Tensor& tensor : layer.tensors) tensor.clear_unconnected(written);
    }
    if (!adds_gradient) return;
    kernels_.training.sum_arrays(gradient(worker) + net_.frozen_parameters,
                                 written - gradient(worker), 2,
                                 net_.parameter_count - net_.frozen_parameters);
  }

  // Deals out the parameters that are trained, in whole cache lines, so that workers share none.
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

  // Adds the workers' gradients to worker 0's.
  void sum_gradients(int parts) const {
    const Index stride = net_.map.region_bytes / Index{sizeof(T)};
    split_parameters([&](int worker, Range mine) {
      tally(worker).gradient_squares =
          kernels_.training.sum_arrays(gradient(0) + mine.begin, stride, parts, mine.size());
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
    request_.result.skipped = ~finite & 1;
    if (!net_.target.oblivious && conceal(finite) == 0) {
      return Failure(error, SC_NOT_FINITE)
             << "the " << (is_finite(total.loss) ? "gradient" : "loss") << " is not finite at step "
             << batch_.step;
    }
    T* const weights = static_cast<T*>(request_.new_weights);
    kernels::Update<T> update =
        update_for<T>(*request_.optimizer, batch_.step, net_.parameter_count);
    update.wanted = finite;
    update.parameters = weights;
    update.gradient = gradient(0);
    const auto apply =
        update.second_moment != nullptr ? kernels_.training.adamw : kernels_.training.sgd;
    split_parameters([&](int, Range mine) { apply(update, mine); });
    follow_statistics(weights, finite);
    return SC_OK;
  }

  // Moves the running statistics a tenth of the way to the batch's.
  void follow_statistics(T* weights, Mask wanted) const {
    for (const Followed* norm = net_.followed; norm != nullptr; norm = norm->next) {
      const auto values = static_cast<double>(count_ * norm->pixels);
      if (values < 2) continue;  // one value says nothing of the variance
      const auto follow = [&](std::int64_t offset, double factor) {
        const T* const seen = array(0, net_.map.statistics) + (offset - net_.parameter_count);
        T* const running = weights + offset;
        for (Index c = 0; c < norm->channels; ++c) {
          const T moved = running[c] + static_cast<T>(0.1 * (factor * seen[c] - running[c]));
          running[c] = choose(wanted, moved, running[c]);
        }
      };
      follow(norm->mean, 1);
      follow(norm->variance, values / (values - 1));  // unbiased, as in PyTorch
    }
  }

  Request& request_;
  const sc_net& net_;
  const sc_batch& batch_;
  const kernels::Table<T> kernels_;
  std::byte* workspace_;
  Index count_, room_;
  const graph::Plan& plan_;
};

}  // namespace

template <class T>
sc_status run_step(Request& request, sc_error* error) {
  return Step<T>(request).run(error);
}
template sc_status run_step<float>(Request&, sc_error*);
template sc_status run_step<double>(Request&, sc_error*);

}  // namespace specconv::net
