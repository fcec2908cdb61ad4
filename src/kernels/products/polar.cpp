// The phasor product: magnitudes multiply and angles subtract. Each spectrum is converted once,
// but each product must return to rectangular form before it can be summed.
#include "kernels/products/contraction.hpp"
#include "kernels/products/lane_product.hpp"
#include "kernels/products/trigonometry.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

template <class T>
struct Polar : AlgebraBase<T, 2, 2> {
  static constexpr int kMultiplications = 1;

  SPECCONV_INLINE static void add_product(Parts<T, 2>& sum, Parts<T, 2> a, Parts<T, 2> b) {
    add_phasor<T>(sum.part[0], sum.part[1], {a.part[0] * b.part[0], a.part[1] - b.part[1]});
  }
};

template <class T>
void from_rectangular(Spectrum<T> spectrum, Index frequencies) {
  for (Index f = 0; f < frequencies; ++f) {
    T* at = spectrum.data + f * spectrum.stride;
    const Phasor<T> phasor = to_phasor<T>(load(at), load(at + kLanes<T>));
    store(at, phasor.magnitude);
    store(at + kLanes<T>, phasor.turns);
  }
}

}  // namespace

// The polynomials' coefficients take most of the registers, so blocks are small.
template <class T>
constinit const PolarKernels<T> Kernels<T>::polar = {
    {BlockedContraction<Polar<T>, Scalars::kLeft, 1, 4>::contractor(),
     LaneProducts<Polar<T>, false>::kernels(), LaneProducts<Polar<T>, true>::kernels()},
    from_rectangular<T>};
SPECCONV_INSTANTIATE_PART(polar);

}  // namespace specconv::kernels::SPECCONV_ISA
