// A table of float32 kernels with only some of its parts. The others are all null.
#pragma once

#include "kernels/strided.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels {

struct Chosen {
  using T = float;
  template <class Part>
  static constexpr Part kAbsent{};

#define SPECCONV_MEMBER(type, name) const type* name = &kAbsent<type>;
  SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_MEMBER)
#undef SPECCONV_MEMBER

  // It needs the transfers.
  Table<T> table() const {
#define SPECCONV_REFER(type, name) , *name
    return {transfers->lanes SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_REFER)};
#undef SPECCONV_REFER
  }
};

// A function for each part, so that naming one links no other.
#define SPECCONV_GETTER(type, name) \
  static const type* name() { return &Kernels<T>::name; }
#define SPECCONV_GETTERS(isa, constant)                                               \
  namespace isa {                                                                     \
  struct Getters {                                                                    \
    using T = float;                                                                  \
    SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_GETTER)                                    \
    static const TrainingKernels<float>* prediction() { return &kPredictionKernels; } \
    static const StridedKernels& lean_strided() { return kLeanStridedKernels; }       \
  };                                                                                  \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_GETTERS)
#undef SPECCONV_GETTERS
#undef SPECCONV_GETTER

// Calls body(the Getters of a set that is_built()).
template <class Body>
void with_getters(sc_isa isa, const Body& body) {
#define SPECCONV_FIND_GETTERS(name, constant) \
  if (isa == (constant)) return body(name::Getters{});
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_GETTERS)
#undef SPECCONV_FIND_GETTERS
}

}  // namespace specconv::kernels
