// What the enclave does. Nothing here branches on a pixel, an array's element, a label or a
// weight, and no status or message depends on one.
#pragma once

#include "trusted/host_memory.hpp"
#include "trusted/workers.hpp"

namespace specconv::enclave {

sc_status create_identity(const HostOutput& identity, const HostOutput& public_key,
                          sc_error* error);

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
