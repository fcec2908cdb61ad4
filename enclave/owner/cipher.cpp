#include "owner/cipher.hpp"

#include <openssl/sha.h>

#include <cstring>

namespace specconv::enclave {

Cipher::Cipher(const SharedSecret& secret, const StreamHeader& header) : header_(header) {
  KeyMaterial material;
  const std::size_t bytes = material.fill(secret, header);
  check_openssl(context_ && SHA256(reinterpret_cast<const std::uint8_t*>(&material), bytes,
                                   key_.data()) != nullptr);
}

void Cipher::encrypt_body(std::string_view body, void* file) const {
  std::memcpy(file, &header_, header_.size());
  for (std::uint32_t number = 0; number < header_.body_records(); ++number) {
    encrypt(header_.body_record(number), &body[number * kBodyRecordBytes], file);
  }
}

void Cipher::encrypt(const Record& record, const void* text, void* file) const {
  char* const place = static_cast<char*>(file) + record.offset;
  check_openssl(start(record, true, text, place) && finish() &&
                EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes,
                                    place + record.bytes) == 1);
}

std::string Cipher::decrypt_body(std::string_view file) const {
  std::string body(header_.body_bytes, '\0');
  for (std::uint32_t number = 0; number < header_.body_records(); ++number) {
    decrypt(header_.body_record(number), file, &body[number * kBodyRecordBytes]);
  }
  return body;
}

void Cipher::decrypt(const Record& record, std::string_view file, void* text) const {
  std::array<char, kTagBytes> tag{};
  file.copy(tag.data(), tag.size(), record.offset + record.bytes);
  check_openssl(start(record, false, &file[record.offset], text) &&
                EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) ==
                    1);
  if (finish()) return;
  throw io::DataError("the {} was changed, or these are not the keys that it was made with",
                      name_of(header_.preamble.kind));
}

bool Cipher::start(const Record& record, bool encrypting, const void* from, void* to) const {
  int bytes = static_cast<int>(record.bytes);
  return EVP_CipherInit_ex(context_.get(), EVP_aes_128_gcm(), nullptr, key_.data(),
                           record.nonce().data(), encrypting ? 1 : 0) == 1 &&
         EVP_CipherUpdate(context_.get(), static_cast<std::uint8_t*>(to), &bytes,
                          static_cast<const std::uint8_t*>(from), bytes) == 1;
}

bool Cipher::finish() const {
  Bytes<EVP_MAX_BLOCK_LENGTH> nothing{};
  int bytes = 0;
  return EVP_CipherFinal_ex(context_.get(), nothing.data(), &bytes) == 1;
}

}  // namespace specconv::enclave
