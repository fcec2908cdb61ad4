// Keys as the `openssl` command reads and writes them.
#pragma once

#include <string>

#include "formats/formats.hpp"
#include "io/file.hpp"

namespace specconv::enclave {

// What the owner needs to write to one enclave, and to read its answers.
struct Channel {
  PublicKey owner{}, enclave{};
  SharedSecret secret{};
};

Channel open_channel(const io::Path& owner_private_key, const io::Path& enclave_public_key);

std::string pem_of(const PublicKey& key);
// In hexadecimal, as `openssl pkey -pubin -outform DER | sha256sum` prints it.
std::string fingerprint_of(const PublicKey& key);

}  // namespace specconv::enclave
