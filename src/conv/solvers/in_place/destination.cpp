// The forward pass and the input gradient, in place.
#include <utility>

#include "conv/solvers/in_place/worker.hpp"

namespace specconv::conv::in_place {
namespace {

// Packs one vector of filters with each two channels as a pair. `transfer` has channels innermost.
void pack_pairs(const Run<float>& run, kernels::Transfer transfer, float* stage, float* packed) {
  const auto& plan = static_cast<const Plan&>(run.plan);
  const Index lanes = run.kernels.lanes, most = plan.staged_channels;
  const Index channel_stride = transfer.memory_stride[kAxes];
  // The stage follows the tensor's order, so that its rows are long.
  const bool is_inside = channel_stride == 1;
  const int channel_axis = is_inside ? kAxes : 0;
  for (int a = kAxes; !is_inside && a > 0; --a) {
    std::swap(transfer.extent[a], transfer.extent[a - 1]);
    std::swap(transfer.memory_stride[a], transfer.memory_stride[a - 1]);
    std::swap(transfer.valid[0].axis[a], transfer.valid[0].axis[a - 1]);
  }
  for (Index first = 0; first < plan.channels; first += most) {
    const Index count = lesser(most, plan.channels - first), pairs = ceil_div<Index>(count, 2);
    transfer.extent[channel_axis] = 2 * pairs;
    transfer.valid[0].axis[channel_axis] = {0, count};
    for (Index a = kAxes, stride = lanes; a >= 0; stride *= transfer.extent[a--])
      transfer.buffer_stride[a] = stride;
    run.kernels.transfers.tensors.gather(transfer, run.tensors.weight + first * channel_stride,
                                         stage);
    const Index step = transfer.buffer_stride[channel_axis];
    for (Index tap = 0; tap < plan.taps; ++tap) {
      const float* const even = stage + tap * lanes * (is_inside ? 2 * pairs : 1);
      plan.request.narrow.of[plan.product_type]->pair(
          {even, even + step, 2 * step,
           packed + tap * plan.tap_stride() + first / 2 * plan.channel_stride(),
           plan.channel_stride(), pairs});
    }
  }
}

void round_slice(const Plan& plan, const Slice& slice, float* packed) {
  const Index columns = slice.columns.size(), width = plan.panel_columns();
  for (Index bundle = 0; bundle < slice.bundles.size(); ++bundle) {
    for (Index panel = 0; panel * width < columns; ++panel) {
      for (Index chunk = 0; chunk < plan.chunks(plan.taps * plan.channels); ++chunk) {
        plan.int16()->round_panel(
            packed + bundle * plan.bundle_elements() + panel * plan.panel_elements(),
            plan.int16_panel(chunk), part_at(panel, width, columns).size());
      }
    }
  }
}

template <class T>
void pack_slice(const Run<T>& run, const Slice& slice, int worker, T* packed) {
  const auto& plan = static_cast<const Plan&>(run.plan);
  kernels::Transfer transfer;
  for (Index number = 0, count = count_vectors(plan, slice); number < count; ++number) {
    const Index offset = locate_filters(plan, plan.request.weight, slice, number, transfer);
    if constexpr (std::is_same_v<T, float>) {
      if (plan.has_narrow_products()) {
        std::byte* const stage = run.workspace + worker * plan.buffers.end + plan.buffers.left;
        pack_pairs(run, transfer, reinterpret_cast<float*>(stage), packed + offset);
        continue;
      }
    }
    run.kernels.transfers.tensors.gather(transfer, run.tensors.weight, packed + offset);
  }
  if constexpr (std::is_same_v<T, float>) {
    if (plan.int16() != nullptr) round_slice(plan, slice, packed);
  }
}

struct Progression {
  Index first, step;
};

// Those of one tap. Inlined, the loop would keep its counters in memory.
[[gnu::noinline]] void write_terms(kernels::Term* terms, Index spacing, Range channels,
                                   Progression left, Progression right) {
  for (Index c = channels.begin; c < channels.end; ++c) {
    terms[c * spacing] = {static_cast<std::int32_t>(left.first + c * left.step),
                          static_cast<std::int32_t>(right.first + c * right.step),
                          static_cast<std::int32_t>(c)};
  }
}

// Likewise.
[[gnu::noinline]] void write_rows(const Positions& all, Range part, Index* left, Index* out) {
  all.for_each(part, [=](Index source, Index destination) mutable {
    *left++ = source;
    *out++ = destination;
  });
}

template <class T>
class DestinationWorker : Worker<T> {
  using Worker<T>::run_, Worker<T>::plan_, Worker<T>::regions_, Worker<T>::number_;

 public:
  DestinationWorker(const Run<T>& run, const Regions& regions, int number)
      : Worker<T>(run, regions, number) {}

