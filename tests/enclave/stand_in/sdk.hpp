// A stand-in for the parts of Intel's SGX SDK that the enclave uses, for tests only. The "enclave"
// is ordinary code in the host's process, its cryptography is OpenSSL's, and its sealing key is
// public. It protects nothing.
#pragma once

#include <specconv/base.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

namespace stand_in {

// What tests may change.
struct Platform {
  std::span<const std::byte> enclave_memory;
  std::uint8_t cpu = 0;  // a sealed file opens only with the same one
  bool has_randomness = true;
  std::uint8_t measurement = 0x11, signer = 0x22;  // each byte of them
  // For the programs' tests, SPECCONV_STAND_IN says which it poses as: "hardware" or "debug".
  bool is_simulated = std::getenv("SPECCONV_STAND_IN") == nullptr;
  bool is_debug = !is_simulated && std::getenv("SPECCONV_STAND_IN") == std::string_view("debug");
};
extern Platform platform;

}  // namespace stand_in

enum sgx_status_t { SGX_SUCCESS = 0, SGX_ERROR_UNEXPECTED = 1, SGX_ERROR_MAC_MISMATCH = 0x3001 };

using sgx_enclave_id_t = std::uint64_t;
sgx_status_t sgx_create_enclave(const char* file, int debug, void* token, int* updated,
                                sgx_enclave_id_t* id, void* attributes);
sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t id);

int sgx_is_outside_enclave(const void* address, std::size_t bytes);
sgx_status_t sgx_read_rand(unsigned char* to, std::size_t bytes);

inline constexpr std::uint64_t SGX_XFRM_AVX = 0x06;
inline constexpr std::uint64_t SGX_XFRM_AVX512 = 0xE6;
struct sgx_attributes_t {
  std::uint64_t flags, xfrm;
};
struct sgx_target_info_t {
  std::array<std::uint8_t, 32> mr_enclave;
  std::uint8_t rest[480];
};
struct sgx_report_data_t {
  std::uint8_t d[64];
};
struct sgx_report_t {  // laid out as the CPU's
  struct {
    std::uint8_t before[48];
    sgx_attributes_t attributes;
    std::array<std::uint8_t, 32> mr_enclave, between, mr_signer;
    std::uint8_t after[160];
    sgx_report_data_t report_data;
  } body;
  std::array<std::uint8_t, 32> key_id;  // here the target's measurement
  std::uint8_t mac[16];
};
sgx_status_t sgx_create_report(const sgx_target_info_t* target, const sgx_report_data_t* data,
                               sgx_report_t* report);
const sgx_report_t* sgx_self_report();

using sgx_sha256_hash_t = std::uint8_t[32];
sgx_status_t sgx_sha256_msg(const std::uint8_t* text, std::uint32_t bytes, sgx_sha256_hash_t* hash);

using sgx_aes_gcm_128bit_key_t = std::uint8_t[16];
using sgx_aes_gcm_128bit_tag_t = std::uint8_t[16];
sgx_status_t sgx_rijndael128GCM_encrypt(const sgx_aes_gcm_128bit_key_t* key,
                                        const std::uint8_t* from, std::uint32_t bytes,
                                        std::uint8_t* to, const std::uint8_t* nonce,
                                        std::uint32_t nonce_bytes, const std::uint8_t* extra,
                                        std::uint32_t extra_bytes, sgx_aes_gcm_128bit_tag_t* tag);
sgx_status_t sgx_rijndael128GCM_decrypt(const sgx_aes_gcm_128bit_key_t* key,
                                        const std::uint8_t* from, std::uint32_t bytes,
                                        std::uint8_t* to, const std::uint8_t* nonce,
                                        std::uint32_t nonce_bytes, const std::uint8_t* extra,
                                        std::uint32_t extra_bytes,
                                        const sgx_aes_gcm_128bit_tag_t* tag);

// Numbers are little-endian.
inline constexpr int SGX_ECP256_KEY_SIZE = 32;
using sgx_ecc_state_handle_t = void*;
struct sgx_ec256_private_t {
  std::uint8_t r[SGX_ECP256_KEY_SIZE];
};
struct sgx_ec256_public_t {
  std::uint8_t gx[SGX_ECP256_KEY_SIZE], gy[SGX_ECP256_KEY_SIZE];
};
struct sgx_ec256_dh_shared_t {
  std::uint8_t s[SGX_ECP256_KEY_SIZE];
};
sgx_status_t sgx_ecc256_open_context(sgx_ecc_state_handle_t* curve);
sgx_status_t sgx_ecc256_close_context(sgx_ecc_state_handle_t curve);
sgx_status_t sgx_ecc256_create_key_pair(sgx_ec256_private_t* scalar, sgx_ec256_public_t* point,
                                        sgx_ecc_state_handle_t curve);
sgx_status_t sgx_ecc256_check_point(const sgx_ec256_public_t* point, sgx_ecc_state_handle_t curve,
                                    int* valid);
sgx_status_t sgx_ecc256_compute_shared_dhkey(const sgx_ec256_private_t* scalar,
                                             const sgx_ec256_public_t* point,
                                             sgx_ec256_dh_shared_t* shared,
                                             sgx_ecc_state_handle_t curve);

// As large as the SDK's. The ciphertext follows it, then the text that is only authenticated.
inline constexpr std::uint16_t SGX_KEYPOLICY_MRENCLAVE = 1, SGX_KEYPOLICY_MRSIGNER = 2;
using sgx_misc_select_t = std::uint32_t;
struct sgx_sealed_data_t {
  struct {
    std::uint16_t key_policy;
    std::uint8_t key_id[534];
  } key_request;
  std::uint32_t secret_bytes, extra_bytes;
  sgx_aes_gcm_128bit_tag_t tag;
};
inline std::uint32_t sgx_get_encrypt_txt_len(const sgx_sealed_data_t* blob) {
  return blob->secret_bytes;
}
inline std::uint32_t sgx_get_add_mac_txt_len(const sgx_sealed_data_t* blob) {
  return blob->extra_bytes;
}
sgx_status_t sgx_seal_data_ex(std::uint16_t policy, sgx_attributes_t attribute_mask,
                              sgx_misc_select_t misc_mask, std::uint32_t extra_bytes,
                              const std::uint8_t* extra, std::uint32_t secret_bytes,
                              const std::uint8_t* secret, std::uint32_t blob_bytes,
                              sgx_sealed_data_t* blob);
sgx_status_t sgx_unseal_data(const sgx_sealed_data_t* blob, std::uint8_t* extra,
                             std::uint32_t* extra_bytes, std::uint8_t* secret,
                             std::uint32_t* secret_bytes);
