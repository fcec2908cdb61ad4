// Depthwise passes, each in one launch of kernels/depthwise.hpp.
#include "cuda/cost_model.hpp"
#include "cuda/method.hpp"
#include "cuda/shared_transforms.hpp"

namespace specconv::cuda {
namespace {

constexpr int kSectorChannels = 8;
constexpr int kBlocksPerMultiprocessor = 4 * kResidentBlocks;  // so that the last wave is short
constexpr int kMostSummedRounds = 256;                         // in float32, by one block

// The kernels know no groups: each is a channel.
Side by_channel(Side side) {
  side.count = {1, side.count.item, side.count.group};
  side.channel_stride = side.group_stride;
  return side;
}

class FusedMethod : public Method {
 public:
  FusedMethod(const Correlation& correlation, const Tiling& tiling, const Terms& terms)
      : Method(Kind::kFused, tiling),
        tiling_(tiling),
        gpu_(terms.gpu),
        is_gradient_(correlation.is_gradient()),
        weight_grad_(elements_of(correlation.kernel, correlation.dtype, nullptr)) {
    for (Side* side : {&tiling_.source, &tiling_.kernel, &tiling_.destination}) {
      *side = by_channel(*side);
    }
    job_.tile = shared_tile(tiling);
    job_.source_fft = tile_fft(job_.tile, tiling.source, false);
    job_.kernel_fft = tile_fft(job_.tile, tiling.kernel, is_gradient_);
    job_.destination_fft = tile_fft(job_.tile, tiling.destination, !is_gradient_);
    job_.nonzero = tiling.nonzero;
    job_.polar = terms.polar;
  }

  bool fit(std::size_t workspace_cap_bytes) {
    if (!fill_rounds()) return false;
    share_items(workspace_cap_bytes);
    estimate();
    return true;
  }

  void run(const Operands& operands, std::byte* workspace, Queue& queue) const override {
    Tiling sides = tiling_;
    sides.attach(operands);
    Depthwise job = job_;
    job.source = sides.source;
    job.kernel = sides.kernel;
    job.destination = sides.destination;
    if (!is_gradient_) return queue.launch(blocks(), job.shared.bytes, DepthwiseCorrelation{job});
    if (shares_ > 1) write_shares_to(workspace, job.kernel);
    queue.launch(blocks(), job.shared.bytes, DepthwiseGradient{job});
    if (shares_ == 1) return;
    AddShares sum = {reinterpret_cast<float*>(workspace), shares_, weight_grad_};
    sum.result.data = operands.kernel;
    queue.launch_over_result(sum);
  }

 private:
  int channels() const { return tiling_.source.count.channel; }
  std::int64_t blocks() const { return std::int64_t{job_.bundles} * shares_; }

  SharedMap map_of(int bundle, int items) const {
    const int planes = bundle * items;
    return map_shared_memory(job_.tile, 2 * planes, is_gradient_ ? 2 * planes : planes, bundle,
                             is_gradient_ ? 0 : planes * job_.nonzero.pitch[0]);
  }

  // Items come first, since they share a kernel's transform, unless channels lie side by side.
  bool fill_rounds() {
    const int planes = greater(kBlockPoints / tiling_.complex_points(), 1);
    const bool adjacent =
        has_adjacent_channels(tiling_.source) || has_adjacent_channels(tiling_.destination);
    int bundle =
        lesser(channels(), greater(planes / tiling_.items(), adjacent ? kSectorChannels : 1));
    while (bundle > 1 && map_of(bundle, 1).bytes > gpu_.shared_bytes) bundle /= 2;
    int items = clamped(planes / bundle, 1, tiling_.items());
    while (items > 1 && map_of(bundle, items).bytes > gpu_.shared_bytes)
      items -= ceil_div(items, 4);
    items = ceil_div(tiling_.items(), ceil_div(tiling_.items(), items));
    job_.bundle_channels = bundle;
    job_.bundles = ceil_div(channels(), bundle);
    job_.round_items = items;
    job_.shared = map_of(bundle, items);
    for (Side* side : {&tiling_.source, &tiling_.destination}) {
      if (has_adjacent_channels(*side)) side->walk.lanes = bundle;
    }
    return job_.shared.bytes <= gpu_.shared_bytes;
  }

  void share_items(std::size_t workspace_cap_bytes) {
    const int rounds = ceil_div<int>(tiling_.items(), job_.round_items);
    const auto share_bytes = static_cast<std::size_t>(weight_grad_.count()) * sizeof(float);
    int wanted = ceil_div<int>(gpu_.multiprocessors * kBlocksPerMultiprocessor, job_.bundles);
    if (is_gradient_) {
      wanted = clamped(greater(wanted, ceil_div(rounds, kMostSummedRounds)), 1,
                       greater(static_cast<int>(workspace_cap_bytes / share_bytes), 1));
    }
    job_.block_items = ceil_div(rounds, wanted) * job_.round_items;
    shares_ = ceil_div(tiling_.items(), job_.block_items);
    if (is_gradient_ && shares_ > 1) workspace_bytes = shares_ * share_bytes;
  }

  void estimate() {
    const double points = tiling_.complex_points();
    const auto work_of = [&](const Side& side, const Transform& fft, bool is_written) {
      return fft_instructions(fft) +
             side.walk.points() * (is_written ? kStoreInstructions : kLoadInstructions);
    };
    const auto bytes_of = [](const Side& side) {
      return bytes_per_element(side) * lesser(side.axis[1].points, side.axis[1].extent) *
             lesser(side.axis[2].points, side.axis[2].extent);
    };
    const double item = work_of(tiling_.source, job_.source_fft, false) +
                        work_of(tiling_.destination, job_.destination_fft, !is_gradient_) +
                        points * (kCopyInstructions + product_instructions(job_.polar));
    const double kernel = work_of(tiling_.kernel, job_.kernel_fft, is_gradient_);
    const double kernels = static_cast<double>(blocks()) * job_.bundle_channels;
    const double items = static_cast<double>(channels()) * tiling_.items();
    cycles = Launch{static_cast<double>(blocks()), kernels * (kernel + job_.block_items * item),
                    items * (bytes_of(tiling_.source) + bytes_of(tiling_.destination))}
                 .cycles(gpu_);
  }

  // Each share becomes a dense float32 copy of the weight's gradient.
  void write_shares_to(std::byte* workspace, Side& kernel) const {
    kernel.data = workspace;
    kernel.dtype = SC_FLOAT32;
    kernel.count.item = shares_;
    std::int64_t stride = 1;
    for (int a = kAxes - 1; a >= 0; --a) {
      kernel.axis[a].stride = stride;
      stride *= weight_grad_.size[2 + a];
    }
    kernel.channel_stride = stride;
    kernel.sample_stride = weight_grad_.count();
  }

  Tiling tiling_;
  Gpu gpu_;
  bool is_gradient_;
  Elements weight_grad_;
  Depthwise job_{};  // but for its sides
  int shares_ = 1;
};

}  // namespace

std::unique_ptr<Method> fused_method(const Correlation& correlation, const Tiling& tiling,
                                     const Terms& terms) {
  auto method = std::make_unique<FusedMethod>(correlation, tiling, terms);
  return method->fit(terms.workspace_cap_bytes) ? std::move(method) : nullptr;
}

}  // namespace specconv::cuda
