// The weight gradient, in place.
#include "conv/solvers/in_place/worker.hpp"

namespace specconv::conv::in_place {
namespace {

template <class T>
class GradientWorker : Worker<T> {
  using Worker<T>::run_, Worker<T>::plan_, Worker<T>::regions_, Worker<T>::number_;

 public:
  GradientWorker(const Run<T>& run, const Regions& regions, int number, const Slice& slice)
      : Worker<T>(run, regions, number), slice_(slice) {}

  // Sums the slice's gradient over one of `parts` shares of each region's positions.
  void sum(Index part, Index parts) {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_PRODUCT, number_);
    clear(total_);
    if (plan_.has_long_sums) clear(sums_);
    regions_.for_each(regions_.everything(), [&](const Region& region) {
      const Range share = share_of(region.positions.size(), part, parts);
      if (share.size() > 0 && region.window.size() > 0) add_region(region, share);
    });
    end_partial_sum();
  }

  // Writes these vectors of the total that worker `owner` holds to the weight gradient.
  void store(Range vectors, int owner) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_GRADIENT, number_);
    constexpr T kNoBias[kernels::kMaxLanes] = {};
    kernels::Transfer transfer;
    for (Index number = vectors.begin; number < vectors.end; ++number) {
      const Index offset =
          locate_filters(plan_, plan_.request.weight_grad, slice_, number, transfer);
      T* const sums = total_of(owner) + offset;
      run_.kernels.transfers.tensors.scatter(transfer, sums, kNoBias, run_.tensors.weight_grad);
    }
  }

  void add_up_totals(Range elements) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_GRADIENT, number_);
    run_.kernels.training.sum_arrays(total_of(0) + elements.begin, plan_.buffers.end / sizeof(T),
                                     plan_.schedule.workers, elements.size());
  }

 private:
  T* total_of(Index worker) const {
    return this->template buffer<T>(plan_.buffers.slice, static_cast<int>(worker));
  }

  void clear(T* sums) const { __builtin_memset(sums, 0, plan_.slice_elements() * sizeof(T)); }

  void end_partial_sum() {
    if (!plan_.has_long_sums) return;
    run_.kernels.training.sum_arrays(total_, sums_ - total_, 2, plan_.slice_elements());
    clear(sums_);
  }

  // With vectors that span groups, a product takes one member of each.
  void add_region(const Region& region, Range share) {
    const bool is_dense = plan_.spread == kernels::Spread::kScalar;
    const Index rows = list_rows(region.window, is_dense ? slice_.channels.size() : 1);
    const Index chunks = ceil_div(share.size(), plan_.chunk_terms);
    for (Index chunk = 0; chunk < chunks && !should_stop(plan_, run_.context); ++chunk) {
      const Range own = share_of(share.size(), chunk, chunks);
      list_terms(region.positions, {share.begin + own.begin, share.begin + own.end});
      for (Index bundle = slice_.bundles.begin; bundle < slice_.bundles.end; ++bundle) {
        kernels::PlacedProduct<T> product = this->start_product(slice_, bundle);
        product.rows = rows;
        product.term_count = own.size();
        product.right = element_at(run_.tensors.cotangent, this->first_column(slice_, bundle),
                                   plan_.request.cotangent.type);
        product.right_panel_stride = plan_.panel_columns();
        if (!is_dense)
          product.ahead.right = own.size() * region.positions.destination_stride[kGridAxes - 1];
        product.out = sums_ + (bundle - slice_.bundles.begin) * plan_.bundle_elements();
        product.out_panel_stride = plan_.panel_elements();
        product.accumulate = true;
        if (try_in_int16(region.window, product)) continue;
        copy_to_strips(region.window, product);
        this->kernel_.multiply(product);
        for (Index member = 1; !is_dense && member < plan_.channels; ++member) {
          for (Index i = 0; i < own.size(); ++i) ++this->terms_[i].member;
          product.out = typed<T>(product.out) + plan_.channel_stride();
          this->kernel_.multiply(product);
        }
      }
      if (++chunks_done_ % kChunksInPartialSum == 0) end_partial_sum();
    }
  }

  bool try_in_int16(const Window& window, const kernels::PlacedProduct<T>& p) const {
    if constexpr (std::is_same_v<T, float>) {
      if (plan_.int16() == nullptr) return false;
      Index taps[kMostInt16GradientTaps], count = 0;
      regions_.for_each_tap(window, [&](Index source, Index) { taps[count++] = source; });
      return plan_.int16()->correlate(
          {typed<T>(p.left), typed<T>(p.right), sources_, cotangents_, taps, p.term_count, count,
           slice_.channels.size(), p.columns, typed<T>(p.out), p.out_rows, p.panel_vectors,
           p.out_panel_stride, p.accumulate},
          this->int16_scratch());
    }
    return false;
  }

  // Points the product at the copies, where the plan has any.
  void copy_to_strips(const Window& window, kernels::PlacedProduct<T>& product) const {
    const Request& request = plan_.request;
    const Index count = product.term_count;
    if (const Strips& strips = plan_.left) {
      const Index channels = slice_.channels.size();
      T* const copy = this->template buffer<T>(plan_.buffers.left, number_);
      const Index run = taps_in_run(window);
      const Index columns = (run - 1) * regions_.tap_stride(kAxes - 1) + channels;
      Index number = 0;
      regions_.for_each_tap(window, [&](Index source, Index tap) {
        if (number++ % run != 0) return;
        this->kernel_.copy({element_at(product.left, source, request.source.type), sources_, count,
                            columns, strips.width, copy + tap * strips.elements(channels),
                            strips.stride(), request.source.type});
      });
      product.left = copy;
    }
    if (const Strips& strips = plan_.right) {
      T* const copy = this->template buffer<T>(plan_.buffers.right, number_);
      this->kernel_.copy({product.right, cotangents_, count, product.columns, strips.width, copy,
                          strips.stride(), request.cotangent.type});
      product.right = copy;
      product.right_panel_stride = strips.stride();
    }
    product.term_count = ceil_div(count, plan_.positions_in_term);
  }

  // With few channels, a row of taps is copied as one run of the source, to the strips of its taps.
  Index taps_in_run(const Window& window) const {
    const Index step = regions_.tap_stride(kAxes - 1);
    const bool is_dense_row = step >= slice_.channels.size() && 2 * step <= plan_.left.width;
    return is_dense_row ? window.axis[kAxes - 1].count : 1;
  }

  // Strips are measured in lanes, but the left operand's offsets in single numbers.
  Index list_rows(const Window& window, Index channels) const {
    const Strips& strips = plan_.left;
    const Index run = taps_in_run(window);
    Index rows = 0, number = 0, start = 0;
    regions_.for_each_tap(window, [&](Index source, Index tap) {
      const Index in_run = number++ % run;
      if (in_run == 0) start = tap * strips.elements(channels);
      for (Index c = 0; c < channels; ++c, ++rows) {
        const Index column = in_run * regions_.tap_stride(kAxes - 1) + c;
        this->left_rows_[rows] = strips ? (start + strips.place(column)) * plan_.positions_in_term
                                        : source + c * plan_.request.source.stride[1];
        this->out_rows_[rows] = tap * plan_.tap_stride() + c * plan_.channel_stride();
      }
    });
    return rows;
  }

  void list_terms(const Positions& positions, Range numbers) const {
    const Index left_width = plan_.left.width * plan_.positions_in_term,
                right_width = plan_.right.width;
    positions.for_each(
        numbers, [=, terms = this->terms_, sources = sources_, cotangents = cotangents_,
                  i = Index{0}](Index source, Index cotangent) mutable {
          sources[i] = source;
          cotangents[i] = cotangent;
          terms[i] = {static_cast<std::int32_t>(left_width != 0 ? i * left_width : source),
                      static_cast<std::int32_t>(right_width != 0 ? i * right_width : cotangent), 0};
          ++i;
        });
  }

  Slice slice_;
  T* total_ = total_of(number_);
  T* sums_ =
      plan_.has_long_sums ? this->template buffer<T>(plan_.buffers.partial_sums, number_) : total_;
  Index* sources_ = this->template buffer<Index>(plan_.buffers.positions, number_);
  Index* cotangents_ = sources_ + plan_.chunk_terms;
  Index chunks_done_ = 0;
};

}  // namespace

