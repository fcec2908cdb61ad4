#include "host/model/model.hpp"

#include <specconv/host.h>

#include <algorithm>
#include <cstring>

#include "base/sized_struct.hpp"
#include "host/cpu.hpp"
#include "host/model/error.hpp"
#include "host/model/survey.hpp"

namespace specconv::host {
namespace {

constexpr std::size_t kMostKnownSizes = 64, kMostIdleArenas = 4;
// A size that has run only once keeps its plan while it is among so many latest ones. A stream of
// new sizes then plans in memory that is still in the cache, and holds little of it.
constexpr std::size_t kRecentSizes = 8;

sc_tensor input_at(const sc_tensor* inputs, std::int64_t index) {
  sc_tensor input = SC_TENSOR_INIT;
  call_or_throw(read_element<sc_tensor>, inputs, index, "inputs", input);
  return input;
}

// Adds all that a plan depends on.
void add_to_key(const sc_tensor& input, std::vector<std::int64_t>& key) {
  const std::vector<std::int64_t> shape = shape_of(input);
  key.insert(key.end(), {input.type, input.rank});
  key.insert(key.end(), shape.begin(), shape.end());
  if (input.data == nullptr) return;
  std::int64_t elements = 1;
  for (const std::int64_t size : shape) {
    elements *= std::clamp<std::int64_t>(size, 0, kMostShapingElements + 1);
    if (elements <= kMostShapingElements) continue;
    throw ModelError(SC_UNSUPPORTED, "an input that decides shapes may have at most " +
                                         std::to_string(kMostShapingElements) + " elements");
  }
  const std::size_t start = key.size();
  key.resize(start + elements);
  std::memcpy(key.data() + start, input.data, elements * sc_element_bytes(input.type));
}

std::string method_of(const graph::Node& node, const graph::Target& target) {
  if (node.op->method == nullptr) return "";
  const graph::Method method = node.op->method(node, target, SC_PASS_ALL);
  if (method.algorithm == SC_ALGORITHM_AUTO) return "";
  return sc_algorithm_name(method.algorithm) + std::string(method.rounds_to_int16 ? " int16" : "");
}

Profile empty_profile(const sc_graph_plan* plan, const std::vector<sc_tensor>& inputs) {
  Profile profile;
  for (const sc_tensor& input : inputs) profile.input_shapes.push_back(shape_of(input));
  profile.steps.reserve(plan->steps.size());
  for (std::int64_t i = 0; i < sc_graph_step_count(plan); ++i) {
    sc_graph_step step = SC_GRAPH_STEP_INIT;
    call_or_throw(sc_graph_describe_step, plan, i, &step);
    profile.steps.push_back({step.name,
                             step.work,
                             method_of(*plan->steps[i], plan->target),
                             {step.shape, step.shape + step.rank},
                             i >= plan->forward_steps});
  }
  return profile;
}

sc_context context_with(std::int64_t workspace_bytes, const LentThreads* lent = nullptr) {
  sc_context context = SC_CONTEXT_INIT;
  call_or_throw(sc_host_context, workspace_bytes, &context);
  if (lent != nullptr) context.parallel_for = lent->parallel_for, context.pool = lent->pool;
  return context;
}

std::vector<bool> find_backward_reads(const sc_graph_plan& plan, const sc_graph& graph) {
  std::vector<bool> reads(graph.input_count + graph.output_count);
  for (const graph::Node* step : plan.steps.subspan(plan.forward_steps)) {
    for (const graph::Use& use : step->inputs) {
      const int input = use.value != nullptr ? use.value->place.owner->place.input : -1;
      if (input >= 0) reads[input] = true;
    }
  }
  return reads;
}

}  // namespace

sc_tensor Model::Plan::output(std::int64_t index) const {
  sc_tensor tensor = SC_TENSOR_INIT;
  call_or_throw(sc_graph_describe_output, plan_, index, &tensor);
  return tensor;
}

std::int64_t Model::Plan::output_count() const { return std::ssize(plan_->graph.outputs()); }

Model::Model(OwnedGraph graph, const sc_graph_options* options,
             std::vector<std::uint8_t> wants_gradient)
    : owned_(std::move(graph)), wants_gradient_(std::move(wants_gradient)) {
  const sc_graph view = owned_.view();
  start(&view, options);
  if (!wants_gradient_.empty() && std::ssize(wants_gradient_) != view.input_count) {
    throw ModelError(SC_INVALID_ARGUMENT, "training needs a flag for each input");
  }
}

void Model::start(const sc_graph* graph, const sc_graph_options* options) {
  call_or_throw(onnx::read_description, graph, graph_);
  if (options != nullptr) call_or_throw(read_sized<sc_graph_options>, options, "options", options_);
  follows_openmp_ = options_.machine == nullptr;
  call_or_throw(engine::read_options, options, options_, machine_);
  if (follows_openmp_) call_or_throw(sc_host_machine, &machine_);
  call_or_throw(check_cpu_runs, machine_);
  graph::Heap heap = weights_memory_.heap();
  constants_ =
      std::make_shared<onnx::Constants>(admit({engine::whole_edition(), graph_, options_}, heap));
  is_shaping_ = find_shaping_inputs(graph_, options_);
  weights_.emplace(weights_memory_.heap(), options_.prepared_cap_bytes);
}

std::shared_ptr<Model::Plan> Model::make_plan(const std::vector<sc_tensor>& inputs, int threads,
                                              const LentThreads* lent, Planning& cost) {
  const std::lock_guard lock(planning_mutex_);
  const double start = seconds_now();
  auto plan = std::make_shared<Plan>(plans_memory_);
  graph::Heap heap = plan->memory_.heap();
  sc_machine machine = machine_;
  machine.threads = threads;
  sc_graph_options options = options_;
  options.machine = &machine;
  const engine::Source source{engine::whole_edition(),
                              graph_,
                              options,
                              &*weights_,
                              constants_.get(),
                              wants_gradient_.empty() ? nullptr : wants_gradient_.data()};
  call_or_throw(engine::make_plan, source, inputs.data(), heap, plan->plan_);
  const sc_context context = context_with(plan->plan_->footprint.scratch_bytes, lent);
  with_standby_threads([&] { graph::prepare(*plan->plan_, {}, context); },
                       weights_->has_unprepared() && lent == nullptr ? threads : 1);
  plan->backward_reads_ = find_backward_reads(*plan->plan_, graph_);
  plan->profile_ = std::make_shared<Profile>(empty_profile(plan->plan_, inputs));
  cost = {1, seconds_now() - start, weights_->shared_bytes()};
  return plan;
}

// Makes it the latest. This and the next are called with the mutex held.
Model::KnownSize* Model::recall(const Key& key) {
  const auto found = std::ranges::find(sizes_, key, &KnownSize::key);
  if (found == sizes_.end()) return nullptr;
  sizes_.splice(sizes_.begin(), sizes_, found);
  return &*found;
}

// Returns the plan to use: another thread may have made one for the same size meanwhile.
std::shared_ptr<Model::Plan> Model::remember(Key key, std::shared_ptr<Plan> plan) {
  if (recall(key) == nullptr) sizes_.push_front({std::move(key), plan->profile_, nullptr});
  KnownSize& latest = sizes_.front();
  plan->profile_ = latest.profile;
  if (latest.plan == nullptr) latest.plan = std::move(plan);
  if (sizes_.size() > kMostKnownSizes) sizes_.pop_back();
  for (std::size_t age = 0; KnownSize & size : sizes_) {
    if (age++ >= kRecentSizes && size.profile->runs <= 1) size.plan = nullptr;
  }
  return latest.plan;
}

std::shared_ptr<Model::Plan> Model::plan_for(const sc_tensor* inputs, const LentThreads* lent) {
  const int own = follows_openmp_ ? thread_count() : machine_.threads;
  const int threads = std::min(lent != nullptr ? lent->count : own, SC_MAX_THREADS);
  Key key = {threads};
  std::vector<sc_tensor> wanted;
  for (std::int64_t i = 0; i < graph_.input_count; ++i) {
    sc_tensor& input = wanted.emplace_back(input_at(inputs, i));
    if (!is_shaping_[i]) input.data = nullptr;
    add_to_key(input, key);
  }
  std::unique_lock lock(mutex_);
  if (const KnownSize* known = recall(key); known != nullptr && known->plan) return known->plan;
  lock.unlock();
  Planning cost;
  std::shared_ptr<Plan> plan = make_plan(wanted, threads, lent, cost);
  lock.lock();
  planning_ = {planning_.plans + cost.plans, planning_.seconds + cost.seconds,
               std::max(planning_.prepared_bytes, cost.prepared_bytes)};
  return remember(std::move(key), std::move(plan));
}

void Model::run_steps(Plan& plan, Range steps, const graph::Arrays& arrays, sc_context context,
                      Stop stop, const LentThreads* lent) {
  std::vector<double> seconds(plan.profile_->steps.size());
  context.should_stop = stop.should_stop;
  context.stop_argument = stop.argument;
  context.clock = seconds_now;
  context.phase_times = seconds.data();
  // Threads that are woken spin for milliseconds afterwards, even if they were given nothing.
  std::atomic<bool> has_shared = false;
  if (lent == nullptr) {
    context.pool = &has_shared;
    context.parallel_for = [](void* flag, int32_t count, sc_task task, void* argument) {
      static_cast<std::atomic<bool>*>(flag)->store(true, std::memory_order_relaxed);
      parallel_for(nullptr, count, task, argument);
    };
  }
  with_standby_threads(
      [&] { call_or_throw(engine::run_steps, *plan.plan_, steps, arrays, context); },
      plan.runs_alone_ || lent != nullptr ? 1 : plan.plan_->target.machine.threads, stop);
  plan.runs_alone_ = !has_shared && steps.size() == std::ssize(plan.plan_->steps);
  const std::lock_guard lock(mutex_);
  plan.profile_->runs += steps.begin == 0 ? 1 : 0;
  for (Index i = steps.begin; i < steps.end; ++i) plan.profile_->steps[i].seconds += seconds[i];
}

void Model::run(Plan& plan, const sc_tensor* inputs, void* const* outputs, Stop stop,
                const LentThreads* lent) {
  std::vector<const void*> data;
  data.reserve(graph_.input_count);
  for (std::int64_t i = 0; i < graph_.input_count; ++i) data.push_back(input_at(inputs, i).data);
  call_or_throw(engine::check_arrays, *plan.plan_, data.data(), outputs);
  sc_context context = context_with(static_cast<std::int64_t>(plan.workspace_bytes()), lent);
  const graph::Arrays arrays{data.data(), outputs, engine::take_arena(*plan.plan_, context)};
  run_steps(plan, {0, std::ssize(plan.plan_->steps)}, arrays, context, stop, lent);
}

// Faulting fresh pages in would take up to a fifth of a step.
Model::Saved Model::take_arena(const Plan& plan) {
  const auto bytes = static_cast<std::size_t>(plan.plan_->footprint.arena_bytes + kCacheLineBytes);
  const auto give_back = [this](Pages* arena) {
    const std::unique_ptr<Pages> owned(arena);
    const std::lock_guard lock(mutex_);
    if (idle_arenas_.size() < idle_arenas_.capacity()) idle_arenas_.push_back(std::move(*owned));
  };
  auto arena = std::make_unique<Pages>();
  {
    const std::lock_guard lock(mutex_);
    idle_arenas_.reserve(kMostIdleArenas);
    std::erase_if(idle_arenas_, [&](const Pages& idle) { return idle.bytes < bytes; });
    if (!idle_arenas_.empty()) {
      *arena = std::move(idle_arenas_.back());
      idle_arenas_.pop_back();
    }
  }
  if (!arena->memory) *arena = allocate_pages(bytes);
  if (!arena->memory)
    throw ModelError(SC_OUT_OF_MEMORY,
                     "out of memory for " + std::to_string(bytes >> 20) + " MiB of activations");
  return {arena.release(), give_back};
}

Model::Saved Model::forward(Plan& plan, const void* const* inputs, void* const* outputs,
                            Stop stop) {
  Saved saved = take_arena(plan);
  run_steps(plan, plan.plan_->forward(), {inputs, outputs, saved->memory.get()},
            context_with(plan.plan_->footprint.scratch_bytes), stop);
  return saved;
}

void Model::backward(Plan& plan, const Saved& saved, bool keeps, const void* const* inputs,
                     void* const* outputs, Stop stop) {
  const sc_graph_plan& steps = *plan.plan_;
  const Saved arena = keeps ? take_arena(plan) : saved;
  if (keeps) std::memcpy(arena->memory.get(), saved->memory.get(), steps.footprint.arena_bytes);
  run_steps(plan, steps.backward(), {inputs, outputs, arena->memory.get()},
            context_with(steps.footprint.scratch_bytes), stop);
}

std::vector<Profile> Model::profiles() const {
  const std::lock_guard lock(mutex_);
  std::vector<Profile> all;
  all.reserve(sizes_.size());
  for (const KnownSize& size : sizes_) all.push_back(*size.profile);
  return all;
}

void Model::reset_profiles() {
  const std::lock_guard lock(mutex_);
  for (const KnownSize& size : sizes_) {
    size.profile->runs = 0;
    for (Profile::Step& step : size.profile->steps) step.seconds = 0;
  }
}

Planning Model::planning() const {
  const std::lock_guard lock(mutex_);
  return planning_;
}

}  // namespace specconv::host
