// Outliers were loaded as zeros. This adds their terms to exactly the results that a direct
// convolution gives them, looking only in the planes that are marked. Each thread owns its results,
// so the order of the sums is fixed.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/elements.hpp"

namespace specconv::cuda {

class OutlierTerms {
 public:
  SPECCONV_INLINE OutlierTerms(const Repair& job, const Element& result, float value)
      : job_(job), result_(result), sum_(value) {}

  SPECCONV_INLINE float sum() const { return static_cast<float>(sum_); }

  // Of output (sample, k), over input channels; or of input gradient (sample, c), the reverse.
  SPECCONV_INLINE void add_over_channels() {
    const bool forward = job_.pass == SC_PASS_FORWARD;
    const int own_channels = forward ? job_.group_outputs : job_.group_inputs;
    const int channels = forward ? job_.group_inputs : job_.group_outputs;
    const int sample = result_.at[0];
    const int group = result_.at[1] / own_channels;
    const int own = result_.at[1] % own_channels;
    SPECCONV_NO_UNROLL
    for (int i = 0; i < channels && !is_settled(); ++i) {
      const int channel = group * channels + i;
      if (((job_.image_marks.by_channel[channel] & mark_of(sample)) |
           (job_.filter_marks.by_channel[channel] & mark_of(own))) == 0) {
        continue;
      }
      add_planes(plane(job_.image, sample, channel),
                 forward ? plane(job_.filter, result_.at[1], i) : plane(job_.filter, channel, own));
    }
  }

  // Of weight gradient (k, c).
  SPECCONV_INLINE void add_over_samples() {
    const int output = result_.at[0];
    const int input = output / job_.group_outputs * job_.group_inputs + result_.at[1];
    const auto marks = job_.image_marks.by_channel[input] | job_.filter_marks.by_channel[output];
    SPECCONV_NO_UNROLL
    for (int sample = 0; marks != 0 && sample < job_.image.size[0] && !is_settled(); ++sample) {
      if ((marks & mark_of(sample)) == 0) continue;
      add_planes(plane(job_.image, sample, input), plane(job_.filter, sample, output));
    }
  }

 private:
  // Nothing changes a NaN, so a tensor that is full of them costs a term for each result.
  SPECCONV_INLINE bool is_settled() const { return sum_ != sum_; }

  SPECCONV_INLINE static std::int64_t plane(const Elements& tensor, int outer, int channel) {
    return outer * tensor.stride[0] + channel * tensor.stride[1];
  }

  // Where the filter's element `index` meets the image along an axis, or -1.
  SPECCONV_INLINE int meeting(int a, int index) const {
    const int own = result_.at[2 + a];
    const int stride = job_.sliding.stride[a];
    const int dilation = job_.sliding.dilation[a];
    const int padding = job_.sliding.padding[a];
    int position = 0;
    if (job_.pass == SC_PASS_INPUT_GRAD) {
      position = own + padding - index * dilation;
      if (position % stride != 0) return -1;
      position /= stride;
    } else {
      const bool forward = job_.pass == SC_PASS_FORWARD;
      position = (forward ? own : index) * stride + (forward ? index : own) * dilation - padding;
    }
    return position < job_.image.size[2 + a] ? position : -1;
  }

  template <int kAxis = 0>
  SPECCONV_INLINE void add_planes(std::int64_t image, std::int64_t filter) {
    if constexpr (kAxis == kAxes) {
      const float a = read_element(job_.image.dtype, job_.image.data, image);
      const float b = read_element(job_.filter.dtype, job_.filter.data, filter);
      if (is_outlier(a) || is_outlier(b)) sum_ += static_cast<double>(a) * b;
    } else {
      SPECCONV_NO_UNROLL
      for (int i = 0; i < job_.filter.size[2 + kAxis] && !is_settled(); ++i) {
        const int position = meeting(kAxis, i);
        if (position < 0) continue;
        add_planes<kAxis + 1>(image + position * job_.image.stride[2 + kAxis],
                              filter + i * job_.filter.stride[2 + kAxis]);
      }
    }
  }

  const Repair& job_;
  const Element& result_;
  double sum_;
};

SPECCONV_INLINE void run(const auto& block, const Repair& job) {
  if (*job.image_marks.any == 0) return;
  const Elements& result = job.result;
  block.share_loop(result.count(), job.blocks, [&](std::int64_t index) {
    const Element element = element_at(result, index);
    OutlierTerms terms(job, element, read_element(result.dtype, result.data, element.offset));
    job.pass == SC_PASS_WEIGHT_GRAD ? terms.add_over_samples() : terms.add_over_channels();
    write_element(result.dtype, result.data, element.offset, terms.sum());
  });
}

}  // namespace specconv::cuda
