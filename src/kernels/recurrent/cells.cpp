// The products and the gates of an LSTM and of a GRU.
#include "kernels/products/dots.hpp"
#include "kernels/recurrent.hpp"
#include "kernels/strided/functions.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using strided::choose;
using strided::evaluate;

// For DotBlocks, with a column for each sample.
template <class T>
struct States {
  StateProducts<T> p;

  SPECCONV_INLINE Index rows() const { return p.rows; }
  SPECCONV_INLINE Index columns() const { return p.samples; }
  SPECCONV_INLINE const T* row(Index r) const { return p.weights + r * p.weight_stride; }
  SPECCONV_INLINE const T* column(Index s) const { return p.states + s * p.state_stride; }
  template <class Body>
  SPECCONV_INLINE void for_each_run(const Body& body) const {
    body(0, 0, p.depth);
  }
  SPECCONV_INLINE void put(Index s, Index first, const T* sums, Index count) const {
    __builtin_memcpy(p.out + s * p.out_stride + first, sums, count * sizeof(T));
  }
};

template <class T>
void multiply(const StateProducts<T>& products) {
  DotBlocks<T, States<T>>::multiply({products});
}

template <class T>
[[gnu::noinline]] Vec<T> rare_function(const GateFunction& f, Vec<T> x) {
  const auto alpha = static_cast<T>(f.alpha), beta = static_cast<T>(f.beta);
  const Function attributes{Unary::kNone, f.alpha, f.beta};
  switch (f.kind) {
    case GateFunction::kRelu:
      return choose(x < 0, Vec<T>{}, x);
    case GateFunction::kAffine:
      return alpha * x + beta;
    case GateFunction::kLeakyRelu:
      return evaluate<Unary::kLeakyRelu>(x, attributes);
    case GateFunction::kThresholdedRelu:
      return choose(x <= alpha, Vec<T>{}, x);
    case GateFunction::kScaledTanh:
      return alpha * hyperbolic_tangent<T>(beta * x);
    case GateFunction::kHardSigmoid:
      return evaluate<Unary::kHardSigmoid>(x, attributes);
    case GateFunction::kElu:
      return evaluate<Unary::kElu>(x, attributes);
    case GateFunction::kSoftsign:
      return x / (1 + absolute<T>(x));
    default:
      return strided::softplus(x);
  }
}

// A step is a long chain of short formulas, so several vectors of units go through it together.
template <class T>
struct Several : Abreast<T, kMostAbreast> {
  template <class Step>
  SPECCONV_INLINE static Several of(const Step& step) {
    return {Abreast<T, kMostAbreast>::of(step)};
  }
  SPECCONV_INLINE Several operator+(const Several& other) const {
    return of([&](int i) SPECCONV_INLINE_LAMBDA { return (*this)[i] + other[i]; });
  }
  SPECCONV_INLINE Several operator*(const Several& other) const {
    return of([&](int i) SPECCONV_INLINE_LAMBDA { return (*this)[i] * other[i]; });
  }
  SPECCONV_INLINE Several complement() const {
    return of([&](int i) SPECCONV_INLINE_LAMBDA { return 1 - (*this)[i]; });
  }
};

template <class T>
[[gnu::noinline]] Several<T> activate(const GateFunction& f, const Several<T>& x) {
  if (f.kind == GateFunction::kTanh)
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return hyperbolic_tangent<T>(x[i]); });
  if (f.kind != GateFunction::kSigmoid)
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return rare_function<T>(f, x[i]); });
  if constexpr (sizeof(T) == 4) {
    const auto divisor = sigmoid_divisor(x);
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return 1 / divisor[i]; });
  } else {
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return sigmoid<T>(x[i]); });
  }
}

// Those of a step's units that go together, from the first on.
template <class T>
class Units {
 public:
  static constexpr Index kCount = kMostAbreast * kLanes<T>;

  SPECCONV_INLINE Units(const Cell& cell, const CellStep<T>& step, Index first)
      : step_(step), clip_(static_cast<T>(cell.clip)), first_(first) {
    SPECCONV_UNROLL
    for (int i = 0; i < kMostAbreast; ++i) {
      const Index left = step.units.end - first - i * kLanes<T>;
      lanes_[i] = bit_range(0, clamped<Index>(left, 0, kLanes<T>));
      offsets_[i] = left > 0 ? i * kLanes<T> : 0;
    }
  }

