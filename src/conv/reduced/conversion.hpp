// Copies of whole tensors, between any types and layouts.
#pragma once

#include "base/team.hpp"
#include "conv/problem.hpp"
#include "kernels/narrow.hpp"

namespace specconv::conv::reduced {

struct Tensor {
  Tensor(const TensorLayout& own_layout, const void* address)
      : layout(own_layout), data(const_cast<void*>(address)) {}

  void* at(Index offset) const { return element_at(data, offset, layout.type); }
  // Only these of its samples.
  Tensor samples(Range range) const;

  TensorLayout layout;
  void* data;
};

constexpr TensorLayout vector_of(Index size, sc_dtype type = SC_FLOAT32) {
  return {{size, 1, 1, 1, 1}, {1}, type};
}

class Converter {
 public:
  Converter(const sc_machine& machine, const sc_context& context)
      : convert_(kernels::converter_for(machine)), team_(context, machine.threads) {}

  // Both have the same sizes.
  void copy(const Tensor& from, const Tensor& to) const;
  void clear(const Tensor& tensor) const;

 private:
  kernels::Convert convert_;
  Team team_;
};

}  // namespace specconv::conv::reduced
