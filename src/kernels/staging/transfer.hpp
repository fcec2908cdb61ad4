// Gather and scatter.
#pragma once

#include "kernels/staging/moves.hpp"
#include "kernels/stored.hpp"

namespace specconv::kernels::SPECCONV_ISA::moves {

template <class T>
void clear_outside(const Transfer& transfer, const Box& kept, T* buffer) {
  const Index* stride = transfer.buffer_stride;
  const Index width = transfer.extent[kRowAxis];
  const Index step = stride[kRowAxis];
  for (Index i = 0; i < transfer.extent[0]; ++i) {
    for (Index j = 0; j < transfer.extent[1]; ++j) {
      const bool plane_kept = kept.axis[0].contains(i) && kept.axis[1].contains(j);
      for (Index k = 0; k < transfer.extent[2]; ++k) {
        T* row = buffer + i * stride[0] + j * stride[1] + k * stride[2];
        const Range skip = plane_kept && kept.axis[2].contains(k) ? kept.axis[kRowAxis] : Range{};
        for (Index x = 0; x < skip.begin; ++x) store(row + x * step, Vec<T>{});
        for (Index x = skip.end; x < width; ++x) store(row + x * step, Vec<T>{});
      }
    }
  }
}

template <class S, class T = Computed<S>>
struct Load {
  using Element = T;
  const S* memory;
  T* buffer;

  SPECCONV_INLINE void element(Index in_memory, Index in_buffer, int lane) const {
    buffer[in_buffer + lane] = Stored<S>::get_one(memory + in_memory);
  }

  SPECCONV_INLINE void vector(Index in_memory, Index in_buffer, unsigned lanes) const {
    store(buffer + in_buffer, Stored<S>::get(memory + in_memory, lanes));
  }

  // A square of lanes by points, of which `row` has every kStep-th. mask_of(lane) says which
  // elements of that lane's row are valid.
  template <int kStep, class MaskOf>
  SPECCONV_INLINE void square(const Index* offsets, Index in_memory, Index in_buffer, Axis row,
                              const MaskOf& mask_of) const {
    Vec<T> rows[kLanes<T>];
    SPECCONV_UNROLL
    for (int l = 0; l < kLanes<T>; ++l) {
      rows[l] = Stored<S>::get(memory + (offsets[l] + in_memory), mask_of(l));
    }
    transpose<T>(rows);
    SPECCONV_UNROLL
    for (int x = 0; x < kLanes<T> / kStep; ++x) {
      if (x < row.count) store(buffer + in_buffer + x * row.buffer_stride, rows[x * kStep]);
    }
  }
};

template <class S, class T = Computed<S>>
struct Store {
  using Element = T;
  S* memory;
  const T* buffer;
  Vec<T> bias;

  SPECCONV_INLINE void element(Index in_memory, Index in_buffer, int lane) const {
    Stored<S>::put_one(memory + in_memory, buffer[in_buffer + lane] + bias[lane]);
  }

  SPECCONV_INLINE void vector(Index in_memory, Index in_buffer, unsigned lanes) const {
    Stored<S>::put(memory + in_memory, load(buffer + in_buffer) + bias, lanes);
  }

  template <int kStep, class MaskOf>
  SPECCONV_INLINE void square(const Index* offsets, Index in_memory, Index in_buffer, Axis row,
                              const MaskOf& mask_of) const {
    Vec<T> rows[kLanes<T>];
    points_to_rows<kStep, T>(
        row, [&](Index at) SPECCONV_INLINE_LAMBDA { return load(buffer + in_buffer + at) + bias; },
        rows);
    SPECCONV_UNROLL
    for (int l = 0; l < kLanes<T>; ++l) {
      Stored<S>::put(memory + (offsets[l] + in_memory), rows[l], mask_of(l));
    }
  }
};

template <class S>
void gather(const Transfer& transfer, const void* memory, Computed<S>* buffer) {
  move_box(transfer, Load<S>{typed<S>(memory), buffer}, [&](const Box& kept) {
    bool whole = true;
    for (int a = 0; a < kBoxAxes; ++a) whole &= kept.axis[a].size() == transfer.extent[a];
    if (!whole) clear_outside(transfer, kept, buffer);
  });
}

template <class S, class T = Computed<S>>
void scatter(const Transfer& transfer, const T* buffer, const T* bias, void* memory) {
  move_box(transfer, Store<S>{typed<S>(memory), buffer, load(bias)}, [](const Box&) {});
}

}  // namespace specconv::kernels::SPECCONV_ISA::moves
