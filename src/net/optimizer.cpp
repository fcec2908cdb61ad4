#include "net/optimizer.hpp"

#include "base/sized_struct.hpp"

namespace specconv::net {

sc_status read_optimizer(const sc_optimizer* given, sc_optimizer& optimizer, sc_error* error) {
  optimizer = SC_OPTIMIZER_INIT;
  SPECCONV_TRY(read_sized(given, "optimizer", optimizer, error));
  const auto within = [](double value, double end) { return value >= 0 && value < end; };
  const bool adamw = optimizer.kind == SC_OPTIMIZER_ADAMW;
  const char* fault = nullptr;
  if (!adamw && optimizer.kind != SC_OPTIMIZER_SGD) {
    fault = "unknown kind of optimizer";
  } else if (!within(optimizer.learning_rate, 1e9) || !within(optimizer.weight_decay, 1e9)) {
    fault = "the learning rate and the weight decay must be at least 0 and below 1e9";
  } else if (!within(optimizer.momentum, 1) || !within(optimizer.beta2, 1)) {
    fault = "momentum and beta2 must be at least 0 and below 1";
  } else if (adamw && !within(optimizer.epsilon - 1e-30, 1e9)) {
    fault = "epsilon must be at least 1e-30 and below 1e9";
  } else if (optimizer.moments == nullptr && (adamw || optimizer.momentum > 0)) {
    fault = "this optimizer needs memory for its moments";
  }
  return fault == nullptr ? sc_status{SC_OK} : Failure(error, SC_INVALID_ARGUMENT) << fault;
}

}  // namespace specconv::net
