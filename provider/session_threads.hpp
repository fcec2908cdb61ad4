// A session's threads, which ONNX Runtime lends to each call.
#pragma once

#include "host/model/model.hpp"
#include "runtime.hpp"

namespace specconv::provider {

class SessionThreads {
 public:
  // With 0, it counts them.
  explicit SessionThreads(int count);

  host::LentThreads lent_to(OrtKernelContext& call);

 private:
  int most_;
  std::atomic<int> count_;
  std::atomic<std::uint64_t> calls_ = 0;
};

}  // namespace specconv::provider
