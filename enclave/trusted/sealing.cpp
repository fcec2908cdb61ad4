#include "trusted/sealing.hpp"

#include <sgx_tseal.h>

#include "trusted/keys.hpp"
#include "trusted/private_memory.hpp"

namespace specconv::enclave {
namespace {

static_assert(sizeof(sgx_sealed_data_t) == kSealHeaderBytes);

// The sealing key depends on who signed the enclave, and not on its code, so that a later release
// opens what this one sealed.
constexpr std::uint16_t kPolicy = SGX_KEYPOLICY_MRSIGNER;

// As in sgx_seal_data(): the debug flag and the reserved bits change the key, and XFRM does not.
constexpr sgx_attributes_t kAttributeMask = {0xFF0000000000000B, 0};
constexpr sgx_misc_select_t kMiscMask = 0xF0000000;

std::uint32_t blob_bytes(SealedContents contents) {
  return sealed_file_bytes(contents.bytes) - sizeof(Preamble);
}

// The SDK takes the policy and the lengths from the blob, which the host may have made.
bool has_expected_layout(const sgx_sealed_data_t* blob, SealedContents contents) {
  return blob->key_request.key_policy == kPolicy &&
         sgx_get_encrypt_txt_len(blob) == contents.bytes &&
         sgx_get_add_mac_txt_len(blob) == sizeof(Preamble);
}

bool open_blob(const sgx_sealed_data_t* blob, const Preamble& preamble, SealedContents contents) {
  if (!has_expected_layout(blob, contents)) return false;
  stop_speculation();
  Preamble authentic;
  std::uint32_t preamble_bytes = sizeof authentic;
  return sgx_unseal_data(blob, reinterpret_cast<std::uint8_t*>(&authentic), &preamble_bytes,
                         contents.data, &contents.bytes) == SGX_SUCCESS &&
         authentic == preamble;
}

}  // namespace

sc_status seal(SealedContents contents, const HostOutput& file, sc_error* error) {
  const Preamble& preamble = contents.preamble;
  Private<std::byte> blob;
  SPECCONV_TRY(blob.allocate(blob_bytes(contents), error));
  const sgx_status_t status = sgx_seal_data_ex(kPolicy, kAttributeMask, kMiscMask, sizeof preamble,
                                               reinterpret_cast<const std::uint8_t*>(&preamble),
                                               contents.bytes, contents.data, blob_bytes(contents),
                                               reinterpret_cast<sgx_sealed_data_t*>(blob.get()));
  SPECCONV_TRY(check_sdk(status, "seal", error));
  file.write(0, &preamble, sizeof preamble);
  file.write(sizeof preamble, blob.get(), blob_bytes(contents));
  return SC_OK;
}

sc_status unseal(const HostInput& file, SealedContents contents, sc_error* error) {
  Preamble preamble;
  file.read_start(&preamble, sizeof preamble);
  SPECCONV_TRY(check_preamble(preamble, contents.preamble.kind, error));
  if (file.size() != sealed_file_bytes(contents.bytes)) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the " << name_of(contents.preamble.kind) << " has " << file.size()
           << " bytes instead of " << sealed_file_bytes(contents.bytes) << "; copy it again";
  }
  Private<std::byte> blob;
  SPECCONV_TRY(blob.allocate(blob_bytes(contents), error));
  file.read(sizeof preamble, blob.get(), blob_bytes(contents));
  if (!open_blob(reinterpret_cast<const sgx_sealed_data_t*>(blob.get()), preamble, contents)) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the " << name_of(contents.preamble.kind)
           << " is damaged, or comes from another CPU or an enclave signed with another key; use it"
              " where it was sealed";
  }
  return SC_OK;
}

}  // namespace specconv::enclave
