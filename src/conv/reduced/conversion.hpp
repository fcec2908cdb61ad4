// Whole tensors of any type: copies, and sums by channel.
#pragma once

#include "base/team.hpp"
#include "conv/problem.hpp"
#include "kernels/narrow.hpp"
#include "kernels/table.hpp"

namespace specconv::conv::reduced {

struct Typed {
  sc_dtype type;
  TensorLayout layout;
  void* data = nullptr;

  Typed at(const void* address) const { return {type, layout, const_cast<void*>(address)}; }
  // Only these of its samples.
  Typed samples(Range range) const;
};

constexpr TensorLayout vector_of(Index size) { return {{size, 1, 1, 1, 1}, {1}}; }

class Converter {
 public:
  Converter(const sc_machine& machine, const sc_context& context)
      : convert_(kernels::converter_for(machine)), team_(context, machine.threads) {}

  // Both have the same sizes.
  void copy(const Typed& from, const Typed& to) const;
  void clear(const Typed& tensor) const;
  // `moments` is that of sc_conv_epilogue.
  void sum_moments(const kernels::Table<Float32>& table, const Typed& tensor,
                   double* moments) const;

 private:
  kernels::Convert convert_;
  Team team_;
};

}  // namespace specconv::conv::reduced
