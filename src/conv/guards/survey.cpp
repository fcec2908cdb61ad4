#include "conv/guards/survey.hpp"

#include <initializer_list>

namespace specconv::conv {
namespace {

using kind::kSigns;
constexpr Index kNoLimit = std::numeric_limits<Index>::max();

// A box of a tensor as the fewest rows, in the order of memory.
class Rows {
 public:
  explicit Rows(const TensorLayout& box) {
    for (int a = 0; a < kTensorAxes; ++a) add_axis(box.size[a], box.stride[a]);
    int kept = 0;
    for (int a = 1; a < axes_; ++a) {
      if (axis_[a].stride == axis_[kept].size * axis_[kept].stride) {
        axis_[kept].size *= axis_[a].size;
      } else {
        axis_[++kept] = axis_[a];
      }
    }
    axes_ = kept + 1;
    for (int a = 1; a < axes_; ++a) rows_ *= axis_[a].size;
  }

  // How often each element stands in the box.
  double repeats() const { return repeats_; }

  // Calls body(row) until it returns false. Rows start short, so that an early end costs little.
  template <class T, class Body>
  void for_each(const T* origin, const Body& body) const {
    const auto [length, stride] = axis_[0];
    Index most = 16;
    for (Index row = 0; row < rows_; ++row) {
      const T* start = origin + offset_of(row);
      for (Index i = 0; i < length;) {
        const Index count = lesser(most, length - i);
        if (!body(kernels::Row<T>{start + i * stride, count, stride})) return;
        i += count;
        most = lesser<Index>(4 * most, 4096);
      }
    }
  }

 private:
  struct Step {
    Index size = 1;
    Index stride = 1;
  };

  void add_axis(Index size, Index stride) {
    if (stride == 0) repeats_ *= real(size);
    if (stride == 0 || size == 1) return;
    if (stride < 0) {
      first_ += (size - 1) * stride;
      stride = -stride;
    }
    int place = axes_++;
    for (; place > 0 && axis_[place - 1].stride > stride; --place) axis_[place] = axis_[place - 1];
    axis_[place] = {size, stride};
  }

  Index offset_of(Index row) const {
    Index offset = first_;
    for (int a = 1; row > 0; row /= axis_[a++].size)
      offset += row % axis_[a].size * axis_[a].stride;
    return offset;
  }

  Step axis_[kTensorAxes];
  int axes_ = 0;
  Index first_ = 0;
  Index rows_ = 1;
  double repeats_ = 1;
};

template <class P>
class Surveyor {
  using T = typename P::Storage;

 public:
  Surveyor(const kernels::Table<P>& table, const TensorLayout& box, bool is_narrow = false)
      : kernels_(table.guards), rows_(box), is_narrow_(is_narrow) {}

  // Those of `wanted` that the box lacks, or that about its first `most` values do.
  Kinds absent(const T* origin, Kinds wanted, Index most = kNoLimit) const {
    const auto look = [&](auto row) {
      const Kinds found = kinds_in(row);
      // Nothing can be said of a sum that has NaN in it.
      wanted &= ~((found & kind::kNan) != 0 ? found | kSigns : found);
      return wanted != 0 && (most -= row.count) > 0;
    };
    is_narrow_ ? rows_.for_each(reinterpret_cast<const Bfloat16*>(origin), look)
               : rows_.for_each(origin, look);
    return wanted;
  }

  bool is_all_nan(const T* origin) const {
    bool so_far = true;
    rows_.for_each(origin, [&](kernels::Row<T> row) {
      return so_far = (kernels_.kinds_in(row) & (kSigns | kind::kZero)) == 0;
    });
    return so_far;
  }

  kernels::Magnitudes measure(const T* origin) const {
    kernels::Magnitudes magnitudes;
    rows_.for_each(origin, [&](kernels::Row<T> row) {
      kernels_.measure(row, magnitudes);
      return true;
    });
    magnitudes.total *= rows_.repeats();
    return magnitudes;
  }

 private:
  Kinds kinds_in(kernels::Row<T> row) const { return kernels_.kinds_in(row); }

  Kinds kinds_in(kernels::Row<Bfloat16> row) const {
    constexpr Index kPiece = 256;
    Kinds found = 0;
    for (Index first = 0; first < row.count; first += kPiece) {
      T wide[kPiece];
      const Index count = lesser(kPiece, row.count - first);
      for (Index i = 0; i < count; ++i) {
        wide[i] =
            __builtin_bit_cast(float, std::uint32_t{row.data[(first + i) * row.stride].bits} << 16);
      }
      found |= kernels_.kinds_in({wide, count, 1});
    }
    return found;
  }

