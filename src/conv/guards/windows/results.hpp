// Sets a unit's results right by what their windows hold, and stores them.
#pragma once

#include "conv/guards/windows/contents.hpp"
#include "conv/guards/windows/dead_taps.hpp"

namespace specconv::conv {

template <class T>
class ResultStorer {
  using Results = kernels::Vectors<T>;
  using Correction = kernels::Correction;

 public:
  ResultStorer(const Run<T>& run, const UnitNotes<T>& notes, Band band, const Patch& patch,
               int worker)
      : run_(run),
        notes_(notes),
        band_(band),
        from_(source_box(plan_, patch)),
        to_(destination_box(plan_, patch)),
        windows_(run, notes, from_, worker),
        stager_(run, worker) {}

  void store(const DataVector& data, Results staged) {
    data_ = &data;
    staged_ = staged.data;
    if (plan_.request.is_oblivious) {
      clear_zero_windows();
      return stager_.store(data, to_, staged);
    }
    const LaneMask* chosen = choose();
    if (run_.round.purpose == Purpose::kInfinities) {
      sum_infinities();
    } else if (!is_all_reached()) {
      clear_zero_windows();
      if (notes_.bands.are_kept_apart()) note_drowned_results(chosen);
    }
    // A round that counts terms must count those of dead taps too, since 0 times Inf is NaN.
    if (run_.facts->has_dead_taps && run_.round.factor.form == kernels::View<T>::kBand)
      clear_results_without_terms();
    if (run_.round.is_of_values() && run_.facts->absent != 0) keep_signs();
    if (run_.round.is_first()) {
      if ((run_.facts->absent & kind::kFractional) != 0) keep_whole_numbers();
      if (has_outliers_) correct(Correction::kSetNan, with(kOutlier));
    }
    stager_.store(data, to_, staged, chosen != nullptr ? packed(chosen) : nullptr);
  }

 private:
  const LaneMask* with(Mark mark) { return windows_.with(mark, data_->vector); }

  // Calls body(results, the place of the first in the source's box, depth, height) for each row.
  // It may leave out those that lie past the destination's end.
  template <class Body>
  void for_each_row(const Body& body) const {
    const Index lanes = run_.kernels.lanes;
    Index needed[kAxes];
    for (int a = 0; a < kAxes; ++a) {
      const Index inside = plan_.request.sweep.axis[a].extent - data_->unit.patches->origin[a];
      needed[a] = data_->unit.count > 1 ? to_.extent[a] : lesser(to_.extent[a], inside);
    }
    for (Index i = 0; i < needed[0]; ++i) {
      for (Index j = 0; j < needed[1]; ++j) {
        body(Results{staged_ + (i * to_.stride(0) + j * to_.stride(1)) * lanes, needed[2], lanes},
             i * from_.stride(0) + j * from_.stride(1), i, j);
      }
    }
  }

  static LaneMask common_lanes(const LaneMask* masks, Index count) {
    LaneMask lanes = kEveryLane;
    for (Index i = 0; i < count; ++i) lanes &= masks[i];
    return lanes;
  }

  bool has_all_in_use(LaneMask lanes) const {
    return (((1U << lanes_in_use(plan_, *data_)) - 1) & ~lanes) == 0;
  }

  // The usual case: each window holds a value beside which the transform's noise is small.
  bool is_all_reached() {
    if (!is_reach_known_ || plan_.request.sweep.destination.phases > 1) {
      const LaneMask* reached = with(notes_.bands.are_kept_apart() ? kLarge : kNonzero);
      LaneMask lanes = kEveryLane;
      for_each_row([&](Results row, Index at, Index, Index) {
        lanes &= common_lanes(reached + at, row.count);
      });
      is_all_reached_ = has_all_in_use(lanes);
      is_reach_known_ = true;
    }
    return is_all_reached_;
  }

  void clear_zero_windows() {
    const LaneMask* reached = with(kNonzero);
    const LaneMask unused = static_cast<LaneMask>(kEveryLane << lanes_in_use(plan_, *data_));
    for_each_row([&](Results row, Index at, Index, Index) {
      if (plan_.request.is_oblivious ||
          (common_lanes(reached + at, row.count) | unused) != kEveryLane) {
        run_.kernels.screens.keep_lanes(row, reached + at);
      }
    });
  }

