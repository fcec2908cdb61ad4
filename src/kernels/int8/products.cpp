// The operands with which the in-place product multiplies integers.
#include "kernels/int8_products.hpp"
#include "kernels/products/integer_pairs.hpp"
#include "kernels/products/placed.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <>
struct PartVector<unsigned> : WholeVector<unsigned> {
  SPECCONV_INLINE PartVector(unsigned) {}
};

template <int kWhole>
struct RowAccess<unsigned, kWhole> {
  PartVector<unsigned> part;

  SPECCONV_INLINE Words get(const unsigned* row, int v) const {
    return load(row + v * kLanes<unsigned>);
  }
};

template <>
struct Finishing<unsigned> : PlacedProduct<unsigned> {
  SPECCONV_INLINE explicit Finishing(const PlacedProduct<unsigned>& p) : PlacedProduct(p) {}
};

// Sums of integers stay in the L1 cache until Int8Kernels::finish takes them.
template <int kRows, int kVectors>
struct BlockSums<unsigned, kRows, kVectors> {
  Words of[kRows][kVectors];

  template <class Body>
  SPECCONV_INLINE void each(const Body& body) {
    unrolled<kRows>([&](int r) SPECCONV_INLINE_LAMBDA {
      unrolled<kVectors>([&](int v) SPECCONV_INLINE_LAMBDA { body(of[r][v], r, v); });
    });
  }

  SPECCONV_INLINE void clear() {
    each([](Words& sum, int, int) SPECCONV_INLINE_LAMBDA { sum = Words{}; });
  }

  template <class S>
  SPECCONV_INLINE static void prefetch(const Finishing<unsigned>&, BlockPlace) {}

  template <class S, class Access>
  SPECCONV_INLINE void finish(const Finishing<unsigned>& p, BlockPlace at, Access) {
    S* const out = typed<S>(p.out) + at.out;
    const Index* const offsets = p.out_rows + at.row;
    S* row = nullptr;
    each([&](Words& sum, int r, int v) SPECCONV_INLINE_LAMBDA {
      if (v == 0) row = out + offsets[r];
      store(row + v * kLanes<S>, sum);
    });
  }
};

namespace {

SPECCONV_INLINE Words add_pairs(Words sum, Words a, Words b) {
#if defined(__x86_64__)
  add_integer_pairs(sum, a, b);
#else
  const auto high = [](Words pairs) SPECCONV_INLINE_LAMBDA {
    return __builtin_bit_cast(Words, __builtin_bit_cast(Bits<float>, pairs) >> 16);
  };
  sum += high(a) * high(b) + high(a << 16) * high(b << 16);
#endif
  return sum;
}

// Without VNNI, the even and the odd bytes become pairs. vpmaddubsw would saturate.
SPECCONV_INLINE Words add_quads(Words sum, Words a, Words b) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
  using Signed [[gnu::vector_size(sizeof(Words))]] = std::int16_t;
  using Unsigned [[gnu::vector_size(sizeof(Words))]] = std::uint16_t;
  const auto left = __builtin_bit_cast(Unsigned, a), right = __builtin_bit_cast(Unsigned, b);
  const auto add = [&](Unsigned low_bytes, Unsigned high_bytes) SPECCONV_INLINE_LAMBDA {
    sum = add_pairs(sum, __builtin_bit_cast(Words, low_bytes),
                    __builtin_bit_cast(Words, __builtin_bit_cast(Signed, high_bytes) >> 8));
  };
  add(left & 0xFF, right << 8);
  add(left >> 8, right);
#endif
  return sum;
}

template <class LeftType, Words (*kAdd)(Words, Words, Words)>
struct IntegerOperands : PlainOperands<unsigned> {
  using Left = LeftType;

  SPECCONV_INLINE static Words broadcast(const Left* from) {
    unsigned lane;
    __builtin_memcpy(&lane, from, sizeof lane);
    return splat(lane);
  }
  SPECCONV_INLINE static Words add_product(Words sum, Words a, Words b) { return kAdd(sum, a, b); }
};

template <Spread kSpread, int kPanel, int kSums, class Left, Words (*kAdd)(Words, Words, Words)>
constexpr PlacedKernel<unsigned> product() {
  auto kernel =
      PlacedBlocks<unsigned, kSpread, kPanel, kSums, IntegerOperands<Left, kAdd>>::kernel();
  kernel.copy = nullptr;
  return kernel;
}

// Without VNNI, the operands' halves and the products take registers too.
constexpr int kPanel = !kHasVnni ? 2 : kRegisters == 32 ? 4 : 3;
constexpr int kSums = kHasVnni ? kRegisters * 3 / 4 : 8;

constexpr Int8Products all_products() {
  Int8Products all{product<Spread::kScalar, kPanel, kSums, std::uint8_t, add_quads>(),
                   product<Spread::kVector, kPanel, kSums * 2 / 3, unsigned, add_quads>(),
                   {},
                   kHasVnni ? 0.5 : 1.6,
                   kHasVnni ? 0.5 : 0.7};
  if (!kIsSmall) all.pairs = product<Spread::kScalar, kPanel, kSums, unsigned, add_pairs>();
  return all;
}

}  // namespace

extern constinit const Int8Products kInt8Products = all_products();

}  // namespace specconv::kernels::SPECCONV_ISA