template <class T>
void run_gradient(const Run<T>& run) {
  const auto& plan = static_cast<const Plan&>(run.plan);
  const Regions regions(plan.request, plan.request.cotangent);
  const Team team(run.context, plan.schedule.workers);
  if (plan.schedule.sharing == Sharing::kSlices) {
    team.distribute(plan.slices(), Assignment::kLastQuarterOnDemand,
                    [&](int number, WorkQueue slices) {
                      for (Index at = slices.next(); at != WorkQueue::kEmpty; at = slices.next()) {
                        const Slice slice = plan.slice_at(at);
                        GradientWorker<T> worker(run, regions, number, slice);
                        worker.sum(0, 1);
                        worker.store({0, count_vectors(plan, slice)}, number);
                      }
                    });
    return;
  }
  for (Index at = 0; at < plan.slices(); ++at) {
    const Slice slice = plan.slice_at(at);
    const auto worker = [&](int number) { return GradientWorker<T>(run, regions, number, slice); };
    team.split(team.size(), [&](int number, Range) { worker(number).sum(number, team.size()); });
    team.split(plan.slice_elements(),
               [&](int number, Range elements) { worker(number).add_up_totals(elements); });
    team.split(count_vectors(plan, slice),
               [&](int number, Range vectors) { worker(number).store(vectors, 0); });
  }
}

SPECCONV_INSTANTIATE(run_gradient);

}  // namespace specconv::conv::in_place