  // A task is one job of one slice.
  void run(WorkQueue tasks) {
    const Index jobs = plan_.jobs();
    for (Index task = tasks.next(); task != WorkQueue::kEmpty; task = tasks.next()) {
      if (should_stop(plan_, run_.context)) return;
      hold_slice(task / jobs);
      const PhaseTimer timer(run_.context, SC_CONV_PHASE_PRODUCT, number_);
      fetches_next_slice_ = run_.tensors.prepared != nullptr && task % jobs == jobs - 1 &&
                            !tasks.is_last_of_its_own(task);
      const Box job = plan_.job_at(task % jobs);
      if (plan_.slides()) slide_ = slide_along(job.axis[kGridAxes - 1]);
      const Index parts = plan_.schedule.parts;
      regions_.for_each(job, [&](Region region) {
        if (plan_.slides()) region.positions.count[kGridAxes - 1] = 1;  // so rows are lines
        compute(region, spread_share_of(region.positions.size(), task % parts, parts));
      });
    }
  }

 private:
  void hold_slice(Index number) {
    if (number == slice_number_) return;
    slice_number_ = number;
    slice_ = plan_.slice_at(number);
    if (run_.tensors.prepared != nullptr) {
      weights_ =
          reinterpret_cast<const T*>(run_.tensors.prepared) + number * plan_.slice_elements();
      return;
    }
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_KERNELS, number_);
    T* const packed = this->template buffer<T>(plan_.buffers.slice, number_);
    pack_slice(run_, slice_, number_, packed);
    weights_ = packed;
  }

  kernels::Slide slide_along(Range positions) const {
    const Request& request = plan_.request;
    const Axis& line = request.sweep.real_axis[kAxes - 1];
    const Index begin = padding_of_line(request.sweep) - positions.begin * line.stride;
    return {.positions = positions.size(),
            .taps = line.taps,
            .stride = line.stride,
            .inside = {begin, begin + request.source.size[1 + kAxes]},
            .out_step = request.destination.stride[1 + kAxes],
            .left_step = request.source.stride[1 + kAxes],
            .right_step = request.sweep.is_forward() ? plan_.tap_stride() : -plan_.tap_stride()};
  }

  void compute(const Region& region, Range positions) {
    const Index rows = positions.size();
    write_rows(region.positions, positions, this->left_rows_, this->out_rows_);
    const Index terms = region.window.size() * plan_.terms_of_tap;
    const sc_dtype out_type = plan_.request.destination.type;
    const Index chunks = plan_.chunks(terms);
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      list_terms(region, plan_.chunk_at(chunk, terms));
      const kernels::Ahead ahead = look_ahead(region.positions);
      for (Index bundle = slice_.bundles.begin; bundle < slice_.bundles.end; ++bundle) {
        const Index column = this->first_column(slice_, bundle);
        const kernels::Epilogue<T> epilogue = epilogue_.from(column, column, out_type);
        kernels::PlacedProduct<T> product = this->start_product(slice_, bundle);
        product.rows = rows;
        product.term_count = listed_.size();
        product.right = weights_ + (bundle - slice_.bundles.begin) * plan_.bundle_elements();
        product.right_panel_stride = plan_.panel_elements();
        product.ahead = ahead;
        product.out = element_at(run_.tensors.destination, column, out_type);
        product.out_type = out_type;
        product.out_panel_stride = plan_.panel_columns();
        product.accumulate = chunk > 0;
        product.epilogue = !epilogue.is_idle() && chunk == chunks - 1 ? &epilogue : nullptr;
        multiply(product, chunk);
      }
    }
  }

  void multiply(const kernels::PlacedProduct<T>& product, [[maybe_unused]] Index chunk) const {
    if (plan_.slides()) return this->kernel_.slide[slide_.taps][slide_.stride](product, slide_);
    if constexpr (std::is_same_v<T, float>) {
      if (plan_.int16() != nullptr) return multiply_in_int16(product, plan_.int16_panel(chunk));
    }
    this->kernel_.multiply(product);
  }

  // Some panels may have stayed in float32.
  void multiply_in_int16(const kernels::PlacedProduct<T>& whole,
                         const kernels::Int16Panel& layout) const {
    const Index width = plan_.panel_columns(), stride = plan_.panel_elements();
    const T* const right = typed<T>(whole.right);
    layout.for_each_span(
        right, ceil_div(whole.columns, width), stride, [&](Range panels, bool are_rounded) {
          const Index first = panels.begin * width;
          kernels::PlacedProduct<T> part = whole;
          part.columns = lesser(panels.end * width, whole.columns) - first;
          part.right = right + panels.begin * stride;
          part.out = typed<T>(whole.out) + first;
          kernels::Epilogue<T> epilogue;
          if (whole.epilogue != nullptr)
            part.epilogue = &(epilogue = whole.epilogue->from(first, first, SC_FLOAT32));
          if (!are_rounded) return this->kernel_.multiply(part);
          plan_.int16()->multiply(part, layout, this->int16_scratch());
        });
  }

