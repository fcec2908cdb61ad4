#include "trusted/trainer.hpp"

#include "net/augmentation.hpp"

namespace specconv::enclave {

sc_status Trainer::check_course(sc_error* error) const {
  const StreamHeader& header = stream_.header();
  const net::Course& course = model_.head().course;
  if (course.batch % header.record_images != 0 ||
      course.steps != ceil_div<std::int64_t>(header.images, course.batch) * header.epochs) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the model's " << course.steps << " steps of " << course.batch
           << " images do not fit the training stream's images";
  }
  stop_speculation();
  return SC_OK;
}

sc_status Trainer::prepare_finished(sc_error* error) {
  SPECCONV_TRY(whole_.plan(model_, {SC_NET_INFERENCE, 1}, workers_, error));
  SPECCONV_TRY(check_heap(
      model_.heap_bytes(0) + whole_.heap_bytes() + whole_.info().workspace_bytes, error));
  return model_.load(0, error);
}

sc_status Trainer::prepare(sc_error* error) {
  const StreamHeader& header = stream_.header();
  const ModelHead& head = model_.head();
  SPECCONV_TRY(check_course(error));
  if (head.is_finished()) return prepare_finished(error);

  const std::int64_t batch = lesser<std::int64_t>(head.course.batch, header.images);
  SPECCONV_TRY(whole_.plan(model_, {SC_NET_TRAINING, batch}, workers_, error));
  if (head.course.trains_head(head.step)) {
    SPECCONV_TRY(
        head_alone_.plan(model_, {SC_NET_TRAINING, batch, head.head_layer}, workers_, error));
  }
  SPECCONV_TRY(Classifier::check_images(model_, header, error));
  const std::size_t workspace_bytes =
      greater(whole_.info().workspace_bytes, head_alone_.info().workspace_bytes);
  const std::size_t moments_bytes =
      head.course.moment_count() * whole_.info().parameter_count * head.item_bytes();
  const std::size_t pixels_bytes = batch * header.image_bytes;
  SPECCONV_TRY(check_heap(model_.heap_bytes(moments_bytes) + whole_.heap_bytes() +
                              head_alone_.heap_bytes() + workspace_bytes + 2 * pixels_bytes +
                              (header.image_records() + batch) * sizeof(std::int32_t) +
                              buffer_bytes(header),
                          error));
  SPECCONV_TRY(model_.load(moments_bytes, error));
  SPECCONV_TRY(workspace_.allocate(workspace_bytes, error));
  SPECCONV_TRY(order_.allocate(header.image_records(), error));
  SPECCONV_TRY(pixels_.allocate(pixels_bytes, error));
  SPECCONV_TRY(spare_.allocate(pixels_bytes, error));
  SPECCONV_TRY(labels_.allocate(batch, error));
  context_ = workers_.context(workspace_, workspace_bytes);
  for (std::uint32_t i = 0; i < header.image_records(); ++i) order_.get()[i] = i;
  return header.is_first_format() && head.step == 0 ? randomize(error) : sc_status{SC_OK};
}

// A stream of version 1 brings no weights.
sc_status Trainer::randomize(sc_error* error) {
  Wiped<std::uint64_t> seed;
  SPECCONV_TRY(draw_random(&seed.value, sizeof seed.value, error));
  return sc_net_randomize(whole_.get(), seed.value, model_.weights(), error);
}

sc_status Trainer::gather(std::int64_t& count, sc_error* error) {
  const StreamHeader& header = stream_.header();
  const ModelHead& head = model_.head();
  const std::int64_t epoch = head.step / steps_per_epoch();
  if (head.course.shuffle != 0 && epoch != ordered_epoch_) {
    sc_shuffle(order_.get(), header.image_records(), head.open_seed, epoch);
    ordered_epoch_ = epoch;
  }
  const Range places = part_at(head.step % steps_per_epoch(),
                               head.course.batch / header.record_images, header.image_records());
  count = 0;
  for (Index place = places.begin; place < places.end; ++place) {
    const std::uint32_t number = order_.get()[place];
    SPECCONV_TRY(stream_.read_images(number, error));
    const std::size_t images = header.images_in(number);
    const std::uint8_t* const labels = stream_.text() + images * header.image_bytes;
    std::memcpy(pixels_.get() + count * header.image_bytes, stream_.text(),
                images * header.image_bytes);
    if (header.is_first_format()) {
      for (std::size_t i = 0; i < images; ++i) labels_.get()[count + i] = labels[i];
    } else {
      std::memcpy(labels_.get() + count, labels, images * sizeof(std::int32_t));
    }
    count += static_cast<std::int64_t>(images);
  }
  return SC_OK;
}

sc_status Trainer::step(sc_error* error) {
  ModelHead& head = model_.head();
  const net::Course& course = head.course;
  sc_batch batch = SC_BATCH_INIT;
  SPECCONV_TRY(gather(batch.count, error));
  const auto& shape = head.input_shape;
  net::augment(course, head.open_seed, head.step,
               {pixels_.get(), batch.count, shape[0], shape[1], shape[2]}, spare_.get(),
               Team(context_, workers_.count));
  batch.images = pixels_.get();
  batch.labels = labels_.get();
  batch.seed = head.dropout_seed;
  batch.step = course.step_in_phase(head.step);
  if (batch.step == 0) std::memset(model_.moments(), 0, head.moments_bytes);
  const sc_optimizer optimizer = course.optimizer_at(head.step, model_.moments());
  const Classifier& network = course.trains_head(head.step) ? head_alone_ : whole_;
  Wiped<sc_net_result> result;
  result.value = SC_NET_RESULT_INIT;
  SPECCONV_TRY(sc_net_train(network.get(), model_.weights(), &batch, &optimizer, &result.value,
                            &context_, error));
  head.omissions.skipped_steps += result.value.skipped;
  // Every epoch meets the same labels.
  if (head.step < steps_per_epoch()) head.omissions.bad_labels += result.value.bad_labels;
  ++head.step;
  return SC_OK;
}

}  // namespace specconv::enclave
