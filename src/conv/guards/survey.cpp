#include "conv/guards/survey.hpp"

#include <initializer_list>

#include "conv/elements.hpp"

namespace specconv::conv {
namespace {

using kind::kSigns;
constexpr Index kNoLimit = std::numeric_limits<Index>::max();

// Reads a box of a tensor as the fewest rows, in the order of memory, through `widen` if not null.
class Rows {
 public:
  Rows(const TensorLayout& box, kernels::Convert widen) : box_(box), widen_(widen) {
    for (int a = 0; a < kTensorAxes; ++a) {
      Index &size = box_.size[a], &stride = box_.stride[a];
      if (stride == 0) repeats_ *= real(size), size = 1;
      if (stride < 0) first_ += (size - 1) * stride, stride = -stride;
    }
    loops_ = {box_, box_};
  }

  // How often each element stands in the box.
  double repeats() const { return repeats_; }

  // Calls body(row) until it returns false. Rows start short, so that an early end costs little.
  template <class T, class Body>
  void for_each(const void* origin, const Body& body) const {
    constexpr Index kMostWidened = 256, kMostInPlace = 4096;
    T wide[kMostWidened];
    const Index length = loops_.of[0].size, stride = loops_.of[0].from;
    Index most = 16;
    for (Index row = 0, rows = loops_.count_from(1); row < rows; ++row) {
      const Index start = first_ + loops_.step(1, row).from;
      for (Index i = 0; i < length;) {
        const Index count = lesser(most, length - i);
        void* const first = element_at(const_cast<void*>(origin), start + i * stride, box_.type);
        if (widen_ != nullptr)
          widen_({1, count}, {first, box_.type, 0, stride}, {wide, SC_FLOAT32, 0, 1});
        using Row = kernels::Row<T>;
        if (!body(widen_ ? Row{wide, count, 1} : Row{typed<T>(first), count, stride})) return;
        i += count;
        most = lesser(4 * most, widen_ ? kMostWidened : kMostInPlace);
      }
    }
  }

 private:
  TensorLayout box_;  // with positive strides, from first_ on
  kernels::Convert widen_;
  Loops loops_;
  Index first_ = 0;
  double repeats_ = 1;
};

template <class T>
class Surveyor {
 public:
  Surveyor(const kernels::Table<T>& table, const TensorLayout& box, const NarrowTables& narrow = {})
      : kernels_(table.guards),
        rows_(box, narrow.of[box.type] ? narrow.of[box.type]->convert : nullptr) {}

  // The kinds in `wanted` that no value has. It may stop after about `most` values.
  Kinds absent(const void* origin, Kinds wanted, Index most = kNoLimit) const {
    rows_.for_each<T>(origin, [&](kernels::Row<T> row) {
      const Kinds found = kernels_.kinds_in(row);
      // Nothing can be said of a sum that has NaN in it.
      wanted &= ~((found & kind::kNan) != 0 ? found | kSigns : found);
      return wanted != 0 && (most -= row.count) > 0;
    });
    return wanted;
  }

  bool is_all_nan(const void* origin) const {
    bool so_far = true;
    rows_.for_each<T>(origin, [&](kernels::Row<T> row) {
      return so_far = (kernels_.kinds_in(row) & (kSigns | kind::kZero)) == 0;
    });
    return so_far;
  }

  kernels::Magnitudes measure(const void* origin) const {
    kernels::Magnitudes magnitudes;
    rows_.for_each<T>(origin, [&](kernels::Row<T> row) {
      kernels_.measure(row, magnitudes);
      return true;
    });
    magnitudes.total *= rows_.repeats();
    return magnitudes;
  }

