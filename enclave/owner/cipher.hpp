// AES-128-GCM under one stream's key.
#pragma once

#include <openssl/evp.h>

#include <string>
#include <string_view>

#include "formats/formats.hpp"
#include "owner/openssl.hpp"

namespace specconv::enclave {

class Cipher {
 public:
  Cipher(const SharedSecret& secret, const StreamHeader& header);

  // `file` has the header's file_bytes(). This writes the header and the body.
  void encrypt_body(std::string_view body, void* file) const;
  void encrypt(const Record& record, const void* text, void* file) const;

  // These throw unless what they read is authentic.
  std::string decrypt_body(std::string_view file) const;
  void decrypt(const Record& record, std::string_view file, void* text) const;

 private:
  bool start(const Record& record, bool encrypting, const void* from, void* to) const;
  bool finish() const;

  StreamHeader header_;
  Bytes<32> key_{};
  Owned<EVP_CIPHER_CTX> context_{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
};

}  // namespace specconv::enclave
