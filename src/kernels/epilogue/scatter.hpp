// The epilogue of results on their way from the workspace to a tensor.
#pragma once

#include "kernels/epilogue/activation.hpp"
#include "kernels/staging/moves.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
[[gnu::noinline]] Vec<T> activate_slowly(Vec<T> x, const Epilogue<T>& epilogue) {
  with_activation(epilogue, [&](const auto activate) SPECCONV_INLINE_LAMBDA { x = activate(x); });
  return x;
}

// A move may visit a point twice. That is harmless, since it never reads the results back.
template <class S, class T = Computed<S>>
struct Finish {
  using Element = T;
  S* memory;
  const T* buffer;
  const S* residual;
  Vec<T> scale, bias;
  Clipping<T> clip;
  const Epilogue<T>* slow;  // null if the activation is none, or a clip

  SPECCONV_INLINE Vec<T> point(Index in_buffer) const {
    return load(buffer + in_buffer) * scale + bias;
  }

  SPECCONV_INLINE Vec<T> activate(Vec<T> x) const {
    return slow == nullptr ? clip(x) : activate_slowly(x, *slow);
  }

  SPECCONV_INLINE void put(Index in_memory, Vec<T> x, unsigned lanes) const {
    if (residual != nullptr) x += Stored<S>::get(residual + in_memory, lanes);
    Stored<S>::put(memory + in_memory, activate(x), lanes);
  }

  SPECCONV_INLINE void element(Index in_memory, Index in_buffer, int lane) const {
    put(in_memory, splat<T>(point(in_buffer)[lane]), 1);
  }

  SPECCONV_INLINE void vector(Index in_memory, Index in_buffer, unsigned lanes) const {
    put(in_memory, point(in_buffer), lanes);
  }

  template <int kStep, class MaskOf>
  SPECCONV_INLINE void square(const Index* offsets, Index in_memory, Index in_buffer,
                              moves::Axis row, const MaskOf& mask_of) const {
    Vec<T> rows[kLanes<T>];
    moves::points_to_rows<kStep, T>(
        row, [&](Index at) SPECCONV_INLINE_LAMBDA { return point(in_buffer + at); }, rows);
    for (int l = 0; l < kLanes<T>; ++l) put(offsets[l] + in_memory, rows[l], mask_of(l));
  }
};

template <class S>
void finish_and_scatter(const Transfer& transfer, const Computed<S>* buffer,
                        const Epilogue<Computed<S>>& epilogue, void* memory) {
  using T = Computed<S>;
  const bool is_slow =
      epilogue.activation != SC_ACTIVATION_NONE && !Clipping<T>::covers(epilogue.activation);
  moves::move_box(
      transfer,
      Finish<S>{typed<S>(memory), buffer, typed<S>(epilogue.residual), load(epilogue.scale),
                load(epilogue.bias), Clipping<T>(epilogue), is_slow ? &epilogue : nullptr},
      [](const Box&) {});
}

}  // namespace specconv::kernels::SPECCONV_ISA
