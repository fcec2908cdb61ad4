// What the enclave does. Nothing here branches on a pixel, an array's element, a label or a
// weight, and no status or message depends on one.
#pragma once

#include <sgx_report.h>

#include "trusted/host_memory.hpp"
#include "trusted/workers.hpp"

namespace specconv::enclave {

// Only a key that this very call made is ever reported. An older one might have been read through a
// flaw that the platform has since been rid of.
struct IdentityRequest {
  SealedTo sealed_to;
  // The host may leave either null. The SDK then takes zeros for the first, and refuses the second.
  const sgx_target_info_t* quoting_enclave;
  sgx_report_t* report;
  HostOutput identity{}, public_key{};
};

sc_status create_identity(const IdentityRequest& request, sc_error* error);

struct Report {
  std::uint64_t bytes = 0;  // that the output has, or needs room for
  std::int64_t steps_taken = 0, step = 0, steps = 0;
};

struct TrainingInputs {
  HostInput identity, stream;
  HostInput progress;  // may be empty
  HostInput stop;      // one byte
};

// Writes nothing unless every record that it read was authentic.
sc_status train(const TrainingInputs& inputs, Workers workers, const HostOutput& sealed,
                Report& report, sc_error* error);

sc_status predict(const HostInput& sealed, const HostInput& query, Workers workers,
                  const HostOutput& answers, Report& report, sc_error* error);

sc_status export_weights(const HostInput& sealed, const HostOutput& weights, Report& report,
                         sc_error* error);

}  // namespace specconv::enclave
