// The epilogue's activations, for the kernels that store results.
#pragma once

#include <limits>

#include "kernels/elementary.hpp"
#include "kernels/epilogue.hpp"
#include "kernels/epilogue/abreast.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
SPECCONV_INLINE Vec<T> clip(Vec<T> x, Vec<T> low, Vec<T> high) {
#if defined(__AVX512F__)
  // These give their second operand if either is NaN.
  if constexpr (sizeof(T) == 4)
    return _mm512_maskz_min_ps(0xFFFF, high, _mm512_maskz_max_ps(0xFFFF, low, x));
  else
    return _mm512_maskz_min_pd(0xFF, high, _mm512_maskz_max_pd(0xFF, low, x));
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4)
    return _mm256_min_ps(high, _mm256_max_ps(low, x));
  else
    return _mm256_min_pd(high, _mm256_max_pd(low, x));
#else
  x = blend<T>(x < low, low, x);
  return blend<T>(x > high, high, x);
#endif
}

// ReLU and clipping, which are cheap enough to inline for each register of a block. For any other
// activation, it changes nothing.
template <class T>
struct Clipping {
  SPECCONV_INLINE static bool covers(sc_activation activation) {
    return activation == SC_ACTIVATION_RELU || activation == SC_ACTIVATION_CLIP;
  }

  SPECCONV_INLINE explicit Clipping(const Epilogue<T>& epilogue) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    const sc_activation activation = epilogue.activation;
    const T floor = activation == SC_ACTIVATION_RELU ? 0 : -kInfinity;
    low = splat(activation == SC_ACTIVATION_CLIP ? epilogue.low : floor);
    high = splat(activation == SC_ACTIVATION_CLIP ? epilogue.high : kInfinity);
  }

  SPECCONV_INLINE Vec<T> operator()(Vec<T> x) const { return clip<T>(x, low, high); }

  Vec<T> low, high;
};

// 1 + exp(-x), but infinite below -40, where products of a quotient could be subnormal, and slow.
template <int kCount>
SPECCONV_INLINE Abreast<float, kCount> sigmoid_divisor(const Abreast<float, kCount>& x) {
  const auto bounded = x.of(
      [&](int i) SPECCONV_INLINE_LAMBDA { return clip<float>(x[i], splat(-40.2F), splat(30.0F)); });
  return two_to_the(bounded, static_cast<float>(-1 / kLn2), 1);
}

template <class T, int kCount>
SPECCONV_INLINE Abreast<T, kCount> silu(const Abreast<T, kCount>& x) {
  using All = Abreast<T, kCount>;
  if constexpr (sizeof(T) == 4) {
    const All divisor = sigmoid_divisor(x);
    return All::of([&](int i) SPECCONV_INLINE_LAMBDA { return x[i] / divisor[i]; });
  } else {
    return All::of([&](int i) SPECCONV_INLINE_LAMBDA { return x[i] * sigmoid<T>(x[i]); });
  }
}

// Like Clipping, each of these is made from an epilogue, and is then a function of a vector.
template <class T>
struct NoActivation {
  SPECCONV_INLINE explicit NoActivation(const Epilogue<T>&) {}
  SPECCONV_INLINE Vec<T> operator()(Vec<T> x) const { return x; }
};

template <class T>
struct LeakyRelu {
  SPECCONV_INLINE explicit LeakyRelu(const Epilogue<T>& epilogue) : slope(epilogue.slope) {}
  SPECCONV_INLINE Vec<T> operator()(Vec<T> x) const { return blend<T>(x < 0, x * slope, x); }

  T slope;
};

// Scaling and shifting it takes no further operation. Adding -0 changes no number, not even a zero.
template <class T>
struct HardSwish {
  SPECCONV_INLINE static bool covers(sc_activation activation) {
    return activation == SC_ACTIVATION_HARD_SWISH || activation == SC_ACTIVATION_SCALED_HARD_SWISH;
  }

  SPECCONV_INLINE explicit HardSwish(const Epilogue<T>& epilogue) {
    if (epilogue.activation != SC_ACTIVATION_SCALED_HARD_SWISH) return;
    factor *= epilogue.slope;
    offset = epilogue.offset;
  }
  SPECCONV_INLINE Vec<T> operator()(Vec<T> x) const {
    return x * (clip<T>(x + 3, Vec<T>{}, splat(T(6))) * factor) + offset;
  }

  T factor = T(1.0 / 6), offset = T(-0.0);
};

template <class T>
struct Silu {
  SPECCONV_INLINE explicit Silu(const Epilogue<T>&) {}
  SPECCONV_INLINE Vec<T> operator()(Vec<T> x) const { return silu<T, 1>({x})[0]; }
};

// Calls body(the epilogue's activation, as one of the above).
template <class T, class Body>
SPECCONV_INLINE auto with_activation(const Epilogue<T>& epilogue, const Body& body) {
  switch (epilogue.activation) {
    case SC_ACTIVATION_NONE:
      return body(NoActivation<T>(epilogue));
    case SC_ACTIVATION_LEAKY_RELU:
      return body(LeakyRelu<T>(epilogue));
    case SC_ACTIVATION_HARD_SWISH:
    case SC_ACTIVATION_SCALED_HARD_SWISH:
      return body(HardSwish<T>(epilogue));
    case SC_ACTIVATION_SILU:
      return body(Silu<T>(epilogue));
    default:
      return body(Clipping<T>(epilogue));
  }
}

// Only the activation, on so many whole vectors that lie side by side.
template <class T>
void activate_vectors(T* values, Index count, const Epilogue<T>& epilogue);
template <class S>
void finish_and_scatter(const Transfer& transfer, const Computed<S>* buffer,
                        const Epilogue<Computed<S>>& epilogue, void* memory);

}  // namespace specconv::kernels::SPECCONV_ISA