  void clear_results_without_terms() {
    LaneMask* const kept = windows_.spare_plane(2);
    if (!are_terms_known_ || plan_.request.sweep.destination.phases > 1) {
      lacks_terms_ = find_results_without_terms(kept);
      for (Index i = 0, count = lacks_terms_ ? from_.points() : 0; i < count; ++i)
        kept[i] = static_cast<LaneMask>(~kept[i]);
      are_terms_known_ = true;
    }
    if (!lacks_terms_) return;
    for_each_row([&](Results row, Index at, Index, Index) {
      run_.kernels.screens.keep_lanes(row, kept + at);
    });
  }

  // Returns whether there are any, besides those whose whole window is zeros.
  bool find_results_without_terms(LaneMask* found) {
    const LaneMask* const nonzero = with(kNonzero);
    __builtin_memset(found, 0, from_.points() * sizeof(LaneMask));
    LaneMask lanes = 0;
    for_each_row([&](Results row, Index at, Index, Index) {
      for (Index i = at; i < at + row.count; ++i) lanes |= found[i] = nonzero[i];
    });
    const DeadTapSearch search(plan_, *run_.facts, from_, {found, windows_.spare_plane(1)},
                               run_.kernels.screens.merge_ahead);
    bool is_any_left = lanes != 0;
    for (Index v = 0; v < notes_.vectors() && is_any_left; ++v) {
      if (notes_.of_vector(v).lanes[kNonzero] == 0) continue;
      is_any_left = search.strike_off(notes_.plane(kNonzero, v), v, data_->vector);
    }
    return is_any_left;
  }

  // The results that this band of this round is for. Null for all.
  const LaneMask* choose() {
    const Purpose purpose = run_.round.purpose;
    LaneMask* const chosen = windows_.spare_plane(0);
    if (purpose == Purpose::kDigits) {
      return without(lanes_lacking(kind::kFractional), with(kFractional), chosen);
    }
    const LaneMask* huge = purpose == Purpose::kHugeSource ? with(kOutlier) : nullptr;
    if (band_ == Band::kAll) return huge;
    without(notes_.of_unit().active, with(kDropped), chosen);
    for (Index i = 0, count = huge != nullptr ? from_.points() : 0; i < count; ++i) {
      chosen[i] &= huge[i];
    }
    return chosen;
  }

  const LaneMask* without(LaneMask lanes, const LaneMask* masks, LaneMask* result) const {
    for (Index i = 0, count = from_.points(); i < count; ++i) result[i] = lanes & ~masks[i];
    return result;
  }

  // Moves masks from their places in the source's box to those in the destination's.
  const LaneMask* packed(const LaneMask* masks) const {
    LaneMask* const result = windows_.spare_plane(1);
    for (Index i = 0; i < to_.extent[0]; ++i) {
      for (Index j = 0; j < to_.extent[1]; ++j) {
        __builtin_memcpy(result + i * to_.stride(0) + j * to_.stride(1),
                         masks + i * from_.stride(0) + j * from_.stride(1),
                         to_.extent[2] * sizeof(LaneMask));
      }
    }
    return result;
  }

  // The lanes in which masks_at(place) is set for some result that the tensor has room for.
  template <class MasksAt>
  LaneMask lanes_with_any(const MasksAt& masks_at) const {
    kernels::Transfer transfer;
    bool is_located = false;
    LaneMask found = 0;
    for_each_row([&](Results row, Index at, Index depth, Index height) {
      LaneMask lanes = 0;
      for (Index k = 0; k < row.count; ++k) lanes |= masks_at(at + k);
      if ((lanes & ~found) == 0) return;
      if (!is_located) locate_data(plan_, *data_, to_, row.stride, transfer);
      is_located = true;
      lanes &= lanes_inside(transfer, 1, depth) & lanes_inside(transfer, 2, height);
      for (Index k = 0; k < row.count && (lanes & ~found) != 0; ++k) {
        const LaneMask here = masks_at(at + k) & lanes & ~found;
        if (here != 0) found |= here & lanes_inside(transfer, 3, k);
      }
    });
    return found;
  }

