// Fills each lane of a vector from an offset of its own.
#pragma once

#include "kernels/strided/functions.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// Nearby offsets are served by a few loads and permutations, which are several times as fast as a
// gather. Those also read the elements in between.
template <class T>
class Picker {
 public:
  using Offset = typename VectorTypes<T>::Integer;
  static constexpr Index kMostLoads = 8;

  Picker() = default;
  // The bounds are the least offset and the greatest.
  SPECCONV_INLINE Picker(Bits<T> offsets, Index low, Index high)
      : offsets_(offsets - static_cast<Offset>(low)),
        low_(low),
        last_((high - low) / kWidth<T> * kWidth<T>),
        last_lanes_(bit_range(0, high - low - last_ + 1)) {}

  // For the first `count` lanes.
  SPECCONV_INLINE static Picker evenly(Index stride, Index count) {
    const Bits<T> lanes = lane_numbers<T>() & lanes_of<T>(bit_range(0, count));
    const Index end = (count - 1) * stride;
    return {lanes * static_cast<Offset>(stride), lesser<Index>(end, 0), greater<Index>(end, 0)};
  }

  template <class S>
  SPECCONV_INLINE Vec<T> get(const S* from) const {
    return get<1>(from, 0)[0];
  }

  // From each of a few rows, which share the work on the offsets.
  template <int kRows, class S>
  SPECCONV_INLINE Abreast<T, kRows> get(const S* from, Index row_stride) const {
    using All = Abreast<T, kRows>;
    from += low_;
    if constexpr (kCanPermute<T>) {
      if (last_ < kMostLoads * kWidth<T>) {
        // Each pair of loads takes the lanes that lie in it or before.
        const Index start = last_ & -(2 * kWidth<T>);
        const S* pair = from + start;
        const auto at = [&](int row) SPECCONV_INLINE_LAMBDA { return pair + row * row_stride; };
        All result = start == last_
                         ? All::of([&](int row) SPECCONV_INLINE_LAMBDA {
                             return permute<T>(Stored<S>::get(at(row), last_lanes_), offsets_);
                           })
                         : All::of([&](int row) SPECCONV_INLINE_LAMBDA {
                             return from_pair(Stored<S>::get(at(row)),
                                              Stored<S>::get(at(row) + kWidth<T>, last_lanes_));
                           });
        for (Bits<T> past = offsets_ - static_cast<Offset>(start); pair != from;
             past += 2 * kLanes<T>) {
          pair -= 2 * kWidth<T>;
          result = All::of([&](int row) SPECCONV_INLINE_LAMBDA {
            const Vec<T> part =
                from_pair(Stored<S>::get(at(row)), Stored<S>::get(at(row) + kWidth<T>));
            return choose(past < 0, part, result[row]);
          });
        }
        return result;
      }
    }
    return All::of(
        [&](int row) SPECCONV_INLINE_LAMBDA { return gather(from + row * row_stride, offsets_); });
  }

 private:
  // Inlined, its addresses would take the registers of the loop around it.
  template <class S>
  [[gnu::noinline]] static Vec<T> gather(const S* from, Bits<T> offsets) {
    Vec<T> result{};
    SPECCONV_UNROLL
    for (int i = 0; i < kLanes<T>; ++i) result[i] = Stored<S>::get_one(from + offsets[i]);
    return result;
  }

  // Only the lowest bits of each offset count.
  SPECCONV_INLINE Vec<T> from_pair(Vec<T> first, Vec<T> second) const {
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4)
      return _mm512_permutex2var_ps(first, __builtin_bit_cast(__m512i, offsets_), second);
#endif
    return choose((offsets_ & kLanes<T>) == 0, permute<T>(first, offsets_),
                  permute<T>(second, offsets_));
  }

  Bits<T> offsets_;
  Index low_, last_;  // where the first load starts, and from there the last
  unsigned last_lanes_;
};

}  // namespace specconv::kernels::SPECCONV_ISA::strided
