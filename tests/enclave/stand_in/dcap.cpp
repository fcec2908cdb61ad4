// A stand-in for Intel's quoting libraries, for tests only. It signs any report, as the platform
// that authority.py has written to the folder SPECCONV_TEST_PLATFORM.
#include "host/dcap.hpp"

#include <openssl/ec.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <memory>

namespace specconv::enclave::dcap {
namespace {

constexpr int kInvalidParameter = 0xE002, kNoCertificate = 0xE011, kNoCollateral = 0xE01B;
constexpr std::size_t kBodyBytes = 384, kNumberBytes = 32;

std::string platform_file(const std::string& name) {
  std::ifstream file(std::getenv("SPECCONV_TEST_PLATFORM") + ("/" + name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// ECDSA's two numbers, big-endian.
void sign(const std::uint8_t* text, std::size_t bytes, std::uint8_t* signature) {
  const std::string pem = platform_file("attestation_key");
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  EVP_PKEY* const key = PEM_read_bio_PrivateKey(input.get(), nullptr, nullptr, nullptr);
  EVP_MD_CTX* const context = EVP_MD_CTX_new();
  Bytes<80> der{};
  std::size_t der_bytes = der.size();
  EVP_DigestSignInit(context, nullptr, EVP_sha256(), nullptr, key);
  EVP_DigestSign(context, der.data(), &der_bytes, text, bytes);
  const std::uint8_t* start = der.data();
  ECDSA_SIG* const numbers = d2i_ECDSA_SIG(nullptr, &start, static_cast<long>(der_bytes));
  BN_bn2binpad(ECDSA_SIG_get0_r(numbers), signature, kNumberBytes);
  BN_bn2binpad(ECDSA_SIG_get0_s(numbers), signature + kNumberBytes, kNumberBytes);
  ECDSA_SIG_free(numbers);
  EVP_MD_CTX_free(context);
  EVP_PKEY_free(key);
}

struct HeldCollateral : Collateral {
  std::array<std::string, kNames.size()> contents;
};

}  // namespace

int sgx_qe_get_target_info(QuotingTarget* target) {
  *target = {};
  return platform_file("blank_quote").empty() ? kNoCertificate : 0;
}

int sgx_qe_get_quote_size(std::uint32_t* bytes) {
  *bytes = platform_file("blank_quote").size();
  return 0;
}

// A quote starts with its header, the report's body, the size of the rest, and their signature.
int sgx_qe_get_quote(const KeyReport* report, std::uint32_t bytes, std::uint8_t* quote) {
  constexpr std::size_t kHeaderBytes = 48, kSignedBytes = kHeaderBytes + kBodyBytes;
  const std::string blank = platform_file("blank_quote");
  if (bytes != blank.size()) return kInvalidParameter;
  std::ranges::copy(blank, quote);
  std::copy_n(report->bytes.data(), kBodyBytes, quote + kHeaderBytes);
  sign(quote, kSignedBytes, quote + kSignedBytes + sizeof(std::uint32_t));
  return 0;
}

int tee_qv_get_collateral(const std::uint8_t*, std::uint32_t, Collateral** collateral,
                          std::uint32_t*) {
  if (*collateral != nullptr) return kInvalidParameter;
  auto held = std::make_unique<HeldCollateral>();
  for (std::size_t i = 0; i < held->parts.size(); ++i) {
    const std::string& part = held->contents[i] = platform_file(Collateral::kNames[i]);
    if (part.empty()) return kNoCollateral;
    held->parts[i] = {reinterpret_cast<const std::uint8_t*>(part.c_str()),
                      static_cast<std::uint32_t>(part.size() + 1)};
  }
  *collateral = held.release();
  return 0;
}

int tee_qv_free_collateral(Collateral* collateral) {
  delete static_cast<HeldCollateral*>(collateral);
  return 0;
}

}  // namespace specconv::enclave::dcap
