// How a product in place finishes a block of sums, and stores it.
#pragma once

#include "kernels/epilogue/activation.hpp"
#include "kernels/in_place.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// Scalar code is for devices with little flash, and nothing to prefetch into.
inline constexpr bool kIsSmall = kVectorBytes == 0;

template <int kCount, class Body>
SPECCONV_INLINE void unrolled(const Body& body) {
  SPECCONV_UNROLL
  for (int i = 0; i < kCount; ++i) body(i);
}

// Calls body(0), body(1) and so on, up to the lesser of kMost and `count`.
template <int kMost, class Body>
SPECCONV_INLINE void unrolled_up_to(Index count, const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) SPECCONV_INLINE_LAMBDA {
    (void)((__builtin_expect(kIndex < count, 1) &&
            (body(std::integral_constant<int, kIndex>{}), true)) &&
           ...);
  }
  (std::make_integer_sequence<int, kMost>{});
}

// Hides where a pointer came from. Otherwise the compiler works out every address of a block ahead
// of its loop, and parks them in vector registers, from which they return only after the products.
template <class Word>
SPECCONV_INLINE Word opaque(Word word) {
  asm volatile("" : "+r"(word));
  return word;
}

// Reads and writes vector v of a row, whose first kWhole vectors are whole.
template <class T, int kWhole>
struct RowAccess {
  static constexpr int kWholeVectors = kWhole;

  PartVector<T> part;

  template <class S>
  SPECCONV_INLINE Vec<T> get(const S* row, int v) const {
    row += v * kLanes<T>;
    if (v < kWhole) return Stored<S>::get(row);
    if constexpr (kVectorBytes != 16 || !std::is_same_v<S, T>) {
      return part.get(row);
    } else {
      // There are no masked loads. Lanes past the end are never stored, so they repeat the last.
      const int last = 31 - __builtin_clz(part.bits);
      Vec<T> vector = splat(row[last]);
      unrolled<kLanes<T> - 2>([&](int i)
                                  SPECCONV_INLINE_LAMBDA { vector[i] = row[lesser(i, last)]; });
      return vector;
    }
  }
  template <class S>
  SPECCONV_INLINE void put(S* row, int v, Vec<T> vector) const {
    row += v * kLanes<T>;
    v < kWhole ? Stored<S>::put(row, vector) : part.put(row, vector);
  }
};

template <int kVectors, class S>
SPECCONV_INLINE void prefetch_row(const S* row) {
  constexpr Index kWidth = kLanes<Computed<S>>;
  unrolled<kVectors>([&](int v) SPECCONV_INLINE_LAMBDA {
    if (v * kWidth * sizeof(S) % kCacheLineBytes == 0) __builtin_prefetch(row + v * kWidth);
  });
}

// A product, with what all its blocks need of its epilogue.
template <class T>
struct Finishing : PlacedProduct<T> {
  SPECCONV_INLINE explicit Finishing(const PlacedProduct<T>& p)
      : PlacedProduct<T>(p), e(p.epilogue != nullptr ? *p.epilogue : Epilogue<T>{}) {}

  Epilogue<T> e;
  Clipping<T> clip{e};
  HardSwish<T> hard_swish{e};
};

// Where a block's results go.
struct BlockPlace {
  Index row, column;  // of the first, in the product
  Index out;          // added to each row's offset, for the residual too
  Index rows;         // that are in use
};

template <class T, int kRows, int kVectors>
struct BlockSums {
  Vec<T> of[kRows][kVectors];

  template <class Body>
  SPECCONV_INLINE void each(const Body& body) {
    unrolled<kRows>([&](int r) SPECCONV_INLINE_LAMBDA {
      unrolled<kVectors>([&](int v) SPECCONV_INLINE_LAMBDA { body(of[r][v], r, v); });
    });
  }

  SPECCONV_INLINE void clear() {
    each([](Vec<T>& sum, int, int) SPECCONV_INLINE_LAMBDA { sum = Vec<T>{}; });
  }

  // Calls body(row r of a tensor that is laid out like the results, r).
  template <class S, class Body>
  SPECCONV_INLINE static void for_rows(S* tensor, const Finishing<T>& p, BlockPlace at,
                                       const Body& body) {
    tensor = opaque(tensor + at.out);
    const Index* const offsets = opaque(p.out_rows + at.row);
    unrolled_up_to<kRows>(at.rows,
                          [&](int r) SPECCONV_INLINE_LAMBDA { body(tensor + offsets[r], r); });
  }

