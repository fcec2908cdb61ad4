// Batch normalisation, fused with the addition and ReLU that follow it, with channels in the lanes.
// Memory bandwidth is the limit, so each direction makes only two passes.
#pragma once

#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA::layers {

// Calls body(channel, element offsets of its rows, access). A run of rows stays in L1 while each
// vector of channels visits it, and summing run by run keeps rounding error small.
template <class T, class Body>
SPECCONV_INLINE void for_runs(Range rows, Index channels, const Body& body) {
  const Index run = clamped<Index>(1024 / channels, 8, 64);
  for (Index row = rows.begin; row < rows.end; row += run) {
    const Index end = lesser(row + run, rows.end);
    for_vectors<T>({0, channels}, [&](Index channel, auto access) SPECCONV_INLINE_LAMBDA {
      body(channel, Range{row * channels + channel, end * channels}, access);
    });
  }
}

template <class T>
struct ChannelTerms {
  Vec<T> mean, scale, bias;

  template <class Access>
  SPECCONV_INLINE ChannelTerms(const Normalization<T>& n, Index channel, Access access)
      : mean(access.get(n.mean + channel)),
        scale(access.get(n.scale + channel)),
        bias(access.get(n.bias + channel)) {}

  SPECCONV_INLINE Vec<T> normalize(Vec<T> x) const { return (x - mean) * scale + bias; }
};

template <class T, class Access>
SPECCONV_INLINE void add_to(T* sums, Vec<T> more, Access access) {
  access.put(sums, access.get(sums) + more);
}

template <class T>
void norm_sums(const Normalization<T>& norm, Range rows, T* sums) {
  const Normalization<T> n = norm;
  for_runs<T>(rows, n.channels, [&](Index channel, Range run, auto access) SPECCONV_INLINE_LAMBDA {
    const Vec<T> mean = access.get(n.mean + channel);
    Vec<T> sum{};
    Vec<T> squares{};
    for (Index i = run.begin; i < run.end; i += n.channels) {
      const Vec<T> distance = access.get(n.x + i) - mean;
      sum += distance;
      squares += distance * distance;
    }
    add_to(sums + channel, sum, access);
    add_to(sums + n.channels + channel, squares, access);
  });
}

template <class T>
void norm_apply(const Normalization<T>& norm, Range rows) {
  const Normalization<T> n = norm;
  for_runs<T>(rows, n.channels, [&](Index channel, Range run, auto access) SPECCONV_INLINE_LAMBDA {
    const ChannelTerms<T> terms(n, channel, access);
    for (Index i = run.begin; i < run.end; i += n.channels) {
      Vec<T> y = terms.normalize(access.get(n.x + i));
      if (n.residual != nullptr) y += access.get(n.residual + i);
      access.put(n.y + i, n.relu ? rectify<T>(y) : y);
    }
  });
}

template <class T>
void norm_grad_sums(const Normalization<T>& norm, const NormalizationGrad<T>& grad, Range rows,
                    T* sums) {
  const Normalization<T> n = norm;
  const NormalizationGrad<T> d = grad;
  for_runs<T>(rows, n.channels, [&](Index channel, Range run, auto access) SPECCONV_INLINE_LAMBDA {
    const ChannelTerms<T> terms(n, channel, access);
    Vec<T> sum{};
    Vec<T> products{};
    for (Index i = run.begin; i < run.end; i += n.channels) {
      const Vec<T> x = access.get(n.x + i);
      Vec<T> g = access.get(d.dy + i);
      if (d.more_dy != nullptr) g += access.get(d.more_dy + i);
      if (n.relu) {
        // Without a residual, computing y again is cheaper than reading it.
        g = blend<T>((n.residual != nullptr ? access.get(n.y + i) : terms.normalize(x)) > 0, g);
      }
      if (d.g != nullptr) access.put(d.g + i, g);
      sum += g;
      products += g * (x - terms.mean);
    }
    add_to(sums + channel, sum, access);
    add_to(sums + n.channels + channel, products, access);
  });
}

template <class T>
void norm_grad_apply(const Normalization<T>& norm, const NormalizationGrad<T>& grad, Range rows,
                     const T* batch_terms) {
  const Normalization<T> n = norm;
  const T* const source = grad.g != nullptr ? grad.g : grad.dy;
  const bool needs_mask = n.relu && grad.g == nullptr;
  T* const dx = grad.dx;
  for_runs<T>(rows, n.channels, [&](Index channel, Range run, auto access) SPECCONV_INLINE_LAMBDA {
    const ChannelTerms<T> terms(n, channel, access);
    const Vec<T> offset = access.get(batch_terms + channel);
    const Vec<T> slope = access.get(batch_terms + n.channels + channel);
    for (Index i = run.begin; i < run.end; i += n.channels) {
      const Vec<T> x = access.get(n.x + i);
      Vec<T> g = access.get(source + i);
      if (needs_mask) g = blend<T>(terms.normalize(x) > 0, g);
      access.put(dx + i, terms.scale * (g - offset - slope * (x - terms.mean)));
    }
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA::layers
