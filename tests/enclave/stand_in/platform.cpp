#include <openssl/rand.h>
#include <specconv/host.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "sdk.hpp"

stand_in::Platform stand_in::platform;

namespace {

constexpr std::array<std::uint8_t, 12> kNonce = {};  // each blob has a key of its own

struct SealingKey {
  explicit SealingKey(const sgx_sealed_data_t& blob) {
    auto request = blob.key_request;
    request.key_id[0] ^= stand_in::platform.cpu;
    if ((request.key_policy & SGX_KEYPOLICY_MRENCLAVE) != 0) {
      request.key_id[2] ^= stand_in::platform.measurement;
    }
    sgx_sha256_hash_t hash;
    sgx_sha256_msg(reinterpret_cast<const std::uint8_t*>(&request), sizeof request, &hash);
    std::memcpy(bytes, hash, sizeof bytes);
  }

  sgx_aes_gcm_128bit_key_t bytes;
};

}  // namespace

sgx_status_t sgx_create_enclave(const char*, int, void*, int*, sgx_enclave_id_t* id, void*) {
  *id = 1;
  return SGX_SUCCESS;
}

sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t) { return SGX_SUCCESS; }

int sgx_is_outside_enclave(const void* address, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  const auto inside = reinterpret_cast<std::uintptr_t>(stand_in::platform.enclave_memory.data());
  const bool wraps = begin + bytes < begin;
  const bool overlaps =
      begin < inside + stand_in::platform.enclave_memory.size() && inside < begin + bytes;
  return wraps || overlaps ? 0 : 1;
}

sgx_status_t sgx_read_rand(unsigned char* to, std::size_t bytes) {
  const bool drawn =
      stand_in::platform.has_randomness && RAND_bytes(to, static_cast<int>(bytes)) == 1;
  return drawn ? SGX_SUCCESS : SGX_ERROR_UNEXPECTED;
}

sgx_status_t sgx_create_report(const sgx_target_info_t* target, const sgx_report_data_t* data,
                               sgx_report_t* report) {
  constexpr std::uint64_t kInitialized = 1, kDebug = 2, k64Bits = 4;
  if (report == nullptr) return SGX_ERROR_UNEXPECTED;
  *report = {};
  report->body.attributes = {kInitialized | k64Bits | (stand_in::platform.is_debug ? kDebug : 0),
                             sc_host_supports(SC_ISA_AVX512) ? SGX_XFRM_AVX512 | 1
                             : sc_host_supports(SC_ISA_AVX2) ? SGX_XFRM_AVX | 1
                                                             : 3};
  report->body.mr_enclave.fill(stand_in::platform.measurement);
  report->body.mr_signer.fill(stand_in::platform.signer);
  if (data != nullptr) report->body.report_data = *data;
  if (target != nullptr) report->key_id = target->mr_enclave;
  return SGX_SUCCESS;
}

const sgx_report_t* sgx_self_report() {
  static const sgx_report_t kReport = [] {
    sgx_report_t report;
    sgx_create_report(nullptr, nullptr, &report);
    return report;
  }();
  return &kReport;
}

sgx_status_t sgx_seal_data_ex(std::uint16_t policy, sgx_attributes_t, sgx_misc_select_t,
                              std::uint32_t extra_bytes, const std::uint8_t* extra,
                              std::uint32_t secret_bytes, const std::uint8_t* secret,
                              std::uint32_t blob_bytes, sgx_sealed_data_t* blob) {
  if (blob_bytes != sizeof *blob + secret_bytes + extra_bytes) return SGX_ERROR_UNEXPECTED;
  *blob = {{policy, {}}, secret_bytes, extra_bytes, {}};
  if (const sgx_status_t status = sgx_read_rand(blob->key_request.key_id, 32)) return status;
  auto* payload = reinterpret_cast<std::uint8_t*>(blob + 1);
  std::copy_n(extra, extra_bytes, payload + secret_bytes);
  const SealingKey key(*blob);
  return sgx_rijndael128GCM_encrypt(&key.bytes, secret, secret_bytes, payload, kNonce.data(),
                                    kNonce.size(), extra, extra_bytes, &blob->tag);
}

// Like the SDK, it trusts the blob's own lengths.
sgx_status_t sgx_unseal_data(const sgx_sealed_data_t* blob, std::uint8_t* extra,
                             std::uint32_t* extra_bytes, std::uint8_t* secret,
                             std::uint32_t* secret_bytes) {
  const auto* payload = reinterpret_cast<const std::uint8_t*>(blob + 1);
  *extra_bytes = blob->extra_bytes;
  *secret_bytes = blob->secret_bytes;
  std::copy_n(payload + *secret_bytes, *extra_bytes, extra);
  const SealingKey key(*blob);
  return sgx_rijndael128GCM_decrypt(&key.bytes, payload, *secret_bytes, secret, kNonce.data(),
                                    kNonce.size(), extra, *extra_bytes, &blob->tag);
}
