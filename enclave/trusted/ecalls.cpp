// The entry points of specconv.edl. The host may call any of them at any time, from any thread.
#include "specconv_t.h"
#include "trusted/jobs.hpp"

namespace specconv::enclave {
namespace {

// All the state that outlives a call.
constinit Pool pool;
constinit std::atomic<bool> busy = false;

// Subnormal numbers take longer on most CPUs, which would show the host that some value was tiny.
class FlushSubnormals {
 public:
  FlushSubnormals() { __builtin_ia32_ldmxcsr(kControl); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  // Flush to zero, denormals are zero, round to nearest, and every exception both masked and
  // already raised, since raising one takes time too.
  static constexpr unsigned kControl = 0x9FFF;
  unsigned saved_ = __builtin_ia32_stmxcsr();
};

// One job at a time: the pool takes one caller, and the heap is sized for one.
template <class Job>
sc_status run_alone(sc_error* error, const Job& job) {
  if (busy.exchange(true, std::memory_order_acquire)) {
    return Failure(error, SC_UNSUPPORTED) << "the enclave is busy; wait for the other call to end";
  }
  stop_speculation();
  const FlushSubnormals flush;
  const sc_status status = job();
  busy.store(false, std::memory_order_release);
  return status;
}

// The bridge passes on a null `report`.
template <class Job>
sc_status run_and_report(ecall_report* report, sc_error* error, const Job& job) {
  Report made;
  const sc_status status = run_alone(error, [&] { return job(made); });
  if (report != nullptr) *report = {made.bytes, made.steps_taken, made.step, made.steps};
  return status;
}

}  // namespace
}  // namespace specconv::enclave

using namespace specconv::enclave;

sc_status ecall_create_identity(int32_t seals_to_measurement, const sgx_target_info_t* target,
                                void* identity, size_t identity_bytes, void* public_key,
                                size_t public_key_bytes, sgx_report_t* report, sc_error* error) {
  IdentityRequest request = {seals_to_measurement != 0 ? SealedTo::kMeasurement : SealedTo::kSigner,
                             target, report};
  SPECCONV_TRY(request.identity.adopt(identity, identity_bytes, name_of(Kind::kIdentity), error));
  SPECCONV_TRY(request.public_key.adopt(public_key, public_key_bytes, "public key", error));
  return run_alone(error, [&] { return create_identity(request, error); });
}

sc_status ecall_train(const void* identity, size_t identity_bytes, const void* stream,
                      size_t stream_bytes, const void* progress, size_t progress_bytes,
                      const void* stop, int32_t threads, void* model, size_t model_bytes,
                      ecall_report* report, sc_error* error) {
  TrainingInputs inputs;
  HostOutput model_file;
  SPECCONV_TRY(inputs.identity.adopt(identity, identity_bytes, name_of(Kind::kIdentity), error));
  SPECCONV_TRY(inputs.stream.adopt(stream, stream_bytes, name_of(Kind::kTraining), error));
  SPECCONV_TRY(inputs.progress.adopt(progress, progress_bytes, "sealed progress", error));
  SPECCONV_TRY(inputs.stop.adopt(stop, 1, "request to stop", error));
  SPECCONV_TRY(model_file.adopt(model, model_bytes, name_of(Kind::kModel), error));
  return run_and_report(report, error, [&](Report& made) {
    return train(inputs, {pool, threads}, model_file, made, error);
  });
}

sc_status ecall_predict(const void* model, size_t model_bytes, const void* query,
                        size_t query_bytes, int32_t threads, void* answers, size_t answers_bytes,
                        ecall_report* report, sc_error* error) {
  HostInput model_file, query_file;
  HostOutput answers_file;
  SPECCONV_TRY(model_file.adopt(model, model_bytes, name_of(Kind::kModel), error));
  SPECCONV_TRY(query_file.adopt(query, query_bytes, name_of(Kind::kQuery), error));
  SPECCONV_TRY(answers_file.adopt(answers, answers_bytes, name_of(Kind::kAnswers), error));
  return run_and_report(report, error, [&](Report& made) {
    return predict(model_file, query_file, {pool, threads}, answers_file, made, error);
  });
}

sc_status ecall_export(const void* model, size_t model_bytes, void* weights, size_t weights_bytes,
                       ecall_report* report, sc_error* error) {
  HostInput model_file;
  HostOutput weights_file;
  SPECCONV_TRY(model_file.adopt(model, model_bytes, name_of(Kind::kModel), error));
  SPECCONV_TRY(weights_file.adopt(weights, weights_bytes, name_of(Kind::kWeights), error));
  return run_and_report(report, error, [&](Report& made) {
    return export_weights(model_file, weights_file, made, error);
  });
}

sc_status ecall_serve(int32_t seat) {
  if (seat < 1 || seat >= kMaxThreads) return SC_INVALID_ARGUMENT;
  stop_speculation();
  const FlushSubnormals flush;
  pool.serve(seat);
  return SC_OK;
}

sc_isa ecall_isa() { return enclave_isa(); }
