#include "kernels/table.hpp"

namespace specconv::kernels {

template <class T>
Table<T> table_for(sc_isa isa) {
#define SPECCONV_FIND_PART(type, name) , Kernels<T>::name
#define SPECCONV_FIND_PARTS(name, constant)                                                 \
  if (isa == (constant)) {                                                                  \
    using namespace name;                                                                   \
    return {Kernels<T>::transfers.lanes SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_FIND_PART)}; \
  }
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_PARTS)
  __builtin_trap();
}

SPECCONV_INSTANTIATE(table_for);

}  // namespace specconv::kernels
