#include "kernels/strided/dropout.hpp"
#include "kernels/strided/interpreter.hpp"
#include "kernels/strided/pooling.hpp"
#include "kernels/strided/reductions.hpp"
#include "kernels/typed.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using namespace strided;

template <class T>
MapOperands<T> typed(const MapMatrices& all) {
  return {all.a.of<T>(), all.b.of<T>(), all.c.of<T>(), all.out.of<T>()};
}

template <class T>
constexpr StridedKernels kLean = {
    .type = sizeof(T) == 4 ? SC_ELEMENT_FLOAT32 : SC_ELEMENT_FLOAT64,
    .copy = [](Extent extent, const AnyMatrix& from,
               const AnyMatrix& to) { copy<T>(extent, from.of<T>(), to.of<T>()); },
    .map = [](const Formula& formula, Extent extent,
              const MapMatrices& all) { map(formula, extent, typed<T>(all)); },
    .reduce =
        [](Reduction reduction, Extent extent, const AnyMatrix& from, const void* centres,
           Matrix<double> totals) {
          reduce<T>(reduction, extent, from.of<T>(), static_cast<const T*>(centres), totals);
        },
    .pool = pool<T>};

template <class T>
constexpr StridedKernels whole_table() {
  StridedKernels table = kLean<T>;
  table.interpret = Interpreter<T>::run;
  table.move_bits = move_bits;
  table.unpool = unpool<T>;
  table.drop = [](const Dropping& dropping, Extent extent, const AnyMatrix& from,
                  const AnyMatrix& to) { drop<T>(dropping, extent, from.of<T>(), to.of<T>()); };
  return table;
}

}  // namespace

constinit const StridedKernels kLeanStridedKernels = kLean<float>;
constinit const StridedKernels kStridedFloat32 = whole_table<float>();
constinit const StridedKernels kStridedFloat64 = whole_table<double>();

}  // namespace specconv::kernels::SPECCONV_ISA
