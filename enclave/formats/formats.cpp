#include "formats/formats.hpp"

#include <specconv/net.h>

#include "base/failure.hpp"

namespace specconv::enclave {

const char* name_of(Kind kind) {
  switch (kind) {
    case Kind::kIdentity:
      return "sealed identity";
    case Kind::kModel:
      return "sealed model";
    case Kind::kTraining:
      return "training stream";
    case Kind::kQuery:
      return "query";
    case Kind::kAnswers:
      return "stream of answers";
    case Kind::kWeights:
      return "stream of weights";
  }
  return "file of unknown kind";
}

sc_status check_preamble(const Preamble& preamble, Kind kind, sc_error* error) {
  constexpr Preamble kCurrent;
  if (preamble.magic != kCurrent.magic) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "expected a " << name_of(kind)
           << " but got a file that neither specconv-enclave nor specconv-owner wrote";
  }
  if (preamble.version < 1 || preamble.version > kVersion) {
    return Failure(error, SC_UNSUPPORTED)
           << "the " << name_of(kind) << " has format version " << preamble.version
           << " but this release reads up to " << kVersion << "; use the release that wrote it";
  }
  if (preamble.kind != kind) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "expected a " << name_of(kind) << " but got a " << name_of(preamble.kind);
  }
  return SC_OK;
}

Record StreamHeader::body_record(std::uint32_t number) const {
  return {size() + number * (kBodyRecordBytes + kTagBytes),
          lesser(kBodyRecordBytes, body_bytes - number * kBodyRecordBytes), number, true};
}

Record StreamHeader::image_record(std::uint32_t number) const {
  const std::size_t each = image_bytes + label_bytes();
  const std::uint64_t first = size() + body_bytes + body_records() * kTagBytes;
  return {first + number * (record_images * each + kTagBytes), images_in(number) * each, number,
          false};
}

std::size_t StreamHeader::label_bytes() const {
  if (preamble.kind != Kind::kTraining) return 0;
  return is_first_format() ? 1 : sizeof(std::int32_t);
}

std::size_t StreamHeader::largest_record_bytes() const {
  return greater(body_record(0).bytes, image_record(0).bytes);
}

std::uint64_t StreamHeader::file_bytes() const {
  return image_record(0).offset + images * (image_bytes + label_bytes()) +
         image_records() * kTagBytes;
}

sc_status accept_header(StreamHeader& header, Kind kind, std::size_t file_bytes, sc_error* error) {
  using namespace first_format;
  SPECCONV_TRY(check_preamble(header.preamble, kind, error));
  if (header.is_first_format()) {
    header.body_bytes = 0;
    header.image_bytes =
        kind == Kind::kAnswers ? kClasses * sizeof(float) : kImageSide * kImageSide;
    header.record_images = kBatchImages;
  }
  // Decrypting a record is what authenticates the header, so a stream needs images or a body.
  const std::uint32_t least = header.body_bytes > 0 ? 0 : 1;
  if (header.images < least || header.images > kMaxImages) {
    return Failure(error, SC_INVALID_SHAPE) << "the " << name_of(kind) << " has " << header.images
                                            << " images but may have 1 to " << kMaxImages;
  }
  if (kind == Kind::kTraining && (header.epochs < least || header.epochs > kMaxEpochs)) {
    return Failure(error, SC_INVALID_SHAPE) << "the training stream asks for " << header.epochs
                                            << " epochs but may ask for 1 to " << kMaxEpochs;
  }
  if (header.body_bytes > kMaxBodyBytes || header.record_images < 1 ||
      header.record_images > SC_MAX_BATCH ||
      header.record_images * (header.image_bytes + header.label_bytes()) > kMaxRecordBytes) {
    return Failure(error, SC_TOO_LARGE)
           << "the " << name_of(kind) << " has impossible sizes in its header; copy it again";
  }
  if (file_bytes != header.file_bytes()) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the " << name_of(kind) << " has " << file_bytes << " bytes but its header promises "
           << header.file_bytes() << "; copy it again";
  }
  return SC_OK;
}

}  // namespace specconv::enclave