  void note_drowned_results(const LaneMask* chosen) {
    const LaneMask* nonzero = with(kNonzero);
    const LaneMask* large = with(kLarge);
    if (chosen == nullptr) {
      chosen =
          has_outliers_ ? without(kEveryLane, with(kOutlier), windows_.spare_plane(1)) : nonzero;
    }
    LaneMask lanes = lanes_with_any(
        [&](Index at) { return static_cast<LaneMask>(chosen[at] & nonzero[at] & ~large[at]); });
    if (lanes == 0) return;
    if (plan_.schedule.lanes == Lanes::kChannels) lanes = kEveryLane;
    __atomic_fetch_or(&notes_.of_unit().drowned, lanes, __ATOMIC_RELAXED);
  }

  // The lanes whose weights have no value of this kind.
  LaneMask lanes_lacking(Kinds kind) const {
    LaneMask lanes = 0;
    for (Index l = 0, count = lanes_in_use(plan_, *data_); l < count; ++l) {
      const Index channel = channel_in_lane(plan_, *data_, l).real;
      if ((run_.facts->absent_from(channel) & kind) != 0) lanes |= 1U << l;
    }
    return lanes;
  }

  void correct(Correction correction, const LaneMask* masks) const {
    for_each_row([&](Results row, Index at, Index, Index) {
      run_.kernels.guards.correct(row, correction, masks + at);
    });
  }

  void correct_without(Mark mark, LaneMask lanes, Correction correction) {
    if (lanes != 0) correct(correction, without(lanes, with(mark), windows_.spare_plane(1)));
  }

  void keep_signs() {
    const LaneMask positive = lanes_lacking(kind::kNegative);
    const LaneMask negative = lanes_lacking(kind::kPositive);
    correct_without(kNegative, positive, Correction::kRaiseToZero);
    correct_without(kNegative, negative, Correction::kLowerToZero);
    if (notes_.lanes_with(kNegative) == 0) return;
    correct_without(kPositive, positive, Correction::kLowerToZero);
    correct_without(kPositive, negative, Correction::kRaiseToZero);
  }

  // Rounds the sums of whole numbers. If the error could reach 1/2, rounds of digits redo them.
  void keep_whole_numbers() {
    const LaneMask whole = lanes_lacking(kind::kFractional);
    if (whole == 0) return;
    const double error = plan_.solver->relative_error(plan_) * run_.facts->whole_total;
    LaneMask rough = 0;
    for (int l = 0; l < run_.kernels.lanes; ++l) {
      if (error * notes_.peak_in(l) >= 0.5) rough |= whole & (1U << l);
    }
    correct_without(kFractional, whole & ~rough, Correction::kRound);
    if (rough == 0) return;
    const LaneMask* nonzero = with(kNonzero);
    const LaneMask* fractional = with(kFractional);
    rough = lanes_with_any(
        [&](Index at) { return static_cast<LaneMask>(rough & nonzero[at] & ~fractional[at]); });
    mark_samples(data_->unit, rough, run_.findings);
    for (unsigned lanes = rough; lanes != 0; lanes &= lanes - 1) {
      run_.findings.note_rough_sums(bits_of(notes_.peak_in(__builtin_ctz(lanes))));
    }
  }

  void sum_infinities() {
    const T* counts = windows_.count_nonzero(data_->vector);
    for_each_row([&](Results row, Index at, Index, Index) {
      run_.kernels.guards.sum_infinities(row, counts + at * row.stride);
    });
  }

  const Run<T>& run_;
  const TilePlan& plan_ = static_cast<const TilePlan&>(run_.plan);
  const UnitNotes<T>& notes_;
  Band band_;
  PatchBox from_;
  PatchBox to_;
  WindowContents<T> windows_;
  DataStager<T> stager_;
  bool has_outliers_ = !plan_.request.is_oblivious && notes_.lanes_with(kOutlier) != 0;
  bool is_reach_known_ = false;
  bool is_all_reached_ = false;
  bool are_terms_known_ = false;
  bool lacks_terms_ = false;
  const DataVector* data_ = nullptr;  // and its results, while they are being stored
  T* staged_ = nullptr;
};

}  // namespace specconv::conv
