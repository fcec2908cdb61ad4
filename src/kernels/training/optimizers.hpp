// The steps of SGD and AdamW.
#pragma once

#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA::training {

// The moments of a dead unit decay for ever, and arithmetic on subnormal numbers is slow.
template <class T>
SPECCONV_INLINE Vec<T> flush_tiny(Vec<T> x) {
  constexpr auto kTiny = static_cast<T>(sizeof(T) == 4 ? 1e-30 : 1e-290);
  return blend<T>(absolute<T>(x) < kTiny, Vec<T>{}, x);
}

template <class T>
T sum_arrays(T* first, Index stride, int parts, Index count) {
  Vec<T> squares{};
  for_vectors<T>({0, count}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    Vec<T> sum = access.get(first + i);
    for (int part = 1; part < parts; ++part) sum += access.get(first + part * stride + i);
    access.put(first + i, sum);
    squares += sum * sum;
  });
  return sum_lanes<T>(squares);
}

template <class T, class Access>
SPECCONV_INLINE void put_if(Mask wanted, T* to, Vec<T> value, Access access) {
  const Bits<T> mask = Bits<T>{} + static_cast<typename VectorTypes<T>::Integer>(wanted);
  const Bits<T> old = to_bits<T>(access.get(to));
  access.put(to, from_bits<T>(old ^ (mask & (old ^ to_bits<T>(value)))));
}

template <class T>
void sgd(const Update<T>& update, Range range) {
  const Update<T> u = update;
  for_vectors<T>(range, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    const Vec<T> parameter = access.get(u.parameters + i);
    Vec<T> step = access.get(u.gradient + i) + u.weight_decay * parameter;
    if (u.first_moment != nullptr) {
      step = flush_tiny<T>(u.momentum * access.get(u.first_moment + i) + step);
      put_if(u.wanted, u.first_moment + i, step, access);
    }
    put_if(u.wanted, u.parameters + i, parameter - u.learning_rate * step, access);
  });
}

template <class T>
void adamw(const Update<T>& update, Range range) {
  const Update<T> u = update;
  const T kept = 1 - u.learning_rate * u.weight_decay;
  const T rate = u.learning_rate * u.first_correction;
  for_vectors<T>(range, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    const Vec<T> g = access.get(u.gradient + i);
    const Vec<T> m = flush_tiny<T>(u.momentum * access.get(u.first_moment + i) + u.first_rate * g);
    const Vec<T> v =
        flush_tiny<T>(u.beta2 * access.get(u.second_moment + i) + u.second_rate * g * g);
    put_if(u.wanted, u.first_moment + i, m, access);
    put_if(u.wanted, u.second_moment + i, v, access);
    const Vec<T> step = rate * m / (square_root<T>(v) * u.second_correction + u.epsilon);
    put_if(u.wanted, u.parameters + i, access.get(u.parameters + i) * kept - step, access);
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA::training
