#include "kernels/table.hpp"

#include "kernels/training/images.hpp"
#include "kernels/training/loss.hpp"
#include "kernels/training/optimizers.hpp"

namespace specconv::kernels::SPECCONV_ISA {

using namespace training;

constinit const TrainingKernels<float> kPredictionKernels = {
    widen_bytes<float>, standardize<float>, softmax_loss<float>, nullptr, nullptr, nullptr};

template <class T>
constinit const TrainingKernels<T> Kernels<T>::training = {
    widen_bytes<T>, standardize<T>, softmax_loss<T>, sum_arrays<T>, sgd<T>, adamw<T>};
SPECCONV_INSTANTIATE_PART(training);

}  // namespace specconv::kernels::SPECCONV_ISA