  // A short sum ends before a prefetch of its own data could help, so it prefetches later rows.
  kernels::Ahead look_ahead(const Positions& positions) const {
    constexpr Index kShortSum = 64;
    constexpr Index kBytesAhead = 4096;
    kernels::Ahead ahead{};
    if (kBaselineIsa == SC_ISA_SCALAR) return ahead;  // those kernels prefetch nothing
    if (fetches_next_slice_) ahead.right = plan_.slice_elements();
    const Request& request = plan_.request;
    const bool is_dense = plan_.spread == kernels::Spread::kScalar;
    if (plan_.slides() && is_dense) ahead.left[0] = 2 * positions.source_stride[kGridAxes - 2];
    ahead.skips_out = request.cached.destination;
    if (is_dense && listed_.size() > kShortSum) return ahead;
    const Index row_bytes =
        slice_.bundles.size() * slice_.columns.size() * request.source.element_bytes();
    const Index rows = plan_.slides() ? 1 : greater(plan_.block_rows, kBytesAhead / row_bytes);
    const int axis = kGridAxes - (plan_.slides() ? 2 : 1);
    ahead.out = rows * positions.destination_stride[axis];
    if (is_dense || request.cached.source) return ahead;
    // Only the last taps, as many as the stride, meet what no earlier position has.
    const auto fresh = [&](int a) {
      const Index stride = request.sweep.is_forward() ? request.sweep.real_axis[a].stride : 1;
      return lesser<Index>(lesser(stride, window_.axis[a].count), 2);
    };
    for (Index i = 0; i < fresh(1); ++i) {
      for (Index j = 0; j < fresh(2); ++j) {
        ahead.left[ahead.left_count++] = furthest_tap_ + rows * positions.source_stride[axis] -
                                         i * request.source.stride[3] -
                                         j * request.source.stride[4];
      }
    }
    return ahead;
  }

  // Fills the table of terms, in the order of the packed weights.
  void list_terms(const Region& region, Range numbers) {
    if (region.window == window_ && numbers.begin == listed_.begin && numbers.end == listed_.end)
      return;
    window_ = region.window;
    listed_ = numbers;
    const bool is_dense = plan_.spread == kernels::Spread::kScalar;
    const Index left_step = is_dense ? plan_.request.source.stride[1] * plan_.channels_in_term : 0;
    const Index right_step = plan_.channel_stride();
    furthest_tap_ = 0;
    const Index taps = window_.size(), channels = plan_.terms_of_tap;
    const Index channel_spacing = plan_.has_channels_inside ? 1 : taps;
    Index first = 0;  // the number of a tap's first term
    regions_.for_each_tap(window_, [&](Index source, Index tap) {
      const Index begin = greater<Index>(ceil_div(numbers.begin - first, channel_spacing), 0);
      const Index end = lesser(ceil_div(numbers.end - first, channel_spacing), channels);
      furthest_tap_ = greater(furthest_tap_, source);
      write_terms(this->terms_ + first - numbers.begin, channel_spacing, {begin, end},
                  {source, left_step}, {tap * plan_.tap_stride(), right_step});
      first += plan_.has_channels_inside ? channels : 1;
    });
  }

  const kernels::Epilogue<T> epilogue_ = run_.tensors.epilogue_or_bias();
  Index slice_number_ = -1;
  Slice slice_;
  kernels::Slide slide_{};
  const T* weights_ = nullptr;
  bool fetches_next_slice_ = false;
  Window window_ = {};
  Range listed_;            // the terms of that window that are in the table
  Index furthest_tap_ = 0;  // in the source, from the first
};

}  // namespace

template <class T>
void pack_weights(const Run<T>& run, std::byte* prepared) {
  const auto& plan = static_cast<const Plan&>(run.plan);
  Team(run.context, plan.schedule.workers).split(plan.slices(), [&](int worker, Range share) {
    for (Index number = share.begin; number < share.end; ++number) {
      pack_slice(run, plan.slice_at(number), worker,
                 reinterpret_cast<T*>(prepared) + number * plan.slice_elements());
    }
  });
}

template <class T>
void run_in_place(const Run<T>& run) {
  run.plan.request.wants_gradient ? run_gradient(run) : run_destination(run);
}

template <class T>
void run_destination(const Run<T>& run) {
  const auto& plan = static_cast<const Plan&>(run.plan);
  const Regions regions(plan.request, plan.request.destination, plan.slides());
  const Team team(run.context, plan.schedule.workers);
  team.distribute(
      plan.slices() * plan.jobs(), Assignment::kLastQuarterOnDemand,
      [&](int worker, WorkQueue tasks) { DestinationWorker<T>(run, regions, worker).run(tasks); });
}

SPECCONV_INSTANTIATE(pack_weights);
SPECCONV_INSTANTIATE(run_in_place);
template void run_destination(const Run<float>&);

}  // namespace specconv::conv::in_place
