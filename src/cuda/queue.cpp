#include "cuda/queue.hpp"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cufft.h>

#include <algorithm>
#include <iterator>
#include <vector>

namespace specconv::cuda {
namespace {

// With more, an H100's multiprocessor could not hold kResidentBlocks.
constexpr int kMostSharedBytes = 75 << 10;

// The workspaces that cuBLAS's guide recommends.
constexpr int kHopper = 9;
constexpr std::size_t kHopperBlasBytes = 32 << 20;
constexpr std::size_t kEarlierBlasBytes = 4 << 20;

// The runtime also keeps a failure as the thread's last error. PyTorch shares the runtime and reads
// that error after each of its own launches, so it would raise ours again. Reading it clears it.
sc_status take_failure(bool is_out_of_memory) {
  static_cast<void>(cudaGetLastError());
  return is_out_of_memory ? SC_OUT_OF_MEMORY : SC_DEVICE_ERROR;
}

sc_status check(cudaError_t status, const char* action, sc_error* error) {
  if (status == cudaSuccess) return SC_OK;
  return Failure(error, take_failure(status == cudaErrorMemoryAllocation))
         << "CUDA could not " << action << ": " << cudaGetErrorString(status);
}

sc_status check(cublasStatus_t status, const char* action, sc_error* error) {
  if (status == CUBLAS_STATUS_SUCCESS) return SC_OK;
  return Failure(error, take_failure(status == CUBLAS_STATUS_ALLOC_FAILED))
         << "cuBLAS could not " << action << ": " << cublasGetStatusString(status);
}

sc_status check(cufftResult status, const char* action, sc_error* error) {
  if (status == CUFFT_SUCCESS) return SC_OK;
  return Failure(error, take_failure(status == CUFFT_ALLOC_FAILED))
         << "cuFFT could not " << action << ": status " << static_cast<int>(status);
}

// One handle for each device, for the life of the process: each takes megabytes of the device.
// Threads take turns, since it holds a stream and a workspace.
std::mutex blas_turn;
std::map<int, cublasHandle_t> blas_handles;

sc_status open_blas(int ordinal, sc_error* error) {
  const std::lock_guard lock(blas_turn);
  if (blas_handles.contains(ordinal)) return SC_OK;
  cublasHandle_t handle = nullptr;
  SPECCONV_TRY(check(cublasCreate(&handle), "start", error));
  blas_handles[ordinal] = handle;
  return SC_OK;
}

sc_status run_products(int ordinal, const MatrixProducts& job, Scratch scratch, void* stream,
                       sc_error* error) {
  const std::lock_guard lock(blas_turn);
  cublasHandle_t handle = blas_handles.at(ordinal);
  // In this order: setting the stream resets the workspace.
  SPECCONV_TRY(
      check(cublasSetStream(handle, static_cast<cudaStream_t>(stream)), "take the stream", error));
  SPECCONV_TRY(
      check(cublasSetWorkspace(handle, scratch.data, scratch.bytes), "take the workspace", error));
  const float2 one = {1, 0};
  const float2 kept = {job.accumulates ? 1.0F : 0.0F, 0};
  const bool left = job.transposes_left;
  const cublasStatus_t status = cublasGemmStridedBatchedEx(
      handle, left ? CUBLAS_OP_C : CUBLAS_OP_N, left ? CUBLAS_OP_N : CUBLAS_OP_C, job.rows,
      job.columns, job.depth, &one,                                                           //
      job.left, CUDA_C_32F, left ? job.depth : job.rows, std::int64_t{job.rows} * job.depth,  //
      job.right, CUDA_C_32F, left ? job.depth : job.columns, std::int64_t{job.depth} * job.columns,
      &kept, job.result, CUDA_C_32F, job.rows, std::int64_t{job.rows} * job.columns, job.count,
      job.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  return check(status, "multiply", error);
}

sc_status run_fft(cufftHandle plan, void* planes, bool inverse, Scratch scratch, void* stream,
                  sc_error* error) {
  SPECCONV_TRY(
      check(cufftSetStream(plan, static_cast<cudaStream_t>(stream)), "take the stream", error));
  SPECCONV_TRY(check(cufftSetWorkArea(plan, scratch.data), "take the workspace", error));
  auto* points = static_cast<cufftComplex*>(planes);
  return check(cufftExecC2C(plan, points, points, inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
               "transform", error);
}

sc_status make_fft_plan(cufftHandle plan, const FftBatch& batch, std::size_t& work_bytes,
                        sc_error* error) {
  std::vector<int> sizes;
  std::ranges::copy_if(batch.size, std::back_inserter(sizes), [](int size) { return size > 1; });
  SPECCONV_TRY(check(cufftSetAutoAllocation(plan, 0), "leave memory to its caller", error));
  // Without an embedding, cuFFT ignores the stride and the distance, and takes adjacent planes.
  int* const embedding = batch.by_frequency ? sizes.data() : nullptr;
  const int stride = batch.by_frequency ? batch.planes : 1;
  const cufftResult status =
      cufftMakePlanMany(plan, static_cast<int>(sizes.size()), sizes.data(), embedding, stride, 1,
                        embedding, stride, 1, CUFFT_C2C, batch.planes, &work_bytes);
  return check(status, "make a plan", error);
}

sc_status check_device(int planned, sc_error* error) {
  int current = 0;
  SPECCONV_TRY(check(cudaGetDevice(&current), "find a GPU", error));
  if (current == planned) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT)
         << "the plan is for CUDA device " << planned << " but the current device is " << current;
}

}  // namespace

sc_status open_gpu(Gpu& gpu, sc_error* error) {
  SPECCONV_TRY(check(cudaGetDevice(&gpu.ordinal), "find a GPU", error));
  const auto read = [&](int& value, cudaDeviceAttr attribute) {
    return check(cudaDeviceGetAttribute(&value, attribute, gpu.ordinal), "describe the GPU", error);
  };
  SPECCONV_TRY(read(gpu.multiprocessors, cudaDevAttrMultiProcessorCount));
  SPECCONV_TRY(read(gpu.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin));
  gpu.shared_bytes = lesser(gpu.shared_bytes, kMostSharedBytes);
  int generation = 0;
  SPECCONV_TRY(read(generation, cudaDevAttrComputeCapabilityMajor));
  gpu.blas_workspace_bytes = generation >= kHopper ? kHopperBlasBytes : kEarlierBlasBytes;
  for (int kernel = 0; kernel < Kernels::kCount; ++kernel) {
    const cudaError_t status = cudaFuncSetAttribute(
        entry_point(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize, gpu.shared_bytes);
    SPECCONV_TRY(check(status, "load the kernels", error));
  }
  return open_blas(gpu.ordinal, error);
}

FftPlans::~FftPlans() {
  // A failure here, as at the end of the process, leaves nothing to do but clear it.
  for (const auto& [batch, plan] : plans_) check(cufftDestroy(plan.handle), "end a plan", nullptr);
}

sc_status FftPlans::add(std::initializer_list<FftBatch> batches, std::size_t work_bytes,
                        sc_error* error) {
  FftPlans added;
  for (const FftBatch& batch : batches) {
    if (batch.size == std::array{1, 1, 1}) continue;
    auto& home = plans_.contains(batch) ? plans_ : added.plans_;
    if (!home.contains(batch)) {
      cufftHandle handle = 0;
      SPECCONV_TRY(check(cufftCreate(&handle), "start", error));
      home[batch].handle = handle;
      SPECCONV_TRY(make_fft_plan(handle, batch, home[batch].work_bytes, error));
    }
    if (home[batch].work_bytes > work_bytes) return SC_SHORT_BUFFER;
  }
  plans_.merge(added.plans_);
  return SC_OK;
}

Queue::Queue(const Gpu& gpu, const FftPlans& fft_plans, void* stream, sc_error* error)
    : gpu_(gpu),
      fft_plans_(fft_plans),
      stream_(stream),
      error_(error),
      status_(check_device(gpu.ordinal, error)) {}

void Queue::launch(int kernel, std::int64_t blocks, int shared_bytes, void* arguments) {
  if (status_ != SC_OK) return;
  const cudaError_t status = cudaLaunchKernel(
      entry_point(kernel), dim3(static_cast<unsigned>(blocks)), dim3(kBlockThreads), &arguments,
      shared_bytes, static_cast<cudaStream_t>(stream_));
  status_ = check(status, "launch a kernel", error_);
}

void Queue::clear(void* memory, std::size_t bytes) {
  if (status_ != SC_OK) return;
  status_ = check(cudaMemsetAsync(memory, 0, bytes, static_cast<cudaStream_t>(stream_)),
                  "clear the workspace", error_);
}

void Queue::multiply(const MatrixProducts& products, Scratch scratch) {
  if (status_ == SC_OK) status_ = run_products(gpu_.ordinal, products, scratch, stream_, error_);
}

void Queue::transform(const FftBatch& batch, void* planes, bool inverse, Scratch scratch) {
  const auto found = fft_plans_.plans_.find(batch);
  if (status_ != SC_OK || found == fft_plans_.plans_.end()) return;  // one point is its own FFT
  const std::lock_guard lock(fft_plans_.turn_);
  status_ = run_fft(found->second.handle, planes, inverse, scratch, stream_, error_);
}

}  // namespace specconv::cuda
