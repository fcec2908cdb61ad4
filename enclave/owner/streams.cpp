#include "owner/streams.hpp"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <specconv/net.h>

#include <cstring>

#include "formats/header.hpp"
#include "owner/openssl.hpp"

namespace specconv::enclave {
namespace {

// AES-128-GCM under one stream's key. A record is a batch's ciphertext, then its tag.
class Cipher {
 public:
  Cipher(const SharedSecret& secret, const StreamHeader& header) : header_(header) {
    const KeyMaterial material{.secret = secret, .header = header};
    check_openssl(context_ && SHA256(reinterpret_cast<const std::uint8_t*>(&material),
                                     sizeof material, key_.data()) != nullptr);
  }

  void encrypt(std::uint32_t batch, const std::uint8_t* text, std::uint8_t* record) const {
    check_openssl(start(batch, true, text, record) && finish() &&
                  EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes,
                                      record + header_.text_bytes(batch)) == 1);
  }

  bool decrypt(std::uint32_t batch, const std::uint8_t* record, std::uint8_t* text) const {
    Bytes<kTagBytes> tag{};
    std::memcpy(tag.data(), record + header_.text_bytes(batch), tag.size());
    check_openssl(
        start(batch, false, record, text) &&
        EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1);
    return finish();
  }

 private:
  bool start(std::uint32_t batch, bool encrypting, const std::uint8_t* from,
             std::uint8_t* to) const {
    int bytes = static_cast<int>(header_.text_bytes(batch));
    return EVP_CipherInit_ex(context_.get(), EVP_aes_128_gcm(), nullptr, key_.data(),
                             nonce_of(batch).data(), encrypting ? 1 : 0) == 1 &&
           EVP_CipherUpdate(context_.get(), to, &bytes, from, bytes) == 1;
  }

  bool finish() const {
    Bytes<EVP_MAX_BLOCK_LENGTH> nothing{};
    int bytes = 0;
    return EVP_CipherFinal_ex(context_.get(), nothing.data(), &bytes) == 1;
  }

  StreamHeader header_;
  Bytes<SHA256_DIGEST_LENGTH> key_{};
  Owned<EVP_CIPHER_CTX> context_{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
};

template <class T>
T draw_random() {
  T value{};
  check_openssl(RAND_bytes(reinterpret_cast<std::uint8_t*>(&value), sizeof value) == 1);
  return value;
}

StreamHeader new_header(Kind kind, const Channel& channel, std::size_t images) {
  if (images < 1 || images > kMaxImages) {
    throw io::DataError("there are {} images but a {} takes 1 to {}", images, name_of(kind),
                        kMaxImages);
  }
  return {.preamble = {.kind = kind},
          .id = draw_random<StreamId>(),
          .images = static_cast<std::uint32_t>(images),
          .owner = channel.owner};
}

// text_of(batch) gives a batch's plain bytes.
template <class TextOf>
std::string encrypt(const Channel& channel, const StreamHeader& header, const TextOf& text_of) {
  const Cipher cipher(channel.secret, header);
  std::string file(header.file_bytes(), '\0');
  std::memcpy(file.data(), &header, sizeof header);
  for (std::uint32_t batch = 0; batch < header.batches(); ++batch) {
    cipher.encrypt(batch, text_of(batch),
                   reinterpret_cast<std::uint8_t*>(&file[header.offset_of(batch)]));
  }
  return file;
}

// The enclave cannot refuse a label, since that would tell the host something about it.
void check_labels(const io::Images& images) {
  for (const std::int32_t label : images.labels) {
    if (static_cast<std::uint32_t>(label) < kClasses) continue;
    throw io::DataError("{} has label {} but the enclave's LeNet-5 has classes 0 to {}",
                        images.source, label, kClasses - 1);
  }
}

}  // namespace

std::string encrypt_training(const Channel& channel, const io::Images& images,
                             std::uint32_t epochs) {
  check_labels(images);
  StreamHeader header = new_header(Kind::kTraining, channel, images.labels.size());
  header.epochs = epochs;
  std::vector<std::uint32_t> order(header.images);
  sc_shuffle(order.data(), header.images, draw_random<std::uint64_t>(), 0);
  std::vector<std::uint8_t> text(header.text_bytes(0));
  return encrypt(channel, header, [&](std::uint32_t batch) {
    const std::size_t count = header.images_in(batch);
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint32_t index = order[batch * kBatchImages + i];
      std::memcpy(&text[i * kImageBytes], images.image(index), kImageBytes);
      text[count * kImageBytes + i] = static_cast<std::uint8_t>(images.labels[index]);
    }
    return text.data();
  });
}

std::string encrypt_query(const Channel& channel, std::span<const std::uint8_t> pixels) {
  return encrypt(channel, new_header(Kind::kQuery, channel, pixels.size() / kImageBytes),
                 [&](std::size_t batch) { return &pixels[batch * kBatchImages * kImageBytes]; });
}

std::vector<Logits> decrypt_answers(const Channel& channel, std::string_view answers,
                                    std::string_view query) {
  const StreamHeader header = read_header(answers, Kind::kAnswers);
  if (header.query_id != read_header(query, Kind::kQuery).id) {
    throw io::DataError("these are the answers to another query; ask the host for the right ones");
  }
  const Cipher cipher(channel.secret, header);
  std::vector<Logits> logits(header.images);
  for (std::uint32_t batch = 0; batch < header.batches(); ++batch) {
    if (!cipher.decrypt(batch,
                        reinterpret_cast<const std::uint8_t*>(&answers[header.offset_of(batch)]),
                        reinterpret_cast<std::uint8_t*>(&logits[batch * kBatchImages]))) {
      throw io::DataError(
          "batch {} of the answers was changed, or these are not the keys of the query", batch);
    }
  }
  return logits;
}

}  // namespace specconv::enclave
