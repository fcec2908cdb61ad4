#include "owner/streams.hpp"

#include <openssl/rand.h>

#include <cstring>
#include <numeric>

#include "formats/header.hpp"
#include "io/datasets/balance.hpp"
#include "owner/cipher.hpp"

namespace specconv::enclave {
namespace {

// Smaller records shuffle better, and cost more to decrypt.
constexpr std::int64_t kTrainingRecordBytes = 16 << 10;
// A query's record is predicted as one batch.
constexpr std::int64_t kQueryRecordBytes = 1280 << 10, kQueryRecordImages = 128;

template <class T>
T draw_random() {
  T value{};
  check_openssl(RAND_bytes(reinterpret_cast<std::uint8_t*>(&value), sizeof value) == 1);
  return value;
}

StreamHeader new_header(Kind kind, const Channel& channel, std::size_t images = 0,
                        io::ImageShape shape = {}) {
  if (images > kMaxImages) {
    throw io::DataError("there are {} images but a {} takes up to {}", images, name_of(kind),
                        kMaxImages);
  }
  return {.preamble = {.kind = kind},
          .id = draw_random<StreamId>(),
          .images = static_cast<std::uint32_t>(images),
          .owner = channel.owner,
          .image_bytes = static_cast<std::uint32_t>(shape.bytes())};
}

// text_of(number) gives the plain bytes of a record of images.
template <class TextOf>
EncryptedFile encrypt(const Channel& channel, StreamHeader header, std::string_view body,
                      const TextOf& text_of) {
  header.body_bytes = body.size();
  sc_error error;
  io::check(accept_header(header, header.preamble.kind, header.file_bytes(), &error), error);
  const Cipher cipher(channel.secret, header);
  EncryptedFile file{io::Pixels(header.file_bytes())};
  cipher.encrypt_body(body, file.contents.data());
  for (std::uint32_t number = 0; number < header.image_records(); ++number) {
    cipher.encrypt(header.image_record(number), text_of(number), file.contents.data());
  }
  return file;
}

EncryptedFile encrypt_body(const Channel& channel, const StreamHeader& header,
                           std::string_view body) {
  return encrypt(channel, header, body, [](std::size_t) { return nullptr; });
}

void bind_query(StreamHeader& query, const StreamHeader& training) {
  query.refers_to = training.id;
  // A model that was sealed in version 1 does not know its stream, and answers no later query.
  if (training.is_first_format()) query.preamble.version = 3;
}

StreamHeader header_of_answers(std::string_view answers, std::string_view query) {
  const StreamHeader header = read_header(answers, Kind::kAnswers);
  if (header.refers_to == read_header(query, Kind::kQuery).id) return header;
  throw io::DataError("these are the answers to another query; ask the host for the right ones");
}

// A batch must be a whole number of records. Epochs shuffle whole records, so small data gets at
// least 1,024 of them, or one for each image.
std::uint32_t training_record_images(std::int64_t batch, const io::Images& images) {
  const std::int64_t most =
      lesser(kTrainingRecordBytes / images.shape.bytes(), images.count() / 1024);
  std::int64_t count = clamped<std::int64_t>(most, 1, batch);
  while (batch % count != 0) --count;
  return count;
}

}  // namespace

std::uint64_t draw_seed() { return draw_random<std::uint64_t>(); }

EncryptedFile encrypt_training(const Channel& channel, const io::Model& model,
                               const io::Images& images) {
  io::Recipe recipe = model.run->recipe;
  // The enclave reads the whole stream in each epoch, so the stream repeats the images of small
  // classes, and there are fewer epochs to make up for that.
  const std::optional<io::BalancedDraws> draws = io::balanced_draws(*model.run, images.labels);
  const std::int64_t all_draws = recipe.epochs * images.count();
  const std::int64_t length = draws ? lesser(draws->round(), all_draws) : images.count();
  recipe.epochs = ceil_div(all_draws, length);
  StreamHeader header = new_header(Kind::kTraining, channel, length, images.shape);
  header.epochs = recipe.epochs;
  header.record_images = training_record_images(recipe.batch, images);
  // Data often lies class by class. In that order, a record's number would show the host its
  // labels.
  std::vector<std::uint32_t> order(header.images);
  std::iota(order.begin(), order.end(), 0);
  if (recipe.shuffle) sc_shuffle(order.data(), header.images, draw_seed(), 0);
  const std::size_t bytes = header.image_bytes;
  std::vector<std::uint8_t> text(header.image_record(0).bytes);
  const std::string body = pack(model, recipe.course(length), draw_seed(), draw_seed()).body();
  return encrypt(channel, header, body, [&](std::size_t number) {
    const std::size_t count = header.images_in(number);
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint32_t place = order[number * header.record_images + i];
      const std::uint32_t index = draws ? draws->image(place) : place;
      std::memcpy(&text[i * bytes], images.image(index), bytes);
      std::memcpy(&text[count * bytes + i * header.label_bytes()], &images.labels[index],
                  header.label_bytes());
    }
    return text.data();
  });
}

