// Files that only an enclave from the same signer, on this CPU, can read or could have written.
#pragma once

#include "formats/formats.hpp"
#include "trusted/host_memory.hpp"

namespace specconv::enclave {

struct SealedContents {
  template <class Contents>
  explicit SealedContents(Contents& contents)
      : preamble(Contents::kPreamble),
        data(reinterpret_cast<std::uint8_t*>(&contents)),
        bytes(sizeof contents) {}

  Preamble preamble;
  std::uint8_t* data;
  std::uint32_t bytes;
};

sc_status seal(SealedContents contents, SealedTo sealed_to, const HostOutput& file,
               sc_error* error);
sc_status unseal(const HostInput& file, SealedContents contents, SealedTo& sealed_to,
                 sc_error* error);

}  // namespace specconv::enclave
