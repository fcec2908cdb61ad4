// The functions of net.h that run a network: their argument checks.
#include "base/checks.hpp"
#include "base/choice.hpp"
#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "net/step.hpp"

namespace specconv::net {
namespace {

sc_status check_labels(Request& request, sc_error* error) {
  const sc_batch& batch = request.batch;
  const std::int64_t classes = request.net->class_count();
  request.result.bad_labels = 0;
  for (std::int64_t i = 0; batch.labels != nullptr && i < batch.count; ++i) {
    const Mask bad = mask_if(static_cast<std::uint32_t>(batch.labels[i]) >= classes);
    request.result.bad_labels += bad & 1;
    // Concealed again, or the compiler could test the label before the mode.
    if (!request.net->target.oblivious && conceal(bad) != 0) {
      return Failure(error, SC_INVALID_ARGUMENT)
             << "image " << i << " has label " << batch.labels[i]
             << " but the network's classes are 0 to " << classes - 1;
    }
  }
  return SC_OK;
}

sc_status check_batch(Request& request, sc_error* error) {
  const sc_batch& batch = request.batch;
  const sc_net& net = *request.net;
  const std::int64_t most =
      request.training ? net.batch
                       : PTRDIFF_MAX / 8 / greater(net.images.sample_elements(), net.class_count());
  if (batch.count < 0 || batch.count > most) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the batch has " << batch.count << " images but the plan takes 0 to " << most;
  }
  SPECCONV_TRY(check_known(batch.pixels == SC_PIXELS_BYTES || batch.pixels == SC_PIXELS_REAL,
                           "kind of pixels", batch.pixels, error));
  if (batch.step < 0) return Failure(error, SC_INVALID_ARGUMENT) << "the step is negative";
  if (batch.count > 0) SPECCONV_TRY(check_not_null(batch.images, "images", error));
  if (batch.count > 0 && request.training && batch.labels == nullptr) {
    return Failure(error, SC_INVALID_ARGUMENT) << "training needs labels";
  }
  return check_labels(request, error);
}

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

sc_status read_request(const sc_batch* batch, const sc_net_result* result,
                       const sc_context* context, Request& request, sc_error* error) {
  SPECCONV_TRY(check_not_null(request.net, "net", error));
  SPECCONV_TRY(check_not_null(request.weights, "weights", error));
  if (request.training && !request.net->target.training) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "this plan is for inference; make one with SC_NET_TRAINING";
  }
  SPECCONV_TRY(read_sized(batch, "batch", request.batch, error));
  if (result != nullptr) SPECCONV_TRY(read_sized(result, "result", request.result, error));
  const auto workspace_bytes = static_cast<std::size_t>(request.net->map.bytes);
  SPECCONV_TRY(read_context(context, workspace_bytes, request.context, error));
  request.context.should_stop = nullptr;  // half a step would spoil the parameters
  return check_batch(request, error);
}

sc_status run(Request& request, sc_net_result* result, sc_error* error) {
  const sc_net& net = *request.net;
  request.result.loss = 0;
  request.result.correct = 0;
  request.result.skipped = 0;
  if (request.batch.count == 0 && request.gradient != nullptr)
    __builtin_memset(request.gradient, 0, net.bytes_of(net.parameter_count));
  const sc_status status = request.batch.count > 0 ? net.run(request, error) : sc_status{SC_OK};
  if (result != nullptr) SPECCONV_TRY(write_sized(request.result, "result", result, error));
  return status;
}

}  // namespace
}  // namespace specconv::net

using namespace specconv;
using namespace specconv::net;

sc_status sc_net_predict(const sc_net* net, const void* weights, const sc_batch* batch,
                         sc_net_result* result, const sc_context* context, sc_error* error) {
  Request request{net, weights, false};
  SPECCONV_TRY(read_request(batch, result, context, request, error));
  return run(request, result, error);
}

sc_status sc_net_gradient(const sc_net* net, const void* weights, const sc_batch* batch,
                          void* gradient, sc_net_result* result, const sc_context* context,
                          sc_error* error) {
  Request request{net, weights, true};
  SPECCONV_TRY(read_request(batch, result, context, request, error));
  SPECCONV_TRY(check_not_null(gradient, "gradient", error));
  request.gradient = gradient;
  return run(request, result, error);
}

sc_status sc_net_train(const sc_net* net, void* weights, const sc_batch* batch,
                       const sc_optimizer* optimizer, sc_net_result* result,
                       const sc_context* context, sc_error* error) {
  Request request{net, weights, true};
  sc_optimizer checked;
  SPECCONV_TRY(read_request(batch, result, context, request, error));
  SPECCONV_TRY(read_optimizer(optimizer, checked, error));
  request.optimizer = &checked;
  request.new_weights = weights;
  return run(request, result, error);
}
