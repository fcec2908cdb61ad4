#include "host/quoting.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <span>
#include <vector>

#include "host/dcap.hpp"
#include "io/error.hpp"

namespace specconv::enclave {
namespace {

struct Library {
  const char *file, *package;
};
constexpr Library kQuoting = {"libsgx_dcap_ql.so.1", "libsgx-dcap-ql"};
constexpr Library kCollateral = {"libsgx_dcap_quoteverify.so.1", "libsgx-dcap-quote-verify"};

// The library stays loaded, since it keeps its enclaves and keys from one call to the next.
template <class Function, class... Arguments>
void call(const Library& library, const char* name, Arguments... arguments) {
  void* const loaded = dlopen(library.file, RTLD_NOW);
  void* const function = loaded != nullptr ? dlsym(loaded, name) : nullptr;
  if (function == nullptr) {
    throw io::DataError("a quote needs Intel's package {}: {}", library.package, dlerror());
  }
  if (const int status = reinterpret_cast<Function*>(function)(arguments...); status != 0) {
    throw io::DataError(
        "{} failed with status {:#06x}. A quote needs a HW build, a user in the group sgx_prv, and "
        "a certificate service in /etc/sgx_default_qcnl.conf that knows this platform",
        name, status);
  }
}
#define SPECCONV_CALL(library, name, ...) call<decltype(dcap::name)>(library, #name, __VA_ARGS__)

std::string json_field(const char* name, std::span<const std::uint8_t> bytes) {
  return fmt::format(",\n \"{}\": \"{:02x}\"", name, fmt::join(bytes, ""));
}

}  // namespace

QuotingTarget quoting_target() {
  QuotingTarget target{};
  SPECCONV_CALL(kQuoting, sgx_qe_get_target_info, &target);
  return target;
}

std::string quote_file(const KeyReport& report) {
  std::uint32_t bytes = 0, collateral_bytes = 0;
  SPECCONV_CALL(kQuoting, sgx_qe_get_quote_size, &bytes);
  std::vector<std::uint8_t> quote(bytes);
  SPECCONV_CALL(kQuoting, sgx_qe_get_quote, &report, bytes, quote.data());
  std::string file = R"({"specconv_quote": 1)" + json_field("quote", quote);

  dcap::Collateral* collateral = nullptr;
  SPECCONV_CALL(kCollateral, tee_qv_get_collateral, quote.data(), bytes, &collateral,
                &collateral_bytes);
  for (std::size_t i = 0; i < collateral->parts.size(); ++i) {
    const dcap::Collateral::Part& part = collateral->parts[i];
    file += json_field(dcap::Collateral::kNames[i], {part.data, part.size});
  }
  SPECCONV_CALL(kCollateral, tee_qv_free_collateral, collateral);
  return file + "}\n";
}

}  // namespace specconv::enclave