  template <class S>
  SPECCONV_INLINE static void prefetch(const Finishing<T>& p, BlockPlace at) {
    const auto fetch = [&](const void* tensor) SPECCONV_INLINE_LAMBDA {
      for_rows(typed<S>(tensor) + p.ahead.out, p, at,
               [](const S* row, int) SPECCONV_INLINE_LAMBDA { prefetch_row<kVectors>(row); });
    };
    if (kIsSmall || p.ahead.skips_out) return;
    fetch(p.out);
    if (p.e.residual != nullptr) fetch(p.e.residual);
  }

  // The results and the residual have the type S.
  template <class S, class Access>
  SPECCONV_INLINE void finish(const Finishing<T>& p, BlockPlace at, Access access) {
    const auto add = [&](const void* tensor) SPECCONV_INLINE_LAMBDA {
      for_rows(typed<S>(tensor), p, at, [&](const S* row, int r) SPECCONV_INLINE_LAMBDA {
        unrolled<kVectors>([&](int v) SPECCONV_INLINE_LAMBDA { of[r][v] += access.get(row, v); });
      });
    };
    // Only AVX-512 stores part of a vector in one instruction. Others share one loop for that.
    constexpr int kAtOnce = kVectorBytes == 64 ? kVectors : lesser(Access::kWholeVectors, kVectors);
    [[maybe_unused]] Vec<T> tails[kRows];
    const auto put = [&](const auto activate) SPECCONV_INLINE_LAMBDA {
      for_rows(typed<S>(p.out), p, at, [&](S* row, int r) SPECCONV_INLINE_LAMBDA {
        unrolled<kAtOnce>([&](int v)
                              SPECCONV_INLINE_LAMBDA { access.put(row, v, activate(of[r][v])); });
        if constexpr (kAtOnce < kVectors) tails[r] = activate(of[r][kAtOnce]);
      });
    };
    if (p.accumulate) add(p.out);
    if (p.epilogue != nullptr) scale(p, at, access);
    if (p.e.residual != nullptr) add(p.e.residual);
    if (!kIsSmall && Clipping<T>::covers(p.e.activation)) {
      put(p.clip);
    } else if (!kIsSmall && HardSwish<T>::covers(p.e.activation)) {
      put(p.hard_swish);
    } else {
      if (p.e.activation != SC_ACTIVATION_NONE) activate_in_memory(p.e, at.rows);
      put(NoActivation<T>(p.e));
    }
    for (Index r = 0; kAtOnce < kVectors && r < opaque(at.rows); ++r)
      access.put(typed<S>(p.out) + at.out + p.out_rows[at.row + r], kAtOnce, tails[r]);
  }

 private:
  SPECCONV_INLINE void activate_in_memory(const Epilogue<T>& e, Index rows) {
    Vec<T> spilled[kRows * kVectors];
    each([&](Vec<T>& sum, int r, int v)
             SPECCONV_INLINE_LAMBDA { spilled[r * kVectors + v] = sum; });
    activate_vectors<T>(reinterpret_cast<T*>(spilled), rows * kVectors, e);
    each([&](Vec<T>& sum, int r, int v)
             SPECCONV_INLINE_LAMBDA { sum = spilled[r * kVectors + v]; });
  }

  template <class Access>
  SPECCONV_INLINE void scale(const Finishing<T>& p, BlockPlace at, Access access) {
    const T *const scales = p.e.scale, *const biases = p.e.bias;
    if (p.rows_are_channels) {
      return unrolled<kRows>([&](int r) SPECCONV_INLINE_LAMBDA {
        const T scale = scales != nullptr ? scales[at.row + r] : 1;
        const T bias = biases != nullptr ? biases[at.row + r] : 0;
        unrolled<kVectors>([&](int v)
                               SPECCONV_INLINE_LAMBDA { of[r][v] = of[r][v] * scale + bias; });
      });
    }
    unrolled<kVectors>([&](int v) SPECCONV_INLINE_LAMBDA {
      const Vec<T> scale = scales != nullptr ? access.get(scales + at.column, v) : splat(T(1));
      const Vec<T> bias = biases != nullptr ? access.get(biases + at.column, v) : Vec<T>{};
      unrolled<kRows>([&](int r) SPECCONV_INLINE_LAMBDA { of[r][v] = of[r][v] * scale + bias; });
    });
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA
