#include "trusted/sealing.hpp"

#include <sgx_tseal.h>

#include "trusted/keys.hpp"
#include "trusted/private_memory.hpp"

namespace specconv::enclave {
namespace {

static_assert(sizeof(sgx_sealed_data_t) == kSealHeaderBytes);

std::uint16_t policy_of(SealedTo sealed_to) {
  return SGX_KEYPOLICY_MRSIGNER | (sealed_to == SealedTo::kSigner ? 0 : SGX_KEYPOLICY_MRENCLAVE);
}

// The policy goes into the sealing key, so a blob opens only with the one that it was made with.
SealedTo sealed_to_of(const sgx_sealed_data_t* blob) {
  const bool is_measured = (blob->key_request.key_policy & SGX_KEYPOLICY_MRENCLAVE) != 0;
  return is_measured ? SealedTo::kMeasurement : SealedTo::kSigner;
}

// As in sgx_seal_data(): the debug flag and the reserved bits change the key, and XFRM does not.
constexpr sgx_attributes_t kAttributeMask = {0xFF0000000000000B, 0};
constexpr sgx_misc_select_t kMiscMask = 0xF0000000;

std::uint32_t blob_bytes(SealedContents contents) {
  return sealed_file_bytes(contents.bytes) - sizeof(Preamble);
}

// The SDK takes the policy and the lengths from the blob, which the host may have made.
bool has_expected_layout(const sgx_sealed_data_t* blob, SealedContents contents) {
  return blob->key_request.key_policy == policy_of(sealed_to_of(blob)) &&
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

sc_status seal(SealedContents contents, SealedTo sealed_to, const HostOutput& file,
               sc_error* error) {
  const Preamble& preamble = contents.preamble;
  Private<std::byte> blob;
  SPECCONV_TRY(blob.allocate(blob_bytes(contents), error));
  const sgx_status_t status = sgx_seal_data_ex(
      policy_of(sealed_to), kAttributeMask, kMiscMask, sizeof preamble,
      reinterpret_cast<const std::uint8_t*>(&preamble), contents.bytes, contents.data,
      blob_bytes(contents), reinterpret_cast<sgx_sealed_data_t*>(blob.get()));
  SPECCONV_TRY(check_sdk(status, "seal", error));
  file.write(0, &preamble, sizeof preamble);
  file.write(sizeof preamble, blob.get(), blob_bytes(contents));
  return SC_OK;
}

sc_status unseal(const HostInput& file, SealedContents contents, SealedTo& sealed_to,
                 sc_error* error) {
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
  const auto* const sealed = reinterpret_cast<const sgx_sealed_data_t*>(blob.get());
  sealed_to = sealed_to_of(sealed);
  if (!open_blob(sealed, preamble, contents)) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the " << name_of(contents.preamble.kind)
           << " is damaged, or comes from another CPU or an enclave with another "
           << (sealed_to == SealedTo::kSigner ? "signer" : "signer or measurement")
           << "; use it where it was sealed";
  }
  return SC_OK;
}

}  // namespace specconv::enclave
