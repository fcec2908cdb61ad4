#include "trusted/streams.hpp"

namespace specconv::enclave {
namespace {

sgx_aes_gcm_128bit_tag_t* tag_after(std::uint8_t* text, std::size_t bytes) {
  return reinterpret_cast<sgx_aes_gcm_128bit_tag_t*>(text + bytes);
}

sc_status check_within_body(const StreamHeader& header, std::uint64_t end, sc_error* error) {
  if (end <= header.body_bytes) return SC_OK;
  return Failure(error, SC_INVALID_SHAPE) << "the " << name_of(header.preamble.kind)
                                          << " is too short for what it says that it holds";
}

const char* other_keys(Kind kind) {
  if (kind == Kind::kTraining)
    return "encrypted for another identity; have its owner encrypt it again";
  if (kind == Kind::kWeights) return "belongs to another owner's model; copy the model again";
  return "encrypted with other keys than the model's training stream; have its owner encrypt it "
         "again";
}

}  // namespace

sc_status StreamReader::open(const HostInput& file, Kind kind, sc_error* error) {
  file_ = file;
  file_.read_start(&header_, sizeof header_);
  SPECCONV_TRY(accept_header(header_, kind, file_.size(), error));
  stop_speculation();
  return SC_OK;
}

sc_status StreamReader::unlock(const SharedSecret& secret, sc_error* error) {
  SPECCONV_TRY(record_.allocate(header_.largest_record_bytes() + kTagBytes, error));
  SPECCONV_TRY(text_.allocate(header_.largest_record_bytes(), error));
  return derive_stream_key(secret, header_, key_.value, error);
}

sc_status StreamReader::read_body(void* to, std::size_t bytes, sc_error* error) {
  SPECCONV_TRY(check_within_body(header_, body_read_ + bytes, error));
  for (std::size_t done = 0; done < bytes;) {
    const Record record = header_.body_record(body_read_ / kBodyRecordBytes);
    const std::size_t used = body_read_ % kBodyRecordBytes;
    if (used == 0) SPECCONV_TRY(read(record, error));
    const std::size_t part = lesser(bytes - done, record.bytes - used);
    std::memcpy(static_cast<std::uint8_t*>(to) + done, text_.get() + used, part);
    done += part;
    body_read_ += part;
  }
  return SC_OK;
}

sc_status StreamReader::read(const Record& record, sc_error* error) {
  const auto nonce = record.nonce();
  // Copy first, or the host could change the record between its authentication and its decryption.
  file_.read(record.offset, record_.get(), record.bytes + kTagBytes);
  const sgx_status_t status = sgx_rijndael128GCM_decrypt(
      &key_.value, record_.get(), record.bytes, text_.get(), nonce.data(), nonce.size(), nullptr, 0,
      tag_after(record_.get(), record.bytes));
  if (status != SGX_ERROR_MAC_MISMATCH) return check_sdk(status, "decrypt", error);
  const Kind kind = header_.preamble.kind;
  return Failure(error, SC_INVALID_ARGUMENT)
         << (record.in_body ? "model record " : "record ") << record.number << " of the "
         << name_of(kind) << " was changed, or " << other_keys(kind);
}

sc_status StreamWriter::open(const StreamHeader& header, const SharedSecret& secret,
                             sc_error* error) {
  header_ = header;
  // A random id gives a new key. Otherwise the host could repeat a call, with other threads for
  // one, and get two different texts under the same key and nonce.
  SPECCONV_TRY(draw_random(header_.id.data(), header_.id.size(), error));
  SPECCONV_TRY(derive_stream_key(secret, header_, key_.value, error));
  SPECCONV_TRY(record_.allocate(header_.largest_record_bytes() + kTagBytes, error));
  SPECCONV_TRY(text_.allocate(header_.body_record(0).bytes, error));
  file_.write(offset_, &header_, header_.size());
  return SC_OK;
}

sc_status StreamWriter::append_body(const void* from, std::size_t bytes, sc_error* error) {
  SPECCONV_TRY(check_within_body(header_, body_written_ + bytes, error));
  for (std::size_t done = 0; done < bytes;) {
    const Record record = header_.body_record(body_written_ / kBodyRecordBytes);
    const std::size_t used = body_written_ % kBodyRecordBytes;
    const std::size_t part = lesser(bytes - done, record.bytes - used);
    std::memcpy(text_.get() + used, static_cast<const std::uint8_t*>(from) + done, part);
    done += part;
    body_written_ += part;
    if (used + part == record.bytes) SPECCONV_TRY(write(record, text_.get(), error));
  }
  return SC_OK;
}

sc_status StreamWriter::write(const Record& record, const void* text, sc_error* error) {
  const auto nonce = record.nonce();
  const sgx_status_t status = sgx_rijndael128GCM_encrypt(
      &key_.value, static_cast<const std::uint8_t*>(text), record.bytes, record_.get(),
      nonce.data(), nonce.size(), nullptr, 0, tag_after(record_.get(), record.bytes));
  SPECCONV_TRY(check_sdk(status, "encrypt", error));
  file_.write(offset_ + record.offset, record_.get(), record.bytes + kTagBytes);
  return SC_OK;
}

}  // namespace specconv::enclave
