// Every call into CUDA's runtime, cuBLAS and cuFFT, each with its status checked.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <initializer_list>
#include <map>
#include <mutex>

#include "base/arithmetic.hpp"
#include "base/failure.hpp"
#include "cuda/kernels/arguments.hpp"

namespace specconv::cuda {

inline constexpr std::size_t kAlignment = 256;  // that cuBLAS asks of its workspace

struct Gpu {
  int ordinal = 0;
  int multiprocessors = 1;
  int shared_bytes = 0;  // that a block may take
  std::size_t blas_workspace_bytes = 0;
};

// Describes the current device, and readies the kernels and cuBLAS for it.
sc_status open_gpu(Gpu& gpu, sc_error* error);

// Complex FFTs of planes, in place.
struct FftBatch {
  std::array<int, kAxes> size;
  int planes;
  bool by_frequency;  // each frequency's points lie together, and not each plane's

  std::strong_ordering operator<=>(const FftBatch&) const = default;
};

// cuFFT's plans. Threads take turns, since each plan holds a stream and a work area.
class FftPlans {
 public:
  FftPlans() = default;
  FftPlans(const FftPlans&) = delete;
  FftPlans& operator=(const FftPlans&) = delete;
  ~FftPlans();

  // Adds all or none. SC_SHORT_BUFFER, with no message, says that one needs a larger work area.
  sc_status add(std::initializer_list<FftBatch> batches, std::size_t work_bytes, sc_error* error);

 private:
  friend class Queue;

  struct Planned {
    int handle;
    std::size_t work_bytes;
  };

  std::map<FftBatch, Planned> plans_;
  mutable std::mutex turn_;
};

// Adjacent complex matrices in column-major order: result = left * right, with the conjugate
// transpose of one of them.
struct MatrixProducts {
  const void* left;
  const void* right;
  void* result;
  int rows, columns, depth;
  int count;
  bool transposes_left;  // or else the right
  bool accumulates;
  bool allows_tf32;
};

struct Scratch {
  std::byte* data;
  std::size_t bytes;
};

// Puts work on a stream. After a failure it does nothing more, and status() gives that failure.
class Queue {
 public:
  Queue(const Gpu& gpu, const FftPlans& fft_plans, void* stream, sc_error* error);

  sc_status status() const { return status_; }

  template <class Kernel>
  void launch(std::int64_t blocks, int shared_bytes, Kernel arguments) {
    launch(Kernels::index_of<Kernel>(), blocks, shared_bytes, &arguments);
  }

  // For a kernel whose blocks share a loop over the elements of its result.
  template <class Kernel>
  void launch_over_result(Kernel arguments) {
    const auto filling = ceil_div<std::int64_t>(arguments.result.count(), kBlockThreads);
    arguments.blocks = static_cast<int>(lesser(filling, std::int64_t{8} * gpu_.multiprocessors));
    launch(arguments.blocks, 0, arguments);
  }

  void clear(void* memory, std::size_t bytes);
  void multiply(const MatrixProducts& products, Scratch scratch);
  void transform(const FftBatch& batch, void* planes, bool inverse, Scratch scratch);

 private:
  void launch(int kernel, std::int64_t blocks, int shared_bytes, void* arguments);

  const Gpu& gpu_;
  const FftPlans& fft_plans_;
  void* stream_;
  sc_error* error_;
  sc_status status_ = SC_OK;
};

}  // namespace specconv::cuda
