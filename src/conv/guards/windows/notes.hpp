// What is noted about a unit's source as it is loaded.
#pragma once

#include "conv/guards/survey.hpp"
#include "conv/guards/windows/map.hpp"
#include "conv/guards/windows/reach.hpp"
#include "conv/solvers/tiles/staging.hpp"

namespace specconv::conv {

// A unit is transformed whole, and then as often as needed with only its smaller values.
enum class Band { kAll, kSmaller };

// How wide a range of magnitudes one transform can serve.
template <class T>
class Bands {
 public:
  explicit Bands(const Run<T>& run)
      : are_kept_apart_(run.tensors.destination != nullptr && run.round.is_of_values() &&
                        run.plan.request.keeps_large_values_local),
        width_(static_cast<T>(
            run.plan.has_narrow_products() || run.plan.int16() != nullptr
                ? kNarrowWidth
                : lesser(run.plan.solver->relative_error(run.plan) / kPromise, 0.5))) {}

  bool are_kept_apart() const { return are_kept_apart_; }
  T width() const { return width_; }

  // The least magnitude that counts as large beside a peak. Zeros alone leave no noise.
  T floor_under(T peak) const { return peak == 0 ? 0 : greater(peak * width_, kLowestFloor); }
  bool has_band_under(T peak) const { return peak * width_ > kLowestFloor; }

 private:
  // The most error allowed, over sum(|weights|) times the largest value in the result's window.
  static constexpr double kPromise = 1e-3;
  // Narrow products round by more than that anyway. At this width, ordinary data needs one band.
  static constexpr double kNarrowWidth = 1.0 / 32;
  static constexpr T kLowestFloor = std::numeric_limits<T>::min();

  bool are_kept_apart_;
  T width_;
};

template <class T>
class UnitNotes {
 public:
  UnitNotes(const Run<T>& run, const WindowMap& regions, const Bands<T>& widths, int owner,
            Index unit)
      : map(regions), bands(widths), run_(run), owner_(owner), unit_(unit) {}

  LaneMask* plane(Mark mark, Index vector) const {
    const Index in_block = plan().schedule.block_patches * vectors();
    const Index number = greater(mark - 1, 0) * in_block + unit_ * vectors() + vector;
    return (mark == kNonzero ? map.nonzero : map.other_marks).of<LaneMask>(run_.workspace, owner_) +
           number * plan().map.patch_points;
  }
  VectorSummary<T>& of_vector(Index vector) const {
    return map.vectors.of<VectorSummary<T>>(run_.workspace, owner_)[unit_ * vectors() + vector];
  }
  UnitSummary<T>& of_unit() const {
    return map.units.of<UnitSummary<T>>(run_.workspace, owner_)[unit_];
  }
  Index vectors() const { return plan().tiling.source_vectors; }

  void start(bool is_ordinary) const {
    of_unit().is_ordinary = is_ordinary;
    of_unit().drowned = 0;
  }

  bool has(Band band) const { return band == Band::kAll || of_unit().active != 0; }

  LaneMask lanes_with(Mark mark) const {
    LaneMask lanes = 0;
    for (Index v = 0; v < vectors(); ++v) lanes |= of_vector(v).lanes[mark];
    return lanes;
  }

  T peak_in(int lane) const {
    T peak = 0;
    for (Index v = 0; v < vectors(); ++v) {
      if (of_vector(v).ends_run) peak = greater(peak, of_vector(v).peaks[lane]);
    }
    return peak;
  }

  // Returns whether the unit has results that need a band of smaller values.
  bool start_further_band() const {
    UnitSummary<T>& unit = of_unit();
    unit.active = 0;
    for (int l = 0; unit.drowned != 0 && l < run_.kernels.lanes; ++l) {
      const T peak = peak_in(l);
      unit.ceilings[l] = bands.floor_under(peak);
      if (bands.has_band_under(peak)) unit.active |= unit.drowned & (1U << l);
    }
    unit.drowned = 0;
    return unit.active != 0;
  }

  const WindowMap& map;
  const Bands<T>& bands;

 private:
  const TilePlan& plan() const { return static_cast<const TilePlan&>(run_.plan); }

  const Run<T>& run_;
  int owner_;
  Index unit_;
};

// Loads a run of a unit's vectors, in order.
template <class T>
class SourceLoader {
 public:
  SourceLoader(const Run<T>& run, const UnitNotes<T>& notes, Band band, Range vectors, int worker)
      : run_(run), notes_(notes), band_(band), vectors_(vectors), worker_(worker) {}

  void load(const DataVector& data, const PatchBox& box, kernels::Vectors<T> staged) {
    if (run_.tensors.destination != nullptr && !plan_.request.is_oblivious) {
      return load_with_notes(data, box, staged);
    }
    stager_.load(Operand::kSource, data, box, staged);
    if (run_.tensors.destination == nullptr) return;
    run_.kernels.screens.find_nonzero(staged, notes_.plane(kNonzero, data.vector));
  }

