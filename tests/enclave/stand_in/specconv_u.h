// specconv.edl, from the host's side: plain calls.
#pragma once

#include "specconv_t.h"

namespace specconv::enclave {

template <auto kEcall>
inline constexpr auto kBridge = [](sgx_enclave_id_t, std::int32_t* result, auto... arguments) {
  *result = kEcall(arguments...);
  return SGX_SUCCESS;
};

inline constexpr auto ecall_create_identity = kBridge<::ecall_create_identity>;
inline constexpr auto ecall_train = kBridge<::ecall_train>;
inline constexpr auto ecall_predict = kBridge<::ecall_predict>;
inline constexpr auto ecall_export = kBridge<::ecall_export>;
inline constexpr auto ecall_serve = kBridge<::ecall_serve>;
inline constexpr auto ecall_isa = kBridge<::ecall_isa>;

}  // namespace specconv::enclave
