// Copies of elements of any type, between any two sets of strides.
#include "kernels/strided/copy.hpp"
#include "kernels/typed/elements.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

template <class T>
void move_rows(Extent extent, Matrix<const T> from, Matrix<T> to) {
  for (Index row = 0; row < extent.rows; ++row) {
    const T* const source = from.at(row);
    T* const target = to.at(row);
    if (to.column_stride == 1 && from.column_stride == 1) {
      __builtin_memcpy(target, source, extent.columns * sizeof(T));
    } else if (to.column_stride == 1 && from.column_stride == 0) {
      const T repeated = *source;
      for (Index i = 0; i < extent.columns; ++i) target[i] = repeated;
    } else {
      for (Index i = 0; i < extent.columns; ++i)
        target[i * to.column_stride] = source[i * from.column_stride];
    }
  }
}

template <class T>
Matrix<T> transposed(Matrix<T> matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride};
}

template <class T>
void move_as(Extent extent, const AnyMatrix& from, const AnyMatrix& to) {
  constexpr Index kShortRow = 8, kRowsInCache = 256;
  if (extent.columns < kShortRow && extent.rows > extent.columns) {
    for (Index row = 0; row < extent.rows; row += kRowsInCache) {
      move_rows<T>({extent.columns, lesser(kRowsInCache, extent.rows - row)},
                   transposed(from.from(row, 0).of<T>()), transposed(to.from(row, 0).of<T>()));
    }
    return;
  }
  if constexpr (sizeof(T) >= 4 && kVectorBytes > 0) {
    using Real = std::conditional_t<sizeof(T) == 4, float, double>;  // shuffles keep every bit
    if (to.column_stride == 1 && from.row_stride == 1 && from.column_stride > 1 && extent.rows > 4)
      return strided::copy_transposed<Real, Real>(extent, from.of<Real>(), to.of<Real>());
  }
  move_rows<T>(extent, from.of<T>(), to.of<T>());
}

}  // namespace

void move_bits(Extent extent, const AnyMatrix& from, const AnyMatrix& to) {
  any_type::with_bits(from.type, [&]<class T>(T) { move_as<T>(extent, from, to); });
}

}  // namespace specconv::kernels::SPECCONV_ISA
