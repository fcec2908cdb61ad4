// The files that pass between the data's owner, the host and the enclave. docs/enclave.md gives
// their bytes. Each struct is stored as it lies in memory.
#pragma once

#include <specconv/base.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.hpp"

namespace specconv::enclave {

inline constexpr std::uint32_t kVersion = 4;
inline constexpr std::uint32_t kMaxImages = 1 << 26;
inline constexpr std::uint32_t kMaxEpochs = 10000;
inline constexpr std::uint64_t kMaxRecordBytes = 1 << 27;
inline constexpr std::uint64_t kMaxBodyBytes = std::uint64_t{1} << 33;
inline constexpr std::int32_t kMaxThreads = 16;  // TCSNum in trusted/config.xml

// Files of version 1 are for one network, LeNet-5, so they do not hold these sizes.
namespace first_format {
inline constexpr std::uint32_t kImageSide = 28;
inline constexpr std::uint32_t kClasses = 10;
inline constexpr std::uint32_t kWeightCount = 51902;
inline constexpr std::uint32_t kBatchImages = 128;
inline constexpr std::size_t kHeaderBytes = 120;
}  // namespace first_format

template <std::size_t Count>
using Bytes = std::array<std::uint8_t, Count>;

using PublicKey = Bytes<64>;     // a point of P-256: x, then y, both big-endian
using SharedSecret = Bytes<32>;  // the big-endian x of Diffie-Hellman between owner and enclave
using StreamId = Bytes<16>;

enum class Kind : std::uint32_t { kIdentity = 1, kModel, kTraining, kQuery, kAnswers, kWeights };

// Such as "training stream".
const char* name_of(Kind kind);

// The start of every file.
struct Preamble {
  std::array<char, 8> magic = {'S', 'C', 'E', 'N', 'C', 'L', 'A', 'V'};
  std::uint32_t version = kVersion;
  Kind kind{};

  bool operator==(const Preamble&) const = default;
};

sc_status check_preamble(const Preamble& preamble, Kind kind, sc_error* error);

// Which enclaves can open a sealed file: all that have this one's signer, or only those that also
// have its measurement. A model is sealed as its identity was.
enum class SealedTo : std::uint8_t { kSigner, kMeasurement };

// A key as the DER inside its PEM file. The SHA-256 of this is its fingerprint.
struct KeyInfo {
  // SubjectPublicKeyInfo of RFC 5480, up to the coordinates of an uncompressed point of P-256.
  Bytes<27> start = {0x30, 0x59, 0x30, 0x13, 0x06, 0x07, 0x2A, 0x86, 0x48,
                     0xCE, 0x3D, 0x02, 0x01, 0x06, 0x08, 0x2A, 0x86, 0x48,
                     0xCE, 0x3D, 0x03, 0x01, 0x07, 0x03, 0x42, 0x00, 0x04};
  PublicKey point{};
};

// What the enclave says of a new key, as the user data of its report.
struct KeyClaims {
  Bytes<32> fingerprint{};
  SealedTo sealed_to{};
  Bytes<31> zeros{};
};

// The secret contents of sealed files.
struct Identity {
  static constexpr Preamble kPreamble = {.version = 1, .kind = Kind::kIdentity};
  Bytes<32> private_key;  // little-endian
};
struct ModelKey {  // a stream of weights follows it
  static constexpr Preamble kPreamble = {.kind = Kind::kModel};
  SharedSecret secret;  // so that the model answers only its owner
};
struct FirstModel {
  static constexpr Preamble kPreamble = {.version = 1, .kind = Kind::kModel};
  SharedSecret secret;
  std::array<float, first_format::kWeightCount> weights;
};

// The preamble, then the SDK's sealed blob, which authenticates a copy of the preamble.
inline constexpr std::size_t kSealHeaderBytes = 560;
constexpr std::size_t sealed_file_bytes(std::size_t contents_bytes) {
  return sizeof(Preamble) + kSealHeaderBytes + contents_bytes + sizeof(Preamble);
}

inline constexpr std::size_t kTagBytes = 16;

inline constexpr std::size_t kBodyRecordBytes = 1 << 16;

// Ciphertext, and then its tag. It decrypts only at its own place in its own stream.
struct Record {
  std::uint64_t offset;
  std::size_t bytes;  // without the tag
  std::uint32_t number;
  bool in_body;

  Bytes<12> nonce() const {
    return std::bit_cast<Bytes<12>>(std::array<std::uint32_t, 3>{number, in_body ? 1U : 0U, 0});
  }
};

// A stream is this header, the records of its body, and then those of its images. The body is a
// model (formats/model.hpp), arrays (formats/arrays.hpp), or in answers to images the model's
// omissions and notes.
struct StreamHeader {
  Preamble preamble;
  StreamId id{};  // random, so that no two streams share a key
  // The id of the query in answers, and of the training stream in a query or weights. It is
  // zeros in a training stream, and may be in a query before version 4.
  StreamId refers_to{};
  std::uint32_t images = 0;
  std::uint32_t epochs = 0;  // in a training stream only
  PublicKey owner{};
  // Version 1 ends here.
  std::uint64_t body_bytes = 0;
  std::uint32_t image_bytes = 0;  // of pixels, or in answers of logits
  std::uint32_t record_images = 1;

  bool holds_arrays() const { return images == 0; }  // of a query or answers
  bool is_first_format() const { return preamble.version == 1; }
  std::size_t size() const {
    return is_first_format() ? first_format::kHeaderBytes : sizeof(StreamHeader);
  }

  std::uint32_t body_records() const { return ceil_div(body_bytes, kBodyRecordBytes); }
  Record body_record(std::uint32_t number) const;

  // Each holds the pixels of its images, and then their labels.
  std::uint32_t image_records() const { return ceil_div(images, record_images); }
  Record image_record(std::uint32_t number) const;
  std::uint32_t images_in(std::uint32_t record) const {
    return lesser(record_images, images - record * record_images);
  }
  std::size_t label_bytes() const;

  std::size_t largest_record_bytes() const;
  std::uint64_t file_bytes() const;
};

// Takes a file's first bytes, fills in the fields that version 1 lacks, and checks what can be
// checked without a key.
sc_status accept_header(StreamHeader& header, Kind kind, std::size_t file_bytes, sc_error* error);

// A stream's key is the first half of the SHA-256 of this: the one-step derivation of NIST SP
// 800-56C. A change to any byte of the header therefore fails every record.
struct KeyMaterial {
  Bytes<4> counter = {0, 0, 0, 1};
  SharedSecret secret{};
  Bytes<sizeof(StreamHeader)> header{};

  // Returns how many of its bytes to hash.
  std::size_t fill(const SharedSecret& agreed, const StreamHeader& stream) {
    secret = agreed;
    header = std::bit_cast<decltype(header)>(stream);
    return sizeof counter + sizeof secret + stream.size();
  }
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(StreamHeader) == 136 && sizeof(KeyMaterial) == 172, "no padding");

}  // namespace specconv::enclave
