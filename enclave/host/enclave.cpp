#include "host/enclave.hpp"

#include <sgx_urts.h>

#include <thread>
#include <vector>

#include "io/error.hpp"
#include "specconv_u.h"

namespace specconv::enclave {
namespace {

void check_entry(sgx_status_t status) {
  if (status == SGX_SUCCESS) return;
  throw io::DataError("the enclave was lost, with SGX status {:#06x}; run this again",
                      static_cast<unsigned>(status));
}

template <class Ecall, class... Arguments>
void call(Ecall ecall, sgx_enclave_id_t enclave, Arguments... arguments) {
  sc_status status = SC_OK;
  sc_error error{};
  check_entry(ecall(enclave, &status, arguments..., &error));
  if (status != SC_OK) throw io::DataError("{}", error.message);
}

// For a call with an output, whose size only the enclave knows.
template <class Ecall, class... Arguments>
std::string fetch(ecall_report& report, Ecall ecall, sgx_enclave_id_t enclave,
                  Arguments... arguments) {
  std::string output;
  sc_status status = SC_OK;
  sc_error error{};
  check_entry(ecall(enclave, &status, arguments..., output.data(), output.size(), &report, &error));
  if (status != SC_SHORT_BUFFER) throw io::DataError("{}", error.message);
  output.resize(report.bytes);
  call(ecall, enclave, arguments..., output.data(), output.size(), &report);
  output.resize(report.bytes);
  return output;
}

// An empty file has no address, which the enclave would take for a bad pointer.
const char* start_of(std::string_view file) { return file.empty() ? "" : file.data(); }

// They stop when the result is destroyed. The calling thread is the first of `threads`.
std::vector<std::jthread> lend_threads(sgx_enclave_id_t enclave, int threads) {
  std::vector<std::jthread> lent;
  for (int seat = 1; seat < lesser(threads, kMaxThreads); ++seat) {
    lent.emplace_back([=](const std::stop_token& stop) {
      sc_status status = SC_OK;
      while (!stop.stop_requested() && ecall_serve(enclave, &status, seat) == SGX_SUCCESS) {
        std::this_thread::yield();
      }
    });
  }
  return lent;
}

}  // namespace

Enclave::Enclave(const io::Path& image) {
  const sgx_status_t status =
      sgx_create_enclave(image.c_str(), /*debug=*/0, nullptr, nullptr, &id_, nullptr);
  if (status == SGX_SUCCESS) return;
  throw io::DataError("cannot load {}: SGX status {:#06x}. It must lie beside the program{}",
                      image.string(), static_cast<unsigned>(status),
                      is_simulated() ? "" : ", and SGX must be enabled");
}

Enclave::~Enclave() { sgx_destroy_enclave(id_); }

bool Enclave::is_simulated() { return SPECCONV_SGX_SIMULATED; }

sc_isa Enclave::isa() const {
  sc_isa isa = SC_ISA_BASELINE;
  check_entry(ecall_isa(id_, &isa));
  return isa;
}

NewIdentity Enclave::create_identity(SealedTo sealed_to, const QuotingTarget& target) const {
  NewIdentity made{std::string(sealed_file_bytes(sizeof(Identity)), '\0')};
  const auto target_info = std::bit_cast<sgx_target_info_t>(target);
  sgx_report_t report{};
  call(ecall_create_identity, id_, sealed_to == SealedTo::kMeasurement ? 1 : 0, &target_info,
       made.sealed.data(), made.sealed.size(), made.public_key.data(), made.public_key.size(),
       &report);
  made.report = std::bit_cast<KeyReport>(report);
  return made;
}

Trained Enclave::train(std::string_view identity, std::string_view stream,
                       const std::string& progress, const std::atomic<bool>& stop,
                       int threads) const {
  const auto lent = lend_threads(id_, threads);
  ecall_report report{};
  std::string sealed =
      fetch(report, ecall_train, id_, start_of(identity), identity.size(), start_of(stream),
            stream.size(), progress.data(), progress.size(), &stop, threads);
  return {std::move(sealed), report.steps_taken, report.step, report.steps};
}

std::string Enclave::predict(std::string_view model, std::string_view query, int threads) const {
  const auto lent = lend_threads(id_, threads);
  ecall_report report{};
  return fetch(report, ecall_predict, id_, start_of(model), model.size(), start_of(query),
               query.size(), threads);
}

std::string Enclave::export_weights(std::string_view model) const {
  ecall_report report{};
  return fetch(report, ecall_export, id_, start_of(model), model.size());
}

}  // namespace specconv::enclave
