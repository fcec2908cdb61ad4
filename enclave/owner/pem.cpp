#include "owner/pem.hpp"

#include <fmt/format.h>
#include <openssl/core_names.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include "owner/openssl.hpp"

namespace specconv::enclave {
namespace {

constexpr int kCoordinateBytes = sizeof(PublicKey) / 2;

using KeyReader = EVP_PKEY* (*)(BIO*, EVP_PKEY**, pem_password_cb*, void*);

Owned<EVP_PKEY> read_key(const io::Path& path, KeyReader reader, std::string_view wanted) {
  return io::within(path.string(), [&] {
    const io::MappedFile file(path);
    const std::string_view text = file.bytes().substr(0, 1 << 16);
    const Owned<BIO> input(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())),
                           BIO_free_all);
    Owned<EVP_PKEY> key(reader(input.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
    std::array<char, 64> curve{};
    if (!key || EVP_PKEY_get_group_name(key.get(), curve.data(), curve.size(), nullptr) != 1 ||
        std::string_view(curve.data()) != SN_X9_62_prime256v1) {
      throw io::DataError("it is not {}", wanted);
    }
    return key;
  });
}

void write_coordinate(const EVP_PKEY* key, const char* name, std::uint8_t* to) {
  BIGNUM* number = nullptr;
  check_openssl(EVP_PKEY_get_bn_param(key, name, &number) == 1);
  const Owned<BIGNUM> owned(number, BN_free);
  check_openssl(BN_bn2binpad(number, to, kCoordinateBytes) == kCoordinateBytes);
}

PublicKey point_of(const EVP_PKEY* key) {
  PublicKey point{};
  write_coordinate(key, OSSL_PKEY_PARAM_EC_PUB_X, point.data());
  write_coordinate(key, OSSL_PKEY_PARAM_EC_PUB_Y, &point[kCoordinateBytes]);
  return point;
}

Bytes<sizeof(KeyInfo)> der_of(const PublicKey& key) {
  return std::bit_cast<Bytes<sizeof(KeyInfo)>>(KeyInfo{.point = key});
}

}  // namespace

Channel open_channel(const io::Path& owner_private_key, const io::Path& enclave_public_key) {
  const auto owner = read_key(owner_private_key, PEM_read_bio_PrivateKey,
                              "a private key of P-256 in PEM form; make one with `openssl genpkey "
                              "-algorithm EC -pkeyopt ec_paramgen_curve:P-256`");
  const auto enclave = read_key(enclave_public_key, PEM_read_bio_PUBKEY,
                                "a public key of P-256 in PEM form, as `specconv-enclave init` "
                                "writes it");
  Channel channel = {point_of(owner.get()), point_of(enclave.get())};
  const Owned<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new(owner.get(), nullptr), EVP_PKEY_CTX_free);
  std::size_t bytes = channel.secret.size();
  check_openssl(context && EVP_PKEY_derive_init(context.get()) == 1 &&
                EVP_PKEY_derive_set_peer(context.get(), enclave.get()) == 1 &&
                EVP_PKEY_derive(context.get(), channel.secret.data(), &bytes) == 1);
  return channel;
}

std::string pem_of(const PublicKey& key) {
  const auto der = der_of(key);
  const Owned<BIO> output(BIO_new(BIO_s_mem()), BIO_free_all);
  check_openssl(output &&
                PEM_write_bio(output.get(), PEM_STRING_PUBLIC, "", der.data(), der.size()) > 0);
  char* text = nullptr;
  const auto bytes = static_cast<std::size_t>(BIO_get_mem_data(output.get(), &text));
  return {text, bytes};
}

std::string fingerprint_of(const PublicKey& key) {
  const auto der = der_of(key);
  Bytes<SHA256_DIGEST_LENGTH> hash{};
  check_openssl(SHA256(der.data(), der.size(), hash.data()) != nullptr);
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

}  // namespace specconv::enclave
