#include "trusted/jobs.hpp"

#include "trusted/array_job.hpp"
#include "trusted/sealing.hpp"
#include "trusted/trainer.hpp"

namespace specconv::enclave {
namespace {

sc_status agree_with_owner(const HostInput& identity_file, const PublicKey& owner,
                           SharedSecret& secret, SealedTo& sealed_to, sc_error* error) {
  Wiped<Identity> identity;
  SPECCONV_TRY(unseal(identity_file, SealedContents(identity.value), sealed_to, error));
  return agree_on_secret(identity.value, owner, secret, error);
}

sc_status open_run(const TrainingInputs& inputs, StreamReader& stream, Model& model,
                   sc_error* error) {
  Wiped<SharedSecret> secret;
  SealedTo sealed_to{};
  SPECCONV_TRY(stream.open(inputs.stream, Kind::kTraining, error));
  SPECCONV_TRY(
      agree_with_owner(inputs.identity, stream.header().owner, secret.value, sealed_to, error));
  if (inputs.progress.size() == 0) {
    SPECCONV_TRY(stream.unlock(secret.value, error));
    return model.open_sent(stream, secret.value, sealed_to, error);
  }
  SPECCONV_TRY(model.open_sealed(inputs.progress, error));
  if (model.origin() != stream.header().id) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the sealed progress is from another training stream; resume with that one";
  }
  // Anyone can copy a stream's id. So use the secret that was sealed with the progress, which opens
  // only the records of that model's owner.
  return stream.unlock(model.secret(), error);
}

sc_status open_finished(const HostInput& sealed, Model& model, sc_error* error) {
  SPECCONV_TRY(model.open_sealed(sealed, error));
  if (model.head().is_finished()) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT)
         << "the model has taken " << model.head().step << " of its " << model.head().course.steps
         << " steps; finish it with `train --resume`";
}

sc_status reserve(const HostOutput& file, std::uint64_t bytes, Report& report, sc_error* error) {
  report.bytes = bytes;
  return file.check_size(bytes, error);
}

sc_status check_query(const Model& model, const StreamHeader& query, sc_error* error) {
  // Before version 4 a query needed no stream's id, and a sealed model of version 1 has none.
  const bool is_unbound =
      query.preamble.version < 4 && (query.refers_to == StreamId{} || model.origin() == StreamId{});
  if (!is_unbound && (query.refers_to != model.origin() || query.refers_to == StreamId{})) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the query is for another model: the one from the training stream that it names";
  }
  if (query.holds_arrays() != model.head().takes_arrays()) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the model takes " << (query.holds_arrays() ? "images" : "arrays")
           << " but the query has none; have its owner ask again";
  }
  stop_speculation();
  return SC_OK;
}

// Answers have the version of their query, so that the release which asked can read them.
StreamHeader answers_to(const StreamHeader& query) {
  return {.preamble = {.version = query.preamble.version, .kind = Kind::kAnswers},
          .refers_to = query.id,
          .images = query.images,
          .owner = query.owner,
          .record_images = query.record_images};
}

sc_status logits_header(const ModelHead& model, const StreamHeader& query, StreamHeader& header,
                        sc_error* error) {
  header = answers_to(query);
  // Version 1 can hold only the logits of ten classes, and no notes.
  if (header.is_first_format() && model.class_count != first_format::kClasses) {
    header.preamble.version = kVersion;
  }
  const std::uint64_t notes_bytes = header.is_first_format() ? 0 : model.notes_bytes;
  header.body_bytes = Omissions::size_in(header.preamble.version) + notes_bytes;
  header.image_bytes = static_cast<std::uint32_t>(model.class_count * sizeof(float));
  if (std::uint64_t{header.image_bytes} * header.record_images <= kMaxRecordBytes) return SC_OK;
  return Failure(error, SC_TOO_LARGE) << "the query's records have too many images";
}

// In place. A float is smaller than a double, so none overwrites a double that is still unread.
void narrow_to_floats(std::byte* values, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    double wide = 0;
    std::memcpy(&wide, values + i * sizeof wide, sizeof wide);
    const auto narrow = static_cast<float>(wide);
    std::memcpy(values + i * sizeof narrow, &narrow, sizeof narrow);
  }
}

struct Prediction {
  Model& model;
  StreamReader& reader;  // of the query
  Workers workers;
  const HostOutput& answers;
  Report& report;

  sc_status answer_images(sc_error* error) const;
  sc_status answer_arrays(sc_error* error) const;
};

