// A model in the enclave's memory. It opens without its weights, so that a job can plan, and refuse
// a model that would not fit, before it takes the memory for them.
#pragma once

#include "formats/model.hpp"
#include "trusted/streams.hpp"

namespace specconv::enclave {

class Model {
 public:
  // Call one of these two, once. The stream must outlive the model.
  sc_status open_sent(StreamReader& training, const SharedSecret& secret, SealedTo sealed_to,
                      sc_error* error);
  sc_status open_sealed(const HostInput& file, sc_error* error);

  // Reads the weights and the optimiser's moments. Where the file has none, they start as zeros.
  sc_status load(std::uint64_t moments_bytes, sc_error* error);
  // What the model takes once it is loaded, with the buffers to read and write it.
  std::uint64_t heap_bytes(std::uint64_t moments_bytes) const;

  ModelHead& head() { return head_.value; }
  const ModelHead& head() const { return head_.value; }
  const SharedSecret& secret() const { return key_.value.secret; }
  // The id of the training stream that it came in. A sealed model of version 1 has zeros.
  const StreamId& origin() const { return origin_; }

  const StoredLayer* layers() const { return layers_.get(); }
  const std::uint8_t* connections() const { return connections_.get(); }
  const std::uint8_t* graphs() const { return graphs_.get(); }
  const std::uint8_t* notes() const { return notes_.get(); }
  void* weights() const { return weights_.get(); }
  void* moments() const { return moments_.get(); }

  // The sizes of the files that seal() and export_to() write.
  std::uint64_t sealed_bytes(std::uint64_t moments_bytes) const;
  std::uint64_t exported_bytes() const { return weights_header(0).file_bytes(); }

  // Only an unfinished model keeps its moments.
  sc_status seal(const HostOutput& file, sc_error* error);
  sc_status export_to(const HostOutput& file, sc_error* error) { return write(file, 0, error); }

 private:
  // Reads all parts of the body that come before the weights.
  sc_status read_outline(StreamReader& stream, sc_error* error);
  sc_status become_lenet5(sc_error* error);
  sc_status open_first_format(const HostInput& file, sc_error* error);
  StreamHeader weights_header(std::uint64_t moments_bytes) const;
  sc_status write(const HostOutput& file, std::size_t offset, sc_error* error);

  Wiped<ModelKey> key_;
  SealedTo sealed_to_{};  // as the file that the secret came from
  StreamId origin_{};
  Wiped<ModelHead> head_;
  Private<StoredLayer> layers_;
  Private<std::uint8_t> connections_, graphs_, notes_, weights_, moments_;
  StreamReader sealed_;
  StreamReader* source_ = nullptr;  // that load() reads; null for a model of version 1
};

}  // namespace specconv::enclave
