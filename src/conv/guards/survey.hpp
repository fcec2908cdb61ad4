// What whole operands have in common: a sign, or being whole numbers. Trained weights and real
// gradients have nothing, which their first few values show.
#pragma once

#include "conv/guards/round.hpp"

namespace specconv::conv {

// The kinds whose absence is a fact worth knowing.
inline constexpr Kinds kTellingKinds = kind::kNegative | kind::kPositive | kind::kFractional;

// Of the weights of a sweep. A byte for each of the destination's real channels follows it.
struct WeightFacts {
  Kinds outliers;      // met when they were prepared
  Kinds absent;        // from at least one channel's weights
  bool has_dead_taps;  // that are zero in every channel
  double whole_peak;   // the greatest magnitude in the channels of whole numbers
  double whole_total;  // the greatest sum of magnitudes of such a channel

  // Of kTellingKinds. None for a channel of zeros, whose results are exact as they are.
  Kinds absent_from(Index channel) const {
    return reinterpret_cast<const std::uint8_t*>(this + 1)[channel];
  }
};

// In whole cache lines.
Index weight_facts_bytes(const Request& request);

// Whether the plan's results need them.
bool needs_weight_facts(const SweepPlan& plan);

template <class P>
WeightFacts* survey_weights(const kernels::Table<P>& table, const Request& request,
                            const typename P::Storage* weight, std::byte* memory);

// Of all the terms of a weight gradient.
struct TermFacts {
  Kinds absent = 0;
  double largest_sum = 0;  // of their magnitudes, if they are whole numbers and not narrow
};

template <class P>
TermFacts survey_gradient_terms(const kernels::Table<P>& table, const Request& request,
                                const SweepTensors<P>& tensors);

template <class P>
bool is_all_nan(const kernels::Table<P>& table, const TensorLayout& layout,
                const typename P::Storage* tensor);

}  // namespace specconv::conv