  SPECCONV_INLINE Several<T> get(const T* rows, int gate = 0) const {
    const T* const from = rows + gate * step_.gate_stride + first_;
    return Several<T>::of(
        [&](int i) SPECCONV_INLINE_LAMBDA { return load_lanes(from + offsets_[i], lanes_[i]); });
  }
  SPECCONV_INLINE void put(T* row, const Several<T>& values) const {
    SPECCONV_UNROLL
    for (int i = 0; i < kMostAbreast; ++i)
      store_lanes(row + first_ + offsets_[i], values[i], lanes_[i]);
  }

  SPECCONV_INLINE Several<T> recurrent_sum(int gate) const {
    const Several<T> product = get(step_.from_state, gate);
    return step_.bias != nullptr ? product + get(step_.bias, gate) : product;
  }
  SPECCONV_INLINE Several<T> open(const GateFunction& f, int gate,
                                  const Several<T>& recurrent) const {
    const Several<T> sum = get(step_.from_input, gate) + recurrent;
    return activate(f, sum.of([&](int i) SPECCONV_INLINE_LAMBDA {
      return strided::clip_to(sum[i], -clip_, clip_);
    }));
  }
  SPECCONV_INLINE Several<T> open(const GateFunction& f, int gate) const {
    return open(f, gate, recurrent_sum(gate));
  }
  SPECCONV_INLINE void finish(const Several<T>& state) const {
    put(step_.next_state, state);
    put(step_.out, state);
  }

 private:
  const CellStep<T>& step_;
  T clip_;
  Index first_;
  unsigned lanes_[kMostAbreast];
  Index offsets_[kMostAbreast];
};

template <class T, class Body>
SPECCONV_INLINE void for_units(const Cell& cell, const CellStep<T>& step, const Body& body) {
  for (Index first = step.units.begin; first < step.units.end; first += Units<T>::kCount)
    body(Units<T>(cell, step, first));
}

template <class T>
void lstm(const Cell& cell, const CellStep<T>& step) {
  enum Gate { kInput, kOutput, kForget, kCandidate };
  for_units(cell, step, [&](const Units<T>& units) SPECCONV_INLINE_LAMBDA {
    const auto open = [&](Gate gate, const Several<T>& memory) SPECCONV_INLINE_LAMBDA {
      Several<T> sum = units.recurrent_sum(gate);
      if (step.peepholes != nullptr) sum = sum + units.get(step.peepholes, gate) * memory;
      return units.open(cell.gate, gate, sum);
    };
    const Several<T> old = units.get(step.memory), taken = open(kInput, old);
    const Several<T> kept = cell.couples_gates ? taken.complement() : open(kForget, old);
    const Several<T> memory = kept * old + taken * units.open(cell.candidate, kCandidate);
    units.put(step.memory, memory);
    units.finish(open(kOutput, memory) * activate(cell.output, memory));
  });
}

enum GruGate { kUpdate, kReset, kHidden };

template <class T>
void reset_gru(const Cell& cell, const CellStep<T>& step) {
  for_units(cell, step, [&](const Units<T>& units) SPECCONV_INLINE_LAMBDA {
    units.put(step.memory, units.open(cell.gate, kReset) * units.get(step.state));
  });
}

template <class T>
void gru(const Cell& cell, const CellStep<T>& step) {
  for_units(cell, step, [&](const Units<T>& units) SPECCONV_INLINE_LAMBDA {
    Several<T> sum = units.recurrent_sum(kHidden);
    if (cell.resets_product) sum = sum * units.open(cell.gate, kReset);
    const Several<T> kept = units.open(cell.gate, kUpdate);
    units.finish(kept.complement() * units.open(cell.candidate, kHidden, sum) +
                 kept * units.get(step.state));
  });
}

}  // namespace

template <class T>
const RecurrentKernels<T>& recurrent_table() {
  static constexpr RecurrentKernels<T> kTable = {multiply<T>, lstm<T>, reset_gru<T>, gru<T>};
  return kTable;
}
template const RecurrentKernels<float>& recurrent_table();
template const RecurrentKernels<double>& recurrent_table();

}  // namespace specconv::kernels::SPECCONV_ISA
