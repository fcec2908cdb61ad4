// specconv.edl, from inside.
#pragma once

#include "sdk.hpp"

struct ecall_report {  // NOLINT(readability-identifier-naming): a name in C
  uint64_t bytes;
  int64_t steps_taken, step, steps;
};

sc_status ecall_create_identity(int32_t seals_to_measurement, const sgx_target_info_t* target,
                                void* identity, size_t identity_bytes, void* public_key,
                                size_t public_key_bytes, sgx_report_t* report, sc_error* error);
sc_status ecall_train(const void* identity, size_t identity_bytes, const void* stream,
                      size_t stream_bytes, const void* progress, size_t progress_bytes,
                      const void* stop, int32_t threads, void* model, size_t model_bytes,
                      ecall_report* report, sc_error* error);
sc_status ecall_predict(const void* model, size_t model_bytes, const void* query,
                        size_t query_bytes, int32_t threads, void* answers, size_t answers_bytes,
                        ecall_report* report, sc_error* error);
sc_status ecall_export(const void* model, size_t model_bytes, void* weights, size_t weights_bytes,
                       ecall_report* report, sc_error* error);
sc_status ecall_serve(int32_t seat);
sc_isa ecall_isa();