EncryptedFile encrypt_model(const Channel& channel, const PackedModel& model) {
  return encrypt_body(channel, new_header(Kind::kTraining, channel), model.body());
}

EncryptedFile encrypt_query(const Channel& channel, std::span<const std::uint8_t> pixels,
                            io::ImageShape shape, const StreamHeader& training) {
  StreamHeader header = new_header(Kind::kQuery, channel, pixels.size() / shape.bytes(), shape);
  bind_query(header, training);
  header.record_images =
      clamped<std::int64_t>(kQueryRecordBytes / shape.bytes(), 1, kQueryRecordImages);
  return encrypt(channel, header, "", [&](std::size_t number) {
    return &pixels[number * header.record_images * header.image_bytes];
  });
}

EncryptedFile encrypt_query(const Channel& channel, const PackedModel& network,
                            const std::vector<Array>& inputs, const StreamHeader& training) {
  StreamHeader header = new_header(Kind::kQuery, channel);
  bind_query(header, training);
  return encrypt_body(channel, header, pack_inputs(network, inputs));
}

bool comes_from(const StreamHeader& weights, const StreamHeader& training) {
  return weights.refers_to == training.id ||
         (training.is_first_format() && weights.refers_to == StreamId{});
}

PackedModel decrypt_model(const Channel& channel, std::string_view file, Kind kind) {
  const StreamHeader header = read_header(file, kind);
  return PackedModel::from_body(Cipher(channel.secret, header).decrypt_body(file), header);
}

Outputs decrypt_outputs(const Channel& channel, std::string_view answers, std::string_view query) {
  const Cipher cipher(channel.secret, header_of_answers(answers, query));
  return unpack_outputs(cipher.decrypt_body(answers));
}

Answers decrypt_answers(const Channel& channel, std::string_view answers, std::string_view query) {
  const StreamHeader header = header_of_answers(answers, query);
  const Cipher cipher(channel.secret, header);
  std::string body = cipher.decrypt_body(answers);
  std::array<char, sizeof(Omissions)> omissions{};
  body.erase(0, body.copy(omissions.data(), Omissions::size_in(header.preamble.version)));
  Answers read{read_notes(body), std::bit_cast<Omissions>(omissions), {}};
  const std::ptrdiff_t classes = std::ssize(read.model.class_names);
  if (classes == 0 || header.image_bytes != classes * sizeof(float)) {
    throw io::DataError("the answers do not fit their model's {} classes", classes);
  }
  std::vector<float> text(header.images_in(0) * classes);
  for (std::uint32_t number = 0; number < header.image_records(); ++number) {
    cipher.decrypt(header.image_record(number), answers, text.data());
    for (std::ptrdiff_t i = 0; i < header.images_in(number); ++i) {
      read.logits.emplace_back(text.begin() + i * classes, text.begin() + (i + 1) * classes);
    }
  }
  return read;
}

}  // namespace specconv::enclave
