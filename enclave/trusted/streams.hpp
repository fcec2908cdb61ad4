// Encrypted streams in the host's memory, of which the enclave holds one record at a time.
#pragma once

#include "trusted/host_memory.hpp"
#include "trusted/keys.hpp"
#include "trusted/private_memory.hpp"

namespace specconv::enclave {

// What a StreamReader or a StreamWriter takes from the heap.
inline std::size_t buffer_bytes(const StreamHeader& header) {
  return 2 * header.largest_record_bytes() + kTagBytes;
}

class StreamReader {
 public:
  // The header is then within its limits. It is authentic once any record has been read.
  sc_status open(const HostInput& file, Kind kind, sc_error* error);
  const StreamHeader& header() const { return header_; }

  sc_status unlock(const SharedSecret& secret, sc_error* error);

  // Takes the next bytes of the body. Read all that is wanted of it before any images.
  sc_status read_body(void* to, std::size_t bytes, sc_error* error);
  template <class T>
  sc_status read_body(Private<T>& to, std::size_t count, sc_error* error) {
    SPECCONV_TRY(to.allocate(count, error));
    return read_body(to.get(), count * sizeof(T), error);
  }

  // Fetches, authenticates and decrypts one record of images into text().
  sc_status read_images(std::uint32_t number, sc_error* error) {
    return read(header_.image_record(number), error);
  }
  const std::uint8_t* text() const { return text_.get(); }

 private:
  sc_status read(const Record& record, sc_error* error);

  HostInput file_;
  StreamHeader header_;
  std::uint64_t body_read_ = 0;
  Wiped<sgx_aes_gcm_128bit_key_t> key_;
  Private<std::uint8_t> record_, text_;
};

// Takes the body and then the images in order, so that no nonce can be used twice.
class StreamWriter {
 public:
  // The stream starts at `offset` in the file.
  explicit StreamWriter(const HostOutput& file, std::size_t offset = 0)
      : file_(file), offset_(offset) {}

  // Draws the header's id.
  sc_status open(const StreamHeader& header, const SharedSecret& secret, sc_error* error);

  sc_status append_body(const void* from, std::size_t bytes, sc_error* error);
  sc_status append_images(const void* text, sc_error* error) {
    return write(header_.image_record(records_written_++), text, error);
  }

 private:
  sc_status write(const Record& record, const void* text, sc_error* error);

  HostOutput file_;
  std::size_t offset_;
  StreamHeader header_;
  std::uint64_t body_written_ = 0;
  std::uint32_t records_written_ = 0;
  Wiped<sgx_aes_gcm_128bit_key_t> key_;
  Private<std::uint8_t> record_, text_;
};

}  // namespace specconv::enclave