  const kernels::GuardKernels<P>& kernels_;
  Rows rows_;
  bool is_narrow_;  // which only absent() can read
};

bool is_all_zeros(Kinds absent) { return (absent & kSigns) == kSigns; }

template <class T>
bool is_zero_in_every_channel(const TensorLayout& layout, const T* tap) {
  for (Index k = 0; k < layout.size[0]; ++k) {
    for (Index c = 0; c < layout.size[1]; ++c) {
      if (tap[k * layout.stride[0] + c * layout.stride[1]] != 0) return false;
    }
  }
  return true;
}

template <class P>
bool has_dead_taps(const kernels::Table<P>& table, const TensorLayout& layout,
                   const typename P::Storage* weight) {
  TensorLayout filter = layout;
  filter.size[0] = filter.size[1] = 1;
  if (Surveyor(table, filter).absent(weight, kind::kZero) != 0) return false;
  if (is_all_zeros(Surveyor(table, layout).absent(weight, kSigns))) return false;
  const Index* stride = layout.stride;
  for (Index i = 0; i < layout.size[2]; ++i) {
    for (Index j = 0; j < layout.size[3]; ++j) {
      for (Index k = 0; k < layout.size[4]; ++k) {
        const Index tap = i * stride[2] + j * stride[3] + k * stride[4];
        if (is_zero_in_every_channel(layout, weight + tap)) return true;
      }
    }
  }
  return false;
}

// What products lack, from what their factors do.
Kinds absent_from_products(Kinds a, Kinds b) {
  if (is_all_zeros(a) || is_all_zeros(b)) return kTellingKinds;
  const Kinds sign = (a & kSigns) == (b & kSigns) ? kind::kNegative : kind::kPositive;
  return (a & b & kind::kFractional) | ((a & kSigns) != 0 && (b & kSigns) != 0 ? sign : 0);
}

}  // namespace

Index weight_facts_bytes(const Request& request) {
  const Index channels = request.sweep.groups * request.sweep.destination.channels;
  return round_up(Index{sizeof(WeightFacts)} + channels, kCacheLineBytes);
}

bool needs_weight_facts(const SweepPlan& plan) {
  return plan.request.wants_destination && !plan.request.is_oblivious && !plan.solver->is_exact();
}

template <class P>
WeightFacts* survey_weights(const kernels::Table<P>& table, const Request& request,
                            const typename P::Storage* weight, std::byte* memory) {
  const Sweep& sweep = request.sweep;
  const TensorLayout& layout = request.weight;
  auto* facts = new (memory) WeightFacts{};
  facts->has_dead_taps = has_dead_taps(table, layout, weight);

  const int own_axis = sweep.is_forward() ? 0 : 1;
  const Index group_outputs = layout.size[0] / sweep.groups;
  TensorLayout box = layout;
  box.size[own_axis] = 1;
  box.size[1 - own_axis] = sweep.source.channels;
  const Surveyor surveyor(table, box);
  auto* next = reinterpret_cast<std::uint8_t*>(facts + 1);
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

template <class P>
TermFacts survey_gradient_terms(const kernels::Table<P>& table, const Request& request,
                                const SweepTensors<P>& tensors) {
  const Surveyor source(table, request.source, request.has_narrow_source);
  const Surveyor cotangent(table, request.cotangent, request.has_narrow_far_side);
  // Either may be the one that has no facts, so both are read a little further each time.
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
  const bool is_narrow = request.has_narrow_source || request.has_narrow_far_side;
  if ((facts.absent & kind::kFractional) != 0 && !is_narrow) {
    const kernels::Magnitudes a = source.measure(tensors.source);
    const kernels::Magnitudes b = cotangent.measure(tensors.cotangent);
    facts.largest_sum = greater(a.total * b.peak, b.total * a.peak);
  }
  return facts;
}

template <class P>
bool is_all_nan(const kernels::Table<P>& table, const TensorLayout& layout,
                const typename P::Storage* tensor) {
  return Surveyor(table, layout).is_all_nan(tensor);
}

#define SPECCONV_INSTANTIATE(P)                                                      \
  template WeightFacts* survey_weights(const kernels::Table<P>&, const Request&,     \
                                       const P::Storage*, std::byte*);               \
  template TermFacts survey_gradient_terms(const kernels::Table<P>&, const Request&, \
                                           const SweepTensors<P>&);                  \
  template bool is_all_nan(const kernels::Table<P>&, const TensorLayout&, const P::Storage*);
SPECCONV_FOR_EACH_PRECISION(SPECCONV_INSTANTIATE)

}  // namespace specconv::conv
