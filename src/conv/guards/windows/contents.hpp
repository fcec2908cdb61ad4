// What each window of a unit holds, worked out from the notes when it is first asked for.
#pragma once

#include "conv/guards/windows/notes.hpp"

namespace specconv::conv {

// Its answers have an entry for each result, at its place in the source's box.
template <class T>
class WindowContents {
 public:
  WindowContents(const Run<T>& run, const UnitNotes<T>& notes, const PatchBox& source, int worker)
      : run_(run), notes_(notes), box_(source), worker_(worker) {}

  // The lanes whose window holds such a point. For kLarge, it may miss some.
  const LaneMask* with(Mark mark, Index destination_vector) {
    if ((collected_ & (1U << mark)) == 0) {
      collected_ |= 1U << mark;
      reach_[mark] = Reach(plan_, box_, plane(2 * mark), run_.kernels.screens.merge_ahead);
      for (Index v = 0; v < notes_.vectors(); ++v) collect(mark, v);
    }
    return reach_[mark].of(destination_vector);
  }

  // Planes 0 to 2 are scratch for the caller.
  LaneMask* spare_plane(int number) const { return plane(2 * kMarks + number); }

  // How many nonzero points each window holds, as packed vectors. It overwrites the spare stage.
  const T* count_nonzero(Index destination_vector) {
    const Sweep& sweep = plan_.request.sweep;
    T* const totals = notes_.map.counts.template of<T>(run_.workspace, worker_);
    T* const counts = plan_.map.spare.of<T>(run_.workspace, worker_);
    if (!is_counted_) count_sources(counts, totals);
    is_counted_ = true;
    if (sweep.destination.phases == 1) return totals;
    __builtin_memcpy(counts, totals, count_bytes());
    sum_windows(counts, sweep.destination, destination_vector);
    return counts;
  }

 private:
  LaneMask* plane(int number) const {
    return notes_.map.reaches.template of<LaneMask>(run_.workspace, worker_) +
           number * plan_.map.patch_points;
  }

  void collect(Mark mark, Index vector) {
    Reach& reach = reach_[mark];
    if (plan_.request.is_oblivious) return reach.add(notes_.plane(kNonzero, vector), vector);
    const VectorSummary<T>& summary = notes_.of_vector(vector);
    LaneMask* const masks = reach.scratch();
    const Index count = box_.points();
    if (mark == kPositive) {
      if (summary.lanes[kNegative] == 0) return reach.add(notes_.plane(kNonzero, vector), vector);
      const LaneMask* nonzero = notes_.plane(kNonzero, vector);
      const LaneMask* negative = notes_.plane(kNegative, vector);
      for (Index i = 0; i < count; ++i) masks[i] = nonzero[i] & ~negative[i];
      return reach.add(masks, vector);
    }
    if (summary.lanes[mark] == 0) return;
    const LaneMask* marks = notes_.plane(mark, vector);
    if (mark != kLarge) return reach.add(marks, vector);
    if (summary.is_only_run) return reach.add(marks, Reach::kAnyVector);
    // A run's marks are by its own peak, so they count only where that is the unit's.
    LaneMask lanes = 0;
    for (int l = 0; l < run_.kernels.lanes; ++l) {
      if (summary.peaks[l] == notes_.peak_in(l)) lanes |= 1U << l;
    }
    for (Index i = 0; i < count; ++i) masks[i] = marks[i] & lanes;
    reach.add(masks, Reach::kAnyVector);
  }

  std::size_t count_bytes() const { return box_.points() * run_.kernels.lanes * sizeof(T); }

  void count_sources(T* counts, T* totals) const {
    const Sweep& sweep = plan_.request.sweep;
    const Index together = sweep.source.phases > 1 ? 1 : notes_.vectors();
    __builtin_memset(totals, 0, count_bytes());
    for (Index first = 0; first < notes_.vectors(); first += together) {
      __builtin_memset(counts, 0, count_bytes());
      for (Index v = first; v < first + together; ++v) {
        run_.kernels.guards.count_lanes(notes_.plane(kNonzero, v), box_.points(), counts);
      }
      if (sweep.destination.phases == 1) sum_windows(counts, sweep.source, first);
      run_.kernels.guards.add_counts(counts, box_.points(),
                                     plan_.schedule.lanes == Lanes::kChannels, totals);
    }
  }

  void sum_windows(T* counts, const Side& side, Index vector) const {
    const Sweep& sweep = plan_.request.sweep;
    for (int a = 0; a < kAxes; ++a) {
      if (sweep.axis[a].taps == 1) continue;
      kernels::CountWindow window{box_.stride(a), sweep.axis[a].taps, 0, 0};
      (sweep.is_forward() ? window.without_last : window.without_first) =
          static_cast<LaneMask>(~lanes_with_every_tap(plan_, side, vector, a));
      run_.kernels.guards.sum_windows(counts, box_.points(), window);
    }
  }

  const Run<T>& run_;
  const TilePlan& plan_ = static_cast<const TilePlan&>(run_.plan);
  const UnitNotes<T>& notes_;
  const PatchBox& box_;
  int worker_;
  unsigned collected_ = 0;  // a bit for each mark
  bool is_counted_ = false;
  Reach reach_[kMarks];
};

}  // namespace specconv::conv
