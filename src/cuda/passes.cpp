#include "cuda/passes.hpp"

#include <algorithm>
#include <bit>

#include "cuda/cost_model.hpp"

namespace specconv::cuda {
namespace {

using Mark = unsigned long long;

Index most_channels(const conv::Problem& problem) {
  return greater(problem.input.size[1], problem.output.size[1]);
}

// One for any outlier at all, then one for each channel of either operand.
std::size_t mark_bytes(const conv::Problem& problem) {
  return round_up((1 + 2 * most_channels(problem)) * sizeof(Mark), kAlignment);
}

// With no addresses yet.
SumChannels bias_sum(const conv::Problem& problem, const Gpu& gpu) {
  constexpr unsigned kWarpThreads = 32;
  SumChannels job = {elements_of(problem.output_grad, problem.dtype, nullptr), nullptr, 1, 0, 0, 0};
  const Elements& tensor = job.tensor;
  const int channels = tensor.size[1];
  if (std::abs(tensor.stride[1]) == 1) {
    job.lanes = static_cast<int>(std::bit_ceil(lesser<unsigned>(channels, kWarpThreads)));
  }
  job.bundles = ceil_div(channels, job.lanes);
  const int wanted = ceil_div(kResidentBlocks * gpu.multiprocessors, job.bundles);
  const Index pixels = Index{tensor.size[2]} * tensor.size[3] * tensor.size[4];
  job.sample_shares = lesser(wanted, tensor.size[0]);
  job.pixel_shares = static_cast<int>(lesser<Index>(
      wanted / greater(job.sample_shares, 1), ceil_div<Index>(pixels, kBlockThreads / job.lanes)));
  return job;
}

Sliding sliding_of(const conv::Problem& problem) {
  Sliding sliding{};
  for (int a = 0; a < kAxes; ++a) {
    sliding.stride[a] = static_cast<int>(problem.axis[a].stride);
    sliding.dilation[a] = static_cast<int>(problem.axis[a].dilation);
    sliding.padding[a] = static_cast<int>(problem.axis[a].padding);
    sliding.input_size[a] = static_cast<int>(problem.axis[a].input);
    sliding.output_size[a] = static_cast<int>(problem.axis[a].output);
  }
  return sliding;
}

class Passes {
 public:
  Passes(const Plan& plan, const sc_conv_tensors& tensors, void* workspace, Queue& queue)
      : plan_(plan), problem_(plan.problem), tensors_(tensors), queue_(queue) {
    const auto address = reinterpret_cast<std::uintptr_t>(workspace);
    std::byte* const start = static_cast<std::byte*>(workspace) + (0 - address) % kAlignment;
    marks_ = reinterpret_cast<Mark*>(start);
    workspace_ = start + mark_bytes(problem_);
  }

  void forward() const {
    run(SC_PASS_FORWARD, view(problem_.input, tensors_.input),
        view(problem_.weight, tensors_.weight), view(problem_.output, tensors_.output),
        tensors_.bias);
  }

  void input_grad() const {
    run(SC_PASS_INPUT_GRAD, view(problem_.output_grad, tensors_.output_grad),
        view(problem_.weight, tensors_.weight), view(problem_.input_grad, tensors_.input_grad),
        tensors_.input_grad_bias);
  }

  void weight_grad() const {
    const Elements gradient = view(problem_.weight_grad, tensors_.weight_grad);
    if (problem_.batch == 0) return add_shares(0, gradient);
    run(SC_PASS_WEIGHT_GRAD, view(problem_.input, tensors_.input),
        view(problem_.output_grad, tensors_.output_grad), gradient, nullptr);
    if (std::ranges::any_of(problem_.axis, &conv::Axis::has_idle_taps))
      queue_.launch_over_result(ClearIdleTaps{gradient, sliding_of(problem_)});
  }

  void bias_grad() const {
    const Index channels = problem_.output.size[1];
    SumChannels job = bias_sum(problem_, plan_.gpu);
    job.tensor = view(problem_.output_grad, tensors_.output_grad);
    job.shares = reinterpret_cast<float*>(workspace_);
    const int shares = job.share_count();
    if (shares > 0) queue_.launch(Index{shares} * job.bundles, kBlockThreads * sizeof(double), job);
    add_shares(shares, view({{1, channels, 1, 1, 1}, {0, 1, 0, 0, 0}}, tensors_.bias_grad));
  }

 private:
  Elements view(const conv::TensorLayout& layout, const void* data) const {
    return elements_of(layout, problem_.dtype, data);
  }

  // The host never learns whether there were outliers: without any, the repair returns at once.
  void run(sc_passes pass, const Elements& image, const Elements& filter, const Elements& result,
           const void* bias) const {
    if (problem_.batch == 0) return;
    const OutlierMarks image_marks = {marks_, marks_ + 1};
    const OutlierMarks filter_marks = {marks_, marks_ + 1 + most_channels(problem_)};
    const bool is_gradient = pass == SC_PASS_WEIGHT_GRAD;
    queue_.clear(marks_, mark_bytes(problem_));
    plan_.method_of(pass)->run(
        {image.data, (is_gradient ? result : filter).data, (is_gradient ? filter : result).data,
         bias, image_marks, filter_marks},
        workspace_, queue_);
    queue_.launch_over_result(Repair{pass, result, image, filter, image_marks, filter_marks,
                                     sliding_of(problem_), static_cast<int>(problem_.group_inputs),
                                     static_cast<int>(problem_.group_outputs)});
  }

  void add_shares(int shares, const Elements& result) const {
    queue_.launch_over_result(AddShares{reinterpret_cast<float*>(workspace_), shares, result});
  }

  const Plan& plan_;
  const conv::Problem& problem_;
  const sc_conv_tensors& tensors_;
  Queue& queue_;
  Mark* marks_;
  std::byte* workspace_;
};

}  // namespace

std::size_t reserved_bytes(const conv::Problem& problem) {
  return kAlignment - 1 + mark_bytes(problem);
}

std::size_t bias_grad_bytes(const conv::Problem& problem, const Gpu& gpu) {
  return bias_sum(problem, gpu).share_count() * problem.output.size[1] * sizeof(float);
}

double bias_grad_cycles(const conv::Problem& problem, const Gpu& gpu) {
  double elements = 1;
  for (const Index size : problem.output.size) elements *= static_cast<double>(size);
  const SumChannels job = bias_sum(problem, gpu);
  const Index blocks = Index{greater(job.share_count(), 1)} * job.bundles;
  return Launch{static_cast<double>(blocks), 10 * elements, 4 * elements}.cycles(gpu);
}

sc_status run_passes(const Plan& plan, sc_passes passes, const sc_conv_tensors& tensors,
                     const sc_context& context, sc_error* error) {
  Queue queue(plan.gpu, plan.fft_plans, context.stream, error);
  const Passes run(plan, tensors, context.workspace, queue);
  if ((passes & SC_PASS_FORWARD) != 0) run.forward();
  if ((passes & SC_PASS_INPUT_GRAD) != 0) run.input_grad();
  if ((passes & SC_PASS_WEIGHT_GRAD) != 0) run.weight_grad();
  if ((passes & SC_PASS_BIAS_GRAD) != 0) run.bias_grad();
  return queue.status();
}

}  // namespace specconv::cuda
