// The operands of the products that read bfloat16.
#pragma once

#include "kernels/epilogue/vectors.hpp"
#include "kernels/narrow/pairs.hpp"
#include "kernels/products/contraction.hpp"
#include "kernels/products/placed.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// A product of two complex numbers is two products of pairs. The second takes the right operand
// times i, which a whole column of sums shares.
struct PairedComplex : AlgebraBase<float, 1, 2> {
  static constexpr int kMultiplications = 2;

  SPECCONV_INLINE static void add_product(Sum& sum, Value a, Value b) {
    const Words parts = words_of(b.part[0]);
    const Vec<float> turned = floats_of((parts << 16 | parts >> 16) ^ 0x8000);
    sum.part[0] = add_pair_products(sum.part[0], a.part[0], b.part[0]);
    sum.part[1] = add_pair_products(sum.part[1], a.part[0], turned);
  }
};

template <class RightType>
struct NarrowOperands : PlainOperands<float> {
  using Left = Bfloat16;
  using Right = RightType;
  static constexpr bool kWritesEitherType = true;
};

struct PairOperands : NarrowOperands<float> {
  SPECCONV_INLINE static Vec<float> broadcast(const Bfloat16* from) {
    unsigned pair;
    __builtin_memcpy(&pair, from, sizeof pair);
    return floats_of(Words{} + pair);
  }
  SPECCONV_INLINE static Vec<float> add_product(Vec<float> sum, Vec<float> a, Vec<float> b) {
    return add_pair_products(sum, a, b);
  }
};

template <class S>
void copy_as_pairs(const StripCopy<float>& given) {
  constexpr Index kRowsAhead = 4;
  const auto [first, rows, count, columns, width, strips, strip_stride, type] = given;
  const auto row = [=, first = typed<S>(first), rows = rows, last = count - 1](Index r) {
    return first + rows[lesser(r, last)];
  };
  for (Index r = 0; r < count; r += 2) {
    const S *const even = row(r), *const odd = row(r + 1);
    const S* const upcoming[] = {row(r + kRowsAhead), row(r + kRowsAhead + 1)};
    const Words kept = Words{} + (r + 1 < count ? 0xFFFFFFFF : 0xFFFF);
    float* to = strips + r / 2 * width;
    for (Index c = 0; c < columns; c += width, to += strip_stride) {
      for_vectors<float>(
          {0, lesser(width, columns - c)}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
            for (const S* ahead : upcoming) __builtin_prefetch(ahead + c + i);
            const Vec<float> a = access.get(even + c + i), b = access.get(odd + c + i);
            const Vec<float> pairs = sizeof(S) == 2 ? paired_exactly(a, b) : paired(a, b);
            store(to + i, floats_of(words_of(pairs) & kept));
          });
    }
  }
}

constexpr PlacedKernel<float> placed_pairs() {
  constexpr int kPanel = kModelsPairs ? 2 : 4;
  auto kernel = PlacedBlocks < float, Spread::kScalar, kPanel, kModelsPairs ? 4 : 24,
       PairOperands > ::kernel();
  kernel.copy = [](const StripCopy<float>& copy) {
    copy.from_type == SC_BFLOAT16 ? copy_as_pairs<Bfloat16>(copy) : copy_as_pairs<float>(copy);
  };
  return kernel;
}

template <Spread kSpread, class Right>
constexpr PlacedKernel<float> placed_groups() {
  if constexpr (kSpread == Spread::kVector) {
    return PlacedBlocks<float, kSpread, (kModelsPairs ? 2 : 4), (kModelsPairs ? 4 : 20),
                        NarrowOperands<Right>>::kernel();
  } else if constexpr (kCanPermute<Computed<Right>>) {
    return PlacedBlocks<float, kSpread, 2, 12, NarrowOperands<Right>>::kernel();
  } else {
    return {};
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA
