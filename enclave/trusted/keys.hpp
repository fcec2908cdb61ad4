// Randomness and keys, from the SDK's cryptography.
#pragma once

#include <sgx_error.h>
#include <sgx_report.h>
#include <sgx_tcrypto.h>

#include "formats/formats.hpp"

namespace specconv::enclave {

// For calls that no input can make fail. `action` completes "the SDK could not".
sc_status check_sdk(sgx_status_t status, const char* action, sc_error* error);

sc_status draw_random(void* to, std::size_t bytes, sc_error* error);

sc_status create_key_pair(Identity& identity, PublicKey& public_key, sc_error* error);

// The CPU's statement to `target`, the quoting enclave, that this enclave made the key.
sc_status report_key(const PublicKey& key, SealedTo sealed_to, const sgx_target_info_t* target,
                     sgx_report_t* report, sc_error* error);

sc_status agree_on_secret(const Identity& identity, const PublicKey& owner, SharedSecret& secret,
                          sc_error* error);

sc_status derive_stream_key(const SharedSecret& secret, const StreamHeader& header,
                            sgx_aes_gcm_128bit_key_t& key, sc_error* error);

}  // namespace specconv::enclave