sc_status Prediction::answer_images(sc_error* error) const {
  StreamHeader header;
  SPECCONV_TRY(logits_header(model.head(), reader.header(), header, error));
  SPECCONV_TRY(reserve(answers, header.file_bytes(), report, error));

  Classifier network;
  SPECCONV_TRY(network.plan(model, {SC_NET_INFERENCE, header.images_in(0)}, workers, error));
  SPECCONV_TRY(Classifier::check_images(model, reader.header(), error));
  const std::size_t classes = model.head().class_count;
  const std::size_t logits_bytes = header.images_in(0) * classes * model.head().item_bytes();
  const std::size_t workspace_bytes = network.info().workspace_bytes;
  SPECCONV_TRY(check_heap(model.heap_bytes(0) + network.heap_bytes() + workspace_bytes +
                              logits_bytes + buffer_bytes(reader.header()) + buffer_bytes(header),
                          error));
  Private<std::byte> workspace, logits;
  SPECCONV_TRY(model.load(0, error));
  SPECCONV_TRY(workspace.allocate(workspace_bytes, error));
  SPECCONV_TRY(logits.allocate(logits_bytes, error));
  SPECCONV_TRY(reader.unlock(model.secret(), error));
  const sc_context context = workers.context(workspace, workspace_bytes);

  StreamWriter writer(answers);
  SPECCONV_TRY(writer.open(header, model.secret(), error));
  const std::size_t omissions_bytes = Omissions::size_in(header.preamble.version);
  SPECCONV_TRY(writer.append_body(&model.head().omissions, omissions_bytes, error));
  SPECCONV_TRY(writer.append_body(model.notes(), header.body_bytes - omissions_bytes, error));
  for (std::uint32_t number = 0; number < header.image_records(); ++number) {
    SPECCONV_TRY(reader.read_images(number, error));
    sc_batch batch = SC_BATCH_INIT;
    batch.count = header.images_in(number);
    batch.images = reader.text();
    batch.logits = logits.get();
    SPECCONV_TRY(sc_net_predict(network.get(), model.weights(), &batch, nullptr, &context, error));
    if (model.head().dtype == SC_FLOAT64) narrow_to_floats(logits.get(), batch.count * classes);
    SPECCONV_TRY(writer.append_images(logits.get(), error));
  }
  return SC_OK;
}

sc_status Prediction::answer_arrays(sc_error* error) const {
  ArrayJob job(model, reader, workers);
  SPECCONV_TRY(reader.unlock(model.secret(), error));
  SPECCONV_TRY(job.plan(error));
  StreamHeader header = answers_to(reader.header());
  header.body_bytes = job.answers_body_bytes();
  // The heap comes first, or the host would allocate answers that it cannot get.
  SPECCONV_TRY(check_heap(
      model.heap_bytes(0) + job.heap_bytes() + buffer_bytes(reader.header()) + buffer_bytes(header),
      error));
  SPECCONV_TRY(reserve(answers, header.file_bytes(), report, error));
  SPECCONV_TRY(job.run(error));
  StreamWriter writer(answers);
  SPECCONV_TRY(writer.open(header, model.secret(), error));
  return job.write(writer, error);
}

sc_status load_weights_alone(Model& model, sc_error* error) {
  SPECCONV_TRY(check_heap(model.heap_bytes(0), error));
  return model.load(0, error);
}

sc_status take_steps(Model& model, StreamReader& stream, const HostInput& stop, Workers workers,
                     sc_error* error) {
  Trainer trainer(model, stream, workers);
  SPECCONV_TRY(trainer.prepare(error));
  for (std::uint8_t stops = 0; stops == 0 && !model.head().is_finished(); stop.read(0, &stops, 1)) {
    SPECCONV_TRY(trainer.step(error));
  }
  return SC_OK;
}

}  // namespace

sc_status create_identity(const IdentityRequest& request, sc_error* error) {
  SPECCONV_TRY(request.identity.check_size(sealed_file_bytes(sizeof(Identity)), error));
  SPECCONV_TRY(request.public_key.check_size(sizeof(PublicKey), error));
  Wiped<Identity> created;
  PublicKey key{};
  SPECCONV_TRY(create_key_pair(created.value, key, error));
  SPECCONV_TRY(report_key(key, request.sealed_to, request.quoting_enclave, request.report, error));
  SPECCONV_TRY(seal(SealedContents(created.value), request.sealed_to, request.identity, error));
  request.public_key.write(0, key.data(), key.size());
  return SC_OK;
}

sc_status train(const TrainingInputs& inputs, Workers workers, const HostOutput& sealed,
                Report& report, sc_error* error) {
  StreamReader stream;
  Model model;
  SPECCONV_TRY(open_run(inputs, stream, model, error));
  const ModelHead& head = model.head();
  const std::uint64_t most_moments =
      head.is_finished() ? 0 : head.course.moment_count() * head.weights_bytes;
  SPECCONV_TRY(reserve(sealed, model.sealed_bytes(most_moments), report, error));
  const std::int64_t first_step = head.step;
  if (head.takes_arrays()) {
    SPECCONV_TRY(check_array_network(model, error));
    SPECCONV_TRY(load_weights_alone(model, error));
  } else {
    SPECCONV_TRY(take_steps(model, stream, inputs.stop, workers, error));
  }
  SPECCONV_TRY(model.seal(sealed, error));
  report = {model.sealed_bytes(head.moments_bytes), head.step - first_step, head.step,
            head.course.steps};
  return SC_OK;
}

sc_status predict(const HostInput& sealed, const HostInput& query, Workers workers,
                  const HostOutput& answers, Report& report, sc_error* error) {
  Model model;
  StreamReader reader;
  SPECCONV_TRY(open_finished(sealed, model, error));
  SPECCONV_TRY(reader.open(query, Kind::kQuery, error));
  SPECCONV_TRY(check_query(model, reader.header(), error));
  const Prediction job = {model, reader, workers, answers, report};
  return model.head().takes_arrays() ? job.answer_arrays(error) : job.answer_images(error);
}

sc_status export_weights(const HostInput& sealed, const HostOutput& weights, Report& report,
                         sc_error* error) {
  Model model;
  SPECCONV_TRY(open_finished(sealed, model, error));
  SPECCONV_TRY(reserve(weights, model.exported_bytes(), report, error));
  SPECCONV_TRY(load_weights_alone(model, error));
  return model.export_to(weights, error);
}

}  // namespace specconv::enclave
