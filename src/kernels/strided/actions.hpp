// What each action of instructions.hpp does to an accumulator of one vector from each of some rows.
#pragma once

#include "kernels/strided/reductions.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// Enough to pay for an instruction's dispatch and a sum's widening, and few enough for 16
// registers.
inline constexpr int kRowsAtOnce = kLanes<float> > 1 ? 8 : 1;

template <int kCount, class Body>
SPECCONV_INLINE void for_rows(const Body& body) {
  SPECCONV_UNROLL
  for (int r = 0; r < kCount; ++r) body(r);
}

// Some rows of an operand, from one column on.
template <class T, class Access>
struct RowsInMemory {
  std::byte* first;
  Index row_bytes;
  Access access;

  template <class S = T>
  SPECCONV_INLINE S* at(int r) const {
    return reinterpret_cast<S*>(first + r * row_bytes);
  }
  SPECCONV_INLINE Vec<T> get(int r) const { return access.get(at(r)); }
  SPECCONV_INLINE void put(int r, Vec<T> vector) const { access.put(at(r), vector); }
};

// An operand that is the same in every row, such as a scale for each channel.
template <class T>
struct SameRows {
  Vec<T> vector;

  SPECCONV_INLINE Vec<T> get(int) const { return vector; }
};

template <int kCount, class V>
SPECCONV_INLINE V sum_in_pairs(const V* x) {
  if constexpr (kCount == 1) {
    return *x;
  } else {
    return sum_in_pairs<kCount / 2>(x) + sum_in_pairs<kCount / 2>(x + kCount / 2);
  }
}

template <Unary kKind, class T, int kCount>
SPECCONV_INLINE void evaluate_rows(Vec<T> (&x)[kCount], const Function& function = {}) {
  constexpr int kAbreast = lesser(kCount, kMostAbreast);
  for_rows<kCount / kAbreast>([&](int part) SPECCONV_INLINE_LAMBDA {
    Vec<T>* const own = x + part * kAbreast;
    const auto y = evaluate_all<kKind>(
        Abreast<T, kAbreast>::of([&](int r) SPECCONV_INLINE_LAMBDA { return own[r]; }), function);
    for_rows<kAbreast>([&](int r) SPECCONV_INLINE_LAMBDA { own[r] = y[r]; });
  });
}

// Any action but a formula or a function.
template <Action kAction, class T, int kCount, class A, class B = SameRows<T>>
SPECCONV_INLINE void perform(Vec<T> (&x)[kCount], const A& a, [[maybe_unused]] const B& b = B()) {
  if constexpr (kAction == Action::kSum) {
    add_widened<T>(a.template at<double>(0), a.access.keep(sum_in_pairs<kCount>(x)));
  }
  for_rows<kCount>([&]([[maybe_unused]] int r) SPECCONV_INLINE_LAMBDA {
    if constexpr (kAction == Action::kLoad) x[r] = a.get(r);
    if constexpr (kAction == Action::kLoadRepeated) x[r] = splat(*a.at(r));
    if constexpr (kAction == Action::kStore) a.put(r, x[r]);
    if constexpr (kAction == Action::kLoadNarrow && sizeof(T) == 4)
      x[r] = a.access.get(a.template at<Bfloat16>(r));
    if constexpr (kAction == Action::kStoreNarrow && sizeof(T) == 4)
      a.access.put(a.template at<Bfloat16>(r), x[r]);
    if constexpr (kAction == Action::kAdd) x[r] += a.get(r);
    if constexpr (kAction == Action::kSub) x[r] -= a.get(r);
    if constexpr (kAction == Action::kMul) x[r] *= a.get(r);
    if constexpr (kAction == Action::kDiv) x[r] /= a.get(r);
    if constexpr (kAction == Action::kMax) x[r] = maximum(x[r], a.get(r));
    if constexpr (kAction == Action::kMin) x[r] = minimum(x[r], a.get(r));
    if constexpr (kAction == Action::kGate) x[r] = combine<Binary::kGate>(x[r], a.get(r));
    if constexpr (kAction == Action::kMultiplyAdd) x[r] = x[r] * a.get(r) + b.get(r);
    if constexpr (kAction == Action::kAddProduct) x[r] = a.get(r) * b.get(r) + x[r];
  });
}

template <Action kAction, class T, int kCount>
SPECCONV_INLINE void apply(Vec<T> (&x)[kCount], [[maybe_unused]] const Formula* formula) {
  if constexpr (kAction == Action::kSquare)
    for_rows<kCount>([&](int r) SPECCONV_INLINE_LAMBDA { x[r] *= x[r]; });
  if constexpr (kAction == Action::kClip) evaluate_rows<Unary::kClip, T>(x, formula->function);
  if constexpr (kAction == Action::kSwish) evaluate_rows<Unary::kSwish, T>(x);
  if constexpr (kAction == Action::kSwishSlope) evaluate_rows<Unary::kSwishSlope, T>(x);
  if constexpr (kAction == Action::kHardSwish) evaluate_rows<Unary::kHardSwish, T>(x);
  if constexpr (kAction == Action::kHardSwishSlope) evaluate_rows<Unary::kHardSwishSlope, T>(x);
  if constexpr (kAction == Action::kGelu) evaluate_rows<Unary::kGelu, T>(x);
  if constexpr (kAction == Action::kGeluSlope) evaluate_rows<Unary::kGeluSlope, T>(x);
}

// Prefetches the operands that have rows of their own: the CPU does not foresee rows read abreast.
// Rows without gaps are fetched in the order of their addresses, in which memory is quickest.
class Streams {
 public:
  Streams(std::span<const OperandRows> operands, Index columns) {
    for (const OperandRows& rows : operands) {
      if (rows.row_bytes != 0 && rows.column_bytes != 0 && !rows.is_cached) add(rows, columns);
    }
  }

  template <class T>
  SPECCONV_INLINE void prefetch(Index row, Index column) const {
    if (kLanes<T> * sizeof(T) < kCacheLineBytes && column * sizeof(T) % kCacheLineBytes != 0)
      return;
    for (int i = 0; i < count_; ++i) {
      for_rows<kRowsAtOnce>(
          [first = ahead_[i].rows.at(row, column), step = ahead_[i].step_bytes](int r)
              SPECCONV_INLINE_LAMBDA { __builtin_prefetch(first + r * step, 0, 2); });
    }
  }

 private:
  struct Stream {
    OperandRows rows;
    Index step_bytes;  // between the lines that are fetched at once
  };

  void add(OperandRows rows, Index columns) {
    constexpr Index kBytesAhead = 4096, kLongRowBytes = 8192, kBytesAheadInRow = 512;
    const Index bytes = columns * rows.column_bytes;
    const bool is_long = bytes >= kLongRowBytes;
    rows.data += is_long
                     ? kBytesAheadInRow
                     : round_up<Index>(ceil_div(kBytesAhead, bytes), kRowsAtOnce) * rows.row_bytes;
    for (int i = 0; i < count_; ++i) {
      if (ahead_[i].rows.data == rows.data) return;
    }
    if (is_long || rows.row_bytes != bytes) {
      ahead_[count_++] = {rows, rows.row_bytes};
    } else {
      ahead_[count_++] = {{rows.data, bytes, kRowsAtOnce * rows.column_bytes}, kCacheLineBytes};
    }
  }

  Stream ahead_[kMostGivenOperands];
  int count_ = 0;
};

}  // namespace specconv::kernels::SPECCONV_ISA::strided
