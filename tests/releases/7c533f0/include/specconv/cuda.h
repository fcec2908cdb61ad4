/* Convolution plans that run on an NVIDIA GPU. This is the library specconv::cuda, which the CMake
 * option SPECCONV_CUDA builds. It has not run on a GPU: see docs/gpu.md. */
#ifndef SPECCONV_CUDA_H
#define SPECCONV_CUDA_H

#include <specconv/host.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a plan for the calling thread's current CUDA device. specconv/conv.h's functions take it
 * like any other, and sc_conv_plan_destroy() frees it once its runs have finished.
 *
 * The type is SC_FLOAT32, SC_FLOAT16 or SC_BFLOAT16, and the arithmetic is in float32. The
 * algorithm is SC_ALGORITHM_FFT, SC_ALGORITHM_PHASOR or SC_ALGORITHM_AUTO. `machine` is not read.
 * AUTO means FFT, which here keeps fewer promises about a result than on the CPU: see docs/gpu.md.
 *
 * A run needs the same current device, with the tensors and the workspace in its memory. It queues
 * its work on the context's `stream` and returns without waiting. Runs may be captured in a CUDA
 * graph, which must not outlive the plan; this function may not. */
sc_status sc_cuda_plan_create(const sc_conv_problem* problem, const sc_conv_options* options,
                              sc_conv_plan** plan, sc_error* error);

#ifdef __cplusplus
}
#endif

#endif