 private:
  const kernels::GuardKernels<T>& kernels_;
  Rows rows_;
};

bool is_all_zeros(Kinds absent) { return (absent & kSigns) == kSigns; }

// Where a tap of a phase lies in a filter, or -1 if the phase is too short to have it.
Index real_tap_of(const Sweep& sweep, const Coordinates& phase, Index tap, int a) {
  const SweepAxis& axis = sweep.axis[a];
  const Index number = sweep.is_forward() ? tap : axis.taps - 1 - tap;
  const Index real_tap = axis.live_taps.begin + phase.at[a] + number * axis.tap_step;
  return real_tap < axis.live_taps.end ? real_tap : -1;
}

// Returns whether some of the taps, but not all, are zero in every channel. If so, it has set the
// bits of the others.
template <class T>
bool find_live_taps(const kernels::Table<T>& table, const Request& request, const T* weight,
                    std::uint8_t* bits) {
  const Sweep& sweep = request.sweep;
  const TensorLayout& layout = request.weight;
  TensorLayout filter = layout, tap = layout;
  filter.size[0] = filter.size[1] = 1;
  tap.size[2] = tap.size[3] = tap.size[4] = 1;
  if (Surveyor(table, filter).absent(weight, kind::kZero) != 0) return false;
  const Surveyor surveyor(table, tap);
  __builtin_memset(bits, 0, live_tap_bytes(request));
  const Side& side = sweep.input_side();
  bool has_dead = false, has_live = false;
  for (Index number = 0, bit = 0; number < side.phases; ++number) {
    const Coordinates phase = phase_of(side, number * side.channels);
    for (Index i = 0; i < sweep.axis[0].taps; ++i) {
      for (Index j = 0; j < sweep.axis[1].taps; ++j) {
        for (Index k = 0; k < sweep.axis[2].taps; ++k, ++bit) {
          const Index depth = real_tap_of(sweep, phase, i, 0),
                      height = real_tap_of(sweep, phase, j, 1),
                      width = real_tap_of(sweep, phase, k, 2);
          if (depth < 0 || height < 0 || width < 0) continue;
          const T* const first = weight + depth * layout.stride[2] + height * layout.stride[3] +
                                 width * layout.stride[4];
          const bool is_live = *first != 0 || !is_all_zeros(surveyor.absent(first, kSigns));
          (is_live ? has_live : has_dead) = true;
          if (is_live) bits[bit / 8] |= static_cast<std::uint8_t>(1U << bit % 8);
        }
      }
    }
  }
  return has_dead && has_live;
}

// The kinds that no product has, given those that each of its two factors never has.
Kinds absent_from_products(Kinds a, Kinds b) {
  if (is_all_zeros(a) || is_all_zeros(b)) return kTellingKinds;
  const Kinds sign = (a & kSigns) == (b & kSigns) ? kind::kNegative : kind::kPositive;
  return (a & b & kind::kFractional) | ((a & kSigns) != 0 && (b & kSigns) != 0 ? sign : 0);
}

}  // namespace

Index weight_facts_bytes(const Request& request) {
  const Index channels = request.sweep.groups * request.sweep.destination.channels;
  return round_up(Index{sizeof(WeightFacts)} + channels + live_tap_bytes(request), kCacheLineBytes);
}

Index live_tap_bytes(const Request& request) {
  return ceil_div<Index>(request.sweep.input_side().phases * request.sweep.taps(), 8);
}

bool needs_weight_facts(const SweepPlan& plan) {
  return plan.request.wants_destination && !plan.request.is_oblivious && !plan.solver->is_exact();
}

template <class T>
WeightFacts* survey_weights(const kernels::Table<T>& table, const Request& request, const T* weight,
                            std::byte* memory) {
  const Sweep& sweep = request.sweep;
  const TensorLayout& layout = request.weight;
  auto* facts = new (memory) WeightFacts{};
  auto* next = reinterpret_cast<std::uint8_t*>(facts + 1);
  facts->channels = sweep.groups * sweep.destination.channels;
  facts->phase_taps = sweep.taps();
  facts->has_dead_taps = find_live_taps(table, request, weight, next + facts->channels);

  const int own_axis = sweep.is_forward() ? 0 : 1;
  const Index group_outputs = layout.size[0] / sweep.groups;
  TensorLayout box = layout;
  box.size[own_axis] = 1;
  box.size[1 - own_axis] = sweep.source.channels;
  const Surveyor surveyor(table, box);
  for (Index group = 0; group < sweep.groups; ++group) {
    for (Index channel = 0; channel < sweep.destination.channels; ++channel) {
      const auto* own =
          weight + group * group_outputs * layout.stride[0] + channel * layout.stride[own_axis];
      Kinds absent = surveyor.absent(own, kTellingKinds);
      if (is_all_zeros(absent)) absent = 0;
      *next++ = static_cast<std::uint8_t>(absent);
      facts->absent |= absent;
      if ((absent & kind::kFractional) == 0) continue;
      const kernels::Magnitudes magnitudes = surveyor.measure(own);
      facts->whole_peak = greater(facts->whole_peak, magnitudes.peak);
      facts->whole_total = greater(facts->whole_total, magnitudes.total);
    }
  }
  return facts;
}

template <class T>
TermFacts survey_gradient_terms(const kernels::Table<T>& table, const Request& request,
                                const SweepTensors<T>& tensors) {
  const Surveyor source(table, request.source, request.narrow);
  const Surveyor cotangent(table, request.cotangent, request.narrow);
  // The terms have no facts if either operand has none. We cannot know which will show that first,
  // so both are read in turn, further each time.
  Kinds of_source = kTellingKinds;
  Kinds of_cotangent = kTellingKinds;
  for (const Index most : {Index{64}, Index{1} << 12, Index{1} << 17, kNoLimit}) {
    of_source = source.absent(tensors.source, of_source, most);
    of_cotangent = cotangent.absent(tensors.cotangent, of_cotangent, most);
    if (of_source == 0 || of_cotangent == 0) return {};
    if (absent_from_products(of_source, of_cotangent) == 0) return {};
  }
  if (is_all_zeros(of_source) || is_all_zeros(of_cotangent)) return {};
  TermFacts facts{absent_from_products(of_source, of_cotangent)};
  if ((facts.absent & kind::kFractional) != 0) {
    const kernels::Magnitudes a = source.measure(tensors.source);
    const kernels::Magnitudes b = cotangent.measure(tensors.cotangent);
    facts.largest_sum = greater(a.total * b.peak, b.total * a.peak);
  }
  return facts;
}

template <class T>
bool is_all_nan(const kernels::Table<T>& table, const TensorLayout& layout, const void* tensor) {
  return Surveyor(table, layout).is_all_nan(tensor);
}

template <class T>
double count_outliers(const TensorLayout& layout, const void* tensor, kernels::Convert widen,
                      T limit, double most) {
  const Rows rows(layout, widen);
  double found = 0;
  rows.for_each<T>(tensor, [&](kernels::Row<T> row) {
    int in_row = 0;
    for (Index i = 0; i < row.count; ++i)
      in_row += is_outlier(row.data[i * row.stride], limit) ? 1 : 0;
    found += in_row * rows.repeats();
    return found <= most;
  });
  return found;
}

SPECCONV_INSTANTIATE(survey_weights);
SPECCONV_INSTANTIATE(survey_gradient_terms);
SPECCONV_INSTANTIATE(is_all_nan);
SPECCONV_INSTANTIATE(count_outliers);

}  // namespace specconv::conv
