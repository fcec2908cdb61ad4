// Finds *facts* that hold for all of an operand's values: that they have one sign, or are whole
// numbers. Trained weights and real gradients have no such facts, as their first few values show.
#pragma once

#include "conv/guards/round.hpp"

namespace specconv::conv {

// The kinds whose absence is a fact worth knowing.
inline constexpr Kinds kTellingKinds = kind::kNegative | kind::kPositive | kind::kFractional;

// In memory, a byte for each of the destination's real channels follows this struct, and then a bit
// for each tap of each phase.
struct WeightFacts {
  Kinds outliers;      // met when they were prepared
  Kinds absent;        // from at least one channel's weights
  bool has_dead_taps;  // that are zero in every channel
  double whole_peak;   // the greatest magnitude in the channels of whole numbers
  double whole_total;  // the greatest sum of magnitudes of such a channel
  Index channels, phase_taps;

  // The kTellingKinds that a channel lacks. None if it is all zeros, whose sums are exact anyway.
  Kinds absent_from(Index channel) const { return bytes()[channel]; }
  // Only if has_dead_taps. Taps are numbered as the sweep meets them, with the last axis fastest.
  bool is_live(Index phase, Index tap) const {
    const auto bit = static_cast<std::size_t>(phase * phase_taps + tap);
    return (bytes()[channels + bit / 8] >> bit % 8 & 1) != 0;
  }

  const std::uint8_t* bytes() const { return reinterpret_cast<const std::uint8_t*>(this + 1); }
};

// In whole cache lines. Of those bytes, the bits of the taps take the second amount.
Index weight_facts_bytes(const Request& request);
Index live_tap_bytes(const Request& request);

bool needs_weight_facts(const SweepPlan& plan);

template <class T>
WeightFacts* survey_weights(const kernels::Table<T>& table, const Request& request, const T* weight,
                            std::byte* memory);

// What holds for all the terms of a weight gradient.
struct TermFacts {
  Kinds absent = 0;
  double largest_sum = 0;  // of their magnitudes, if they are whole numbers
};

template <class T>
TermFacts survey_gradient_terms(const kernels::Table<T>& table, const Request& request,
                                const SweepTensors<T>& tensors);

template <class T>
bool is_all_nan(const kernels::Table<T>& table, const TensorLayout& layout, const void* tensor);

// Counts the values that are NaN, or above `limit` in magnitude, until there are more than `most`.
// `widen` may be null unless the tensor is narrow.
template <class T>
double count_outliers(const TensorLayout& layout, const void* tensor, kernels::Convert widen,
                      T limit, double most);

}  // namespace specconv::conv
