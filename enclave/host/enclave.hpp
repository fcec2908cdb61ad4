// The host's side of the boundary. Nothing here is trusted, or ever sees a secret.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "formats/formats.hpp"
#include "host/quoting.hpp"
#include "io/file.hpp"

namespace specconv::enclave {

struct NewIdentity {
  std::string sealed;
  PublicKey public_key{};
  KeyReport report{};
};

struct Trained {
  std::string sealed;  // the model, or the progress so far
  std::int64_t steps_taken, step, steps;
};

// Files go in and come out as their bytes. A refusal throws the enclave's message.
class Enclave {
 public:
  explicit Enclave(const io::Path& image);
  Enclave(const Enclave&) = delete;
  Enclave& operator=(const Enclave&) = delete;
  ~Enclave();

  static bool is_simulated();

  sc_isa isa() const;

  NewIdentity create_identity(SealedTo sealed_to, const QuotingTarget& target) const;
  // Returns at the end of the run, or of the first step at which `stop` is set.
  Trained train(std::string_view identity, std::string_view stream, const std::string& progress,
                const std::atomic<bool>& stop, int threads) const;
  std::string predict(std::string_view model, std::string_view query, int threads) const;
  std::string export_weights(std::string_view model) const;

 private:
  std::uint64_t id_ = 0;
};

}  // namespace specconv::enclave
