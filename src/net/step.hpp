// One batch's way through a network, and what training then does with its gradient.
#pragma once

#include "net/net.hpp"

namespace specconv::net {

// A call's arguments, checked and in this release's form.
struct Request {
  const sc_net* net;
  const void* weights;
  bool training;
  sc_batch batch = SC_BATCH_INIT;
  sc_net_result result = SC_NET_RESULT_INIT;
  sc_context context = SC_CONTEXT_INIT;

  // Either may be set in training.
  void* gradient = nullptr;
  const sc_optimizer* optimizer = nullptr;
  void* new_weights = nullptr;  // the same array as `weights`, for the optimiser
};

// What sc_net::run points to. The batch is not empty. It fills in the request's result, even if it
// then fails with SC_NOT_FINITE.
template <class T>
sc_status run_step(Request& request, sc_error* error);

}  // namespace specconv::net