 private:
  void load_with_notes(const DataVector& data, const PatchBox& box, kernels::Vectors<T> staged) {
    const Round<T>& round = run_.round;
    VectorSummary<T>& summary = notes_.of_vector(data.vector);
    const auto plane = [&](Mark mark) { return notes_.plane(mark, data.vector); };
    const auto find = [&](Mark mark, Kinds kinds) {
      summary.lanes[mark] =
          run_.kernels.guards.find_kinds(staged, kinds, outlier_limit<T>(plan_), plane(mark));
    };
    for (LaneMask& lanes : summary.lanes) lanes = 0;

    stager_.gather(Operand::kSource, data, box, staged);
    if (pools_vectors()) return pool(data, staged, summary);
    if (round.purpose == Purpose::kDigits) find(kFractional, kind::kFractional);
    if (round.purpose == Purpose::kHugeSource) find(kOutlier, kind::kHuge);
    T ignored[kernels::kMaxLanes] = {};
    screen(data, staged, band_ == Band::kAll ? peaks_ : ignored, summary);
    if (band_ == Band::kSmaller) {
      run_.kernels.guards.drop_large(staged, notes_.of_unit().ceilings, plane(kDropped));
      summary.lanes[kDropped] = kEveryLane;
    }
    if (band_ == Band::kSmaller || round.purpose == Purpose::kHugeSource) {
      run_.kernels.screens.remove_outliers(staged, outlier_limit<T>(plan_), peaks_, nullptr);
    }
    note_magnitudes(data.vector, staged, data.vector == vectors_.begin, summary);

    const Kinds facts = round.is_of_values() ? run_.facts->absent : 0;
    if ((facts & kind::kSigns) != 0) find(kNegative, kind::kNegative);
    if ((facts & kind::kFractional) != 0 && round.is_first()) find(kFractional, kind::kFractional);
  }

  // The usual case of a dense layer. Each result sees all vectors alike, so a point's greatest
  // magnitude in any of them says all that is needed.
  bool pools_vectors() const {
    return run_.round.is_first() && band_ == Band::kAll && run_.facts->absent == 0 &&
           plan_.schedule.lanes == Lanes::kChannels && plan_.request.sweep.input_side().phases == 1;
  }

  // An outlier stays among the points' peaks. That is harmless, since it decides its windows alone.
  void pool(const DataVector& data, kernels::Vectors<T> staged, VectorSummary<T>& summary) {
    if (!run_.kernels.screens.raise_peaks({staged.data, staged.count, staged.stride},
                                          outlier_limit<T>(plan_), peaks_, point_peaks(),
                                          data.vector == vectors_.begin)) {
      screen(data, staged, peaks_, summary);
    }
    summary.ends_run = false;
    if (data.vector + 1 < vectors_.end) return;
    note_magnitudes(data.vector, {point_peaks(), staged.count, run_.kernels.lanes}, true, summary);
  }

  void screen(const DataVector& data, kernels::Vectors<T> staged, T* peaks,
              VectorSummary<T>& summary) const {
    const kernels::Outliers outliers = stager_.screen(Operand::kSource, data.unit, staged, peaks,
                                                      notes_.plane(kOutlier, data.vector));
    if ((outliers.kinds & kind::kNan) != 0) summary.lanes[kOutlier] = outliers.lanes;
  }

  T* point_peaks() const { return plan_.map.spare.of<T>(run_.workspace, worker_); }

  void note_magnitudes(Index vector, kernels::Vectors<T> staged, bool is_first,
                       VectorSummary<T>& summary) {
    summary.lanes[kNonzero] = kEveryLane;
    summary.ends_run = vector + 1 == vectors_.end;
    summary.is_only_run = vectors_.size() == notes_.vectors();
    if (summary.ends_run) {
      if (plan_.schedule.lanes == Lanes::kChannels) share_peaks();
      __builtin_memcpy(summary.peaks, peaks_, sizeof peaks_);
    }
    LaneMask* const nonzero = notes_.plane(kNonzero, vector);
    if (!notes_.bands.are_kept_apart()) return run_.kernels.screens.find_nonzero(staged, nonzero);

    T floors[kernels::kMaxLanes];
    kernels::Sift<T> sift{nonzero, point_peaks(), is_first, nullptr, nullptr};
    if (summary.ends_run) {
      for (int l = 0; l < kernels::kMaxLanes; ++l) floors[l] = notes_.bands.floor_under(peaks_[l]);
      sift.thresholds = floors;
      sift.large = notes_.plane(kLarge, vector);
      summary.lanes[kLarge] = kEveryLane;
    }
    run_.kernels.screens.sift(staged, sift);
  }

  // With channels in the lanes, each result sums over all of them, so they share one peak.
  void share_peaks() {
    T peak = 0;
    for (const T lane : peaks_) peak = greater(peak, lane);
    for (T& lane : peaks_) lane = peak;
  }

  const Run<T>& run_;
  const TilePlan& plan_ = static_cast<const TilePlan&>(run_.plan);
  const UnitNotes<T>& notes_;
  Band band_;
  Range vectors_;
  int worker_;
  DataStager<T> stager_{run_, worker_};
  T peaks_[kernels::kMaxLanes] = {};
};

}  // namespace specconv::conv
