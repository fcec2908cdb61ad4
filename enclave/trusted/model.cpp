#include "trusted/model.hpp"

#include "trusted/lenet5.hpp"
#include "trusted/sealing.hpp"

namespace specconv::enclave {
namespace {

constexpr std::size_t kSealedKeyBytes = sealed_file_bytes(sizeof(ModelKey));

}  // namespace

sc_status Model::open_sent(StreamReader& training, const SharedSecret& secret, SealedTo sealed_to,
                           sc_error* error) {
  const StreamHeader& header = training.header();
  key_.value.secret = secret;
  sealed_to_ = sealed_to;
  origin_ = header.id;
  if (!header.is_first_format()) return read_outline(training, error);
  SPECCONV_TRY(become_lenet5(error));
  head().course.steps = std::int64_t{header.image_records()} * header.epochs;
  return draw_random(&head().open_seed, sizeof head().open_seed, error);
}

sc_status Model::open_sealed(const HostInput& file, sc_error* error) {
  Preamble preamble;
  file.read_start(&preamble, sizeof preamble);
  if (preamble == FirstModel::kPreamble) return open_first_format(file, error);
  SPECCONV_TRY(unseal(file.first(kSealedKeyBytes), SealedContents(key_.value), sealed_to_, error));
  if (file.size() < kSealedKeyBytes + sizeof(StreamHeader)) {
    return Failure(error, SC_INVALID_SHAPE) << "the sealed model has no weights; copy it again";
  }
  SPECCONV_TRY(sealed_.open(file.after(kSealedKeyBytes), Kind::kWeights, error));
  SPECCONV_TRY(sealed_.unlock(secret(), error));
  origin_ = sealed_.header().refers_to;
  return read_outline(sealed_, error);
}

sc_status Model::read_outline(StreamReader& stream, sc_error* error) {
  const StreamHeader& header = stream.header();
  SPECCONV_TRY(stream.read_body(&head(), ModelHead::size_in(header.preamble.version), error));
  SPECCONV_TRY(check_head(head(), header, error));
  stop_speculation();
  SPECCONV_TRY(stream.read_body(layers_, head().layer_count, error));
  SPECCONV_TRY(stream.read_body(connections_, head().connections_bytes, error));
  SPECCONV_TRY(stream.read_body(graphs_, head().graphs_bytes, error));
  source_ = &stream;
  return stream.read_body(notes_, head().notes_bytes, error);
}

sc_status Model::become_lenet5(sc_error* error) {
  head() = first_format::kHead;
  SPECCONV_TRY(layers_.allocate(first_format::kLayers.size(), error));
  for (std::size_t i = 0; i < first_format::kLayers.size(); ++i) {
    layers_.get()[i] = {};
    copy_settings(first_format::kLayers[i], layers_.get()[i]);
  }
  return weights_.allocate(head().weights_bytes, error);
}

sc_status Model::open_first_format(const HostInput& file, sc_error* error) {
  Private<FirstModel> first;
  SPECCONV_TRY(first.allocate(1, error));
  SPECCONV_TRY(unseal(file, SealedContents(*first.get()), sealed_to_, error));
  SPECCONV_TRY(become_lenet5(error));
  key_.value.secret = first->secret;
  std::memcpy(weights(), first->weights.data(), head().weights_bytes);
  return SC_OK;
}

sc_status Model::load(std::uint64_t moments_bytes, sc_error* error) {
  const std::uint64_t stored = head().moments_bytes;
  if (stored != 0 && stored != moments_bytes) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the model has " << stored << " bytes of moments but needs " << moments_bytes;
  }
  head().moments_bytes = moments_bytes;
  SPECCONV_TRY(moments_.allocate(moments_bytes, error));
  if (source_ == nullptr) return SC_OK;
  SPECCONV_TRY(source_->read_body(weights_, head().weights_bytes, error));
  return source_->read_body(moments(), stored, error);
}

std::uint64_t Model::heap_bytes(std::uint64_t moments_bytes) const {
  const StreamHeader header = weights_header(moments_bytes);
  return header.body_bytes + 2 * buffer_bytes(header);
}

StreamHeader Model::weights_header(std::uint64_t moments_bytes) const {
  return {.preamble = {.kind = Kind::kWeights},
          .refers_to = origin_,
          .body_bytes = head().body_bytes() - head().moments_bytes + moments_bytes};
}

std::uint64_t Model::sealed_bytes(std::uint64_t moments_bytes) const {
  return kSealedKeyBytes + weights_header(moments_bytes).file_bytes();
}

sc_status Model::seal(const HostOutput& file, sc_error* error) {
  SPECCONV_TRY(enclave::seal(SealedContents(key_.value), sealed_to_, file, error));
  return write(file, kSealedKeyBytes, error);
}

sc_status Model::write(const HostOutput& file, std::size_t offset, sc_error* error) {
  if (head().is_finished()) head().moments_bytes = 0;
  StreamWriter writer(file, offset);
  SPECCONV_TRY(writer.open(weights_header(head().moments_bytes), secret(), error));
  SPECCONV_TRY(writer.append_body(&head(), sizeof head(), error));
  SPECCONV_TRY(writer.append_body(layers(), head().layer_count * sizeof(StoredLayer), error));
  SPECCONV_TRY(writer.append_body(connections(), head().connections_bytes, error));
  SPECCONV_TRY(writer.append_body(graphs(), head().graphs_bytes, error));
  SPECCONV_TRY(writer.append_body(notes(), head().notes_bytes, error));
  SPECCONV_TRY(writer.append_body(weights(), head().weights_bytes, error));
  return writer.append_body(moments(), head().moments_bytes, error);
}

}  // namespace specconv::enclave
