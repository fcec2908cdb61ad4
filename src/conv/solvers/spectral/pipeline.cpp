// The pipeline that every spectral method shares.
#include "conv/solvers/spectral/data_stages.hpp"
#include "conv/solvers/spectral/products.hpp"
#include "conv/solvers/spectral/weight_stages.hpp"

namespace specconv::conv {

template <class T>
void run_pipeline(const Run<T>& run) {
  const Transforms<T> transforms(run);
  const WeightStages<T> weights(run, transforms);
  const DataStages<T> data(run, transforms);
  const Products<T> products(run, transforms.products());

  for_each_slice(run, run.plan.schedule.parts, [&](const SliceStep& slice) {
    const auto* spectra = weights.spectra_of(slice);
    for_each_block(run, slice, products.chunks(), [&](const auto& block) {
      if (!slice.source_is_loaded) data.load_source(block);
      if (run.tensors.destination != nullptr) {
        products.multiply(block, spectra);
        data.store_destination(block);
      }
      if (run.tensors.weight_grad != nullptr) {
        data.load_cotangent(block);
        products.correlate(block);
      }
      data.for_each_further_band(block, [&] { products.multiply(block, spectra); });
    });
    if (run.tensors.weight_grad != nullptr) weights.invert_gradient(slice);
  });
}

template <class T>
void prepare_spectra(const Run<T>& run, std::byte* prepared) {
  const Transforms<T> transforms(run);
  const WeightStages<T> weights(run, transforms);
  prepare_slices(run, prepared,
                 [&](const SliceStep& slice, auto* spectra) { weights.transform(slice, spectra); });
}

SPECCONV_INSTANTIATE(prepare_spectra);
SPECCONV_INSTANTIATE(run_pipeline);

}  // namespace specconv::conv
