// Turns the enclave's report into a quote that its owner can verify. Intel's DCAP libraries are
// loaded only here, so that a host which makes no quote needs none of them.
#pragma once

#include <string>

#include "formats/formats.hpp"

namespace specconv::enclave {

struct alignas(8) QuotingTarget {  // the SDK's sgx_target_info_t
  Bytes<512> bytes;
};
struct alignas(8) KeyReport {  // its sgx_report_t
  Bytes<432> bytes;
};

// The platform's quoting enclave, to which the report must be addressed.
QuotingTarget quoting_target();

// JSON with the quote, and with the collateral that verifying it takes. docs/enclave.md has its
// keys.
std::string quote_file(const KeyReport& report);

}  // namespace specconv::enclave
