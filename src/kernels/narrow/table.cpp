#include "kernels/epilogue/scatter.hpp"
#include "kernels/narrow/products.hpp"
#include "kernels/staging/convert.hpp"
#include "kernels/staging/transfer.hpp"
#include "kernels/strided/pooling.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

void pair(const Pairing& given) {
  const auto [first, second, from_stride, to, to_stride, count] = given;
  for (Index i = 0; i < count; ++i) {
    store(to + i * to_stride,
          paired(load(first + i * from_stride), load(second + i * from_stride)));
  }
}

}  // namespace

constinit const NarrowKernels kNarrowKernels = {
    convert_matrix</*kTransposes=*/true>,
    {moves::gather<Bfloat16>, moves::scatter<Bfloat16>},
    finish_and_scatter<Bfloat16>,
    pair,
    BlockedContraction<PairedComplex, Scalars::kLeft, 2, kModelsPairs ? 4 : 12>::contractor(),
    placed_pairs(),
    {placed_groups<Spread::kVector, float>(), placed_groups<Spread::kVector, Bfloat16>()},
    {placed_groups<Spread::kMember, float>(), placed_groups<Spread::kMember, Bfloat16>()},
    strided::pool<Bfloat16>,
    strided::unpool<Bfloat16>,
};

}  // namespace specconv::kernels::SPECCONV_ISA
