// The failures of models, as exceptions, and back again at the C API.
#pragma once

#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/failure.hpp"

namespace specconv::host {

class ModelError : public std::runtime_error {
 public:
  ModelError(sc_status cause, const std::string& message)
      : std::runtime_error(message), status(cause) {}

  sc_status status;
  std::string brief;  // if it is not empty, what an sc_error gets in place of a long message
  std::vector<std::string> blamed;  // of a graph that is refused, the tensors that cannot be made
};

// Calls a function whose last parameter is an sc_error.
template <class Function, class... Arguments>
void call_or_throw(const Function& function, Arguments&&... arguments) {
  sc_error error;
  const sc_status status = function(std::forward<Arguments>(arguments)..., &error);
  if (status != SC_OK) throw ModelError(status, error.message);
}

template <class Body>
sc_status status_of(sc_error* error, const Body& body) {
  try {
    body();
    return SC_OK;
  } catch (const ModelError& failure) {
    return Failure(error, failure.status)
           << (failure.brief.empty() ? failure.what() : failure.brief.c_str());
  } catch (const std::bad_alloc&) {
    return Failure(error, SC_OUT_OF_MEMORY) << "out of memory";
  } catch (const std::exception& failure) {
    return Failure(error, SC_INVALID_ARGUMENT) << failure.what();
  }
}

template <class Pointer>
Pointer given(Pointer pointer, const char* name) {
  if (pointer == nullptr) throw ModelError(SC_INVALID_ARGUMENT, std::string(name) + " is null");
  return pointer;
}

}  // namespace specconv::host
