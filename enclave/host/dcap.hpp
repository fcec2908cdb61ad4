// The binary interface of the functions that we call in Intel's DCAP libraries, whose headers the
// SDK lacks. Each returns 0, or a status of sgx_ql_lib_common.h.
#pragma once

#include "host/quoting.hpp"

namespace specconv::enclave::dcap {

// sgx_ql_qve_collateral_t. Certificates are PEM, and the lists of revoked ones PEM, DER or DER in
// hexadecimal, as the host's certificate service has them. A size counts a last zero byte.
struct Collateral {
  static constexpr std::array kNames = {
      "pck_crl_issuer_chain",     "root_ca_crl", "pck_crl", "tcb_info_issuer_chain", "tcb_info",
      "qe_identity_issuer_chain", "qe_identity"};
  struct Part {
    const std::uint8_t* data;
    std::uint32_t size;
  };

  std::uint32_t version, tee_type;
  std::array<Part, kNames.size()> parts;
};

extern "C" {
// In libsgx_dcap_ql.
int sgx_qe_get_target_info(QuotingTarget* target);
int sgx_qe_get_quote_size(std::uint32_t* bytes);
int sgx_qe_get_quote(const KeyReport* report, std::uint32_t bytes, std::uint8_t* quote);

// In libsgx_dcap_quoteverify. `*collateral` must be null at first.
int tee_qv_get_collateral(const std::uint8_t* quote, std::uint32_t quote_bytes,
                          Collateral** collateral, std::uint32_t* collateral_bytes);
int tee_qv_free_collateral(Collateral* collateral);
}

}  // namespace specconv::enclave::dcap
