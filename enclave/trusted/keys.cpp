#include "trusted/keys.hpp"

#include <sgx_trts.h>
#include <sgx_utils.h>

#include "trusted/private_memory.hpp"

namespace specconv::enclave {
namespace {

constexpr std::size_t kNumberBytes = SGX_ECP256_KEY_SIZE;

// The SDK's numbers are little-endian, and everyone else's big-endian.
void swap_number(const std::uint8_t* from, std::uint8_t* to) {
  for (std::size_t i = 0; i < kNumberBytes; ++i) to[i] = from[kNumberBytes - 1 - i];
}

class Curve {
 public:
  Curve() = default;
  Curve(const Curve&) = delete;
  Curve& operator=(const Curve&) = delete;
  ~Curve() {
    if (handle_ != nullptr) sgx_ecc256_close_context(handle_);
  }

  sc_status open(sc_error* error) {
    return check_sdk(sgx_ecc256_open_context(&handle_), "set up P-256", error);
  }
  sgx_ecc_state_handle_t handle() const { return handle_; }

 private:
  sgx_ecc_state_handle_t handle_ = nullptr;
};

}  // namespace

sc_status check_sdk(sgx_status_t status, const char* action, sc_error* error) {
  if (status == SGX_SUCCESS) return SC_OK;
  return Failure(error, SC_UNSUPPORTED)
         << "the SDK could not " << action << ": status " << static_cast<int>(status);
}

sc_status draw_random(void* to, std::size_t bytes, sc_error* error) {
  return check_sdk(sgx_read_rand(static_cast<unsigned char*>(to), bytes), "draw random numbers",
                   error);
}

sc_status create_key_pair(Identity& identity, PublicKey& public_key, sc_error* error) {
  Curve curve;
  SPECCONV_TRY(curve.open(error));
  Wiped<sgx_ec256_private_t> scalar;
  sgx_ec256_public_t point{};
  SPECCONV_TRY(check_sdk(sgx_ecc256_create_key_pair(&scalar.value, &point, curve.handle()),
                         "make a key pair", error));
  std::memcpy(identity.private_key.data(), scalar.value.r, kNumberBytes);
  swap_number(point.gx, public_key.data());
  swap_number(point.gy, public_key.data() + kNumberBytes);
  return SC_OK;
}

sc_status report_key(const PublicKey& key, SealedTo sealed_to, const sgx_target_info_t* target,
                     sgx_report_t* report, sc_error* error) {
  const KeyInfo info = {.point = key};
  sgx_sha256_hash_t hash;
  SPECCONV_TRY(
      check_sdk(sgx_sha256_msg(reinterpret_cast<const std::uint8_t*>(&info), sizeof info, &hash),
                "hash the key", error));
  const auto claims = std::bit_cast<sgx_report_data_t>(
      KeyClaims{.fingerprint = std::bit_cast<Bytes<32>>(hash), .sealed_to = sealed_to});
  return check_sdk(sgx_create_report(target, &claims, report), "make a report", error);
}

sc_status agree_on_secret(const Identity& identity, const PublicKey& owner, SharedSecret& secret,
                          sc_error* error) {
  Curve curve;
  SPECCONV_TRY(curve.open(error));
  sgx_ec256_public_t point{};
  swap_number(owner.data(), point.gx);
  swap_number(owner.data() + kNumberBytes, point.gy);
  // Points of a weaker curve would give the private key away, a few bits with each stream.
  int valid = 0;
  if (sgx_ecc256_check_point(&point, curve.handle(), &valid) != SGX_SUCCESS || valid == 0) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the owner's key in the training stream is not a point of P-256; copy it again";
  }
  Wiped<sgx_ec256_private_t> scalar;
  Wiped<sgx_ec256_dh_shared_t> shared;
  std::memcpy(scalar.value.r, identity.private_key.data(), kNumberBytes);
  SPECCONV_TRY(check_sdk(
      sgx_ecc256_compute_shared_dhkey(&scalar.value, &point, &shared.value, curve.handle()),
      "agree on a key", error));
  swap_number(shared.value.s, secret.data());
  return SC_OK;
}

sc_status derive_stream_key(const SharedSecret& secret, const StreamHeader& header,
                            sgx_aes_gcm_128bit_key_t& key, sc_error* error) {
  Wiped<KeyMaterial> material;
  const std::size_t bytes = material.value.fill(secret, header);
  Wiped<sgx_sha256_hash_t> hash;
  SPECCONV_TRY(check_sdk(
      sgx_sha256_msg(reinterpret_cast<const std::uint8_t*>(&material.value), bytes, &hash.value),
      "derive a key", error));
  std::memcpy(key, hash.value, sizeof key);
  return SC_OK;
}

}  // namespace specconv::enclave
