#include "trainer.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "console.hpp"
#include "net/augmentation.hpp"

namespace specconv::cli {

Trainer::Trainer(io::Model& model, const io::Images& images, bool profile)
    : weights_(model.weights),
      run_(*model.run),
      images_(images),
      course_(run_.recipe.course(images.count())),
      network_(model.description, run_.training_plan(images.count())),
      steps_per_epoch_(ceil_div(images.count(), run_.recipe.batch)),
      draws_(io::balanced_draws(run_, images.labels)),
      order_(images.count()),
      pixels_(std::min(run_.recipe.batch, images.count()) * images.shape.bytes()),
      spare_(pixels_.size()),
      labels_(run_.recipe.batch),
      layer_times_(profile ? model.description.layers.size() : 0) {
  std::iota(order_.begin(), order_.end(), 0);
  if (run_.step < run_.recipe.head_steps) {
    head_network_.emplace(model.description,
                          run_.training_plan(images.count(), model.description.head()));
  }
}

double Trainer::images_per_second() const { return seconds_ > 0 ? images_seen_ / seconds_ : 0; }

std::int64_t Trainer::gather_batch() {
  const io::Recipe& recipe = run_.recipe;
  const std::int64_t epoch = run_.step / steps_per_epoch_;
  if (recipe.shuffle && std::exchange(ordered_epoch_, epoch) != epoch) {
    sc_shuffle(order_.data(), static_cast<std::uint32_t>(order_.size()), run_.seed, epoch);
  }
  const std::int64_t first = run_.step % steps_per_epoch_ * recipe.batch;
  const std::int64_t count = std::min(recipe.batch, images_.count() - first);
  const std::int64_t bytes = images_.shape.bytes();
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint32_t place = order_[first + i];
    const std::uint32_t index = draws_ ? draws_->image(epoch * images_.count() + place) : place;
    labels_[i] = images_.labels[index];
    std::copy_n(images_.image(index), bytes, &pixels_[i * bytes]);
  }
  const io::ImageShape shape = images_.shape;
  specconv::net::augment(course_, run_.seed, run_.step,
                         {pixels_.data(), count, shape.channels, shape.height, shape.width},
                         spare_.data(), Team(network_.context(), static_cast<int>(run_.threads)));
  return count;
}

void Trainer::step() {
  const double start = seconds_now();
  sc_batch batch = SC_BATCH_INIT;
  batch.count = gather_batch();
  batch.images = pixels_.data();
  batch.labels = labels_.data();
  batch.seed = run_.seed;
  const io::Network& network = course_.trains_head(run_.step) ? *head_network_ : network_;
  batch.step = course_.step_in_phase(run_.step);
  if (batch.step == 0)
    std::fill_n(run_.moments.data(), run_.moments.count() * run_.moments.item_bytes(), 0);
  const sc_optimizer optimizer = course_.optimizer_at(run_.step, run_.moments.data());

  sc_net_result result = SC_NET_RESULT_INIT;
  result.clock = seconds_now;
  result.layer_times = layer_times_.empty() ? nullptr : layer_times_.data();
  const sc_context context = network.context();
  io::call(sc_net_train, network.get(), weights_.data(), &batch, &optimizer, &result, &context);

  ++run_.step;
  run_.epoch_loss += result.loss * static_cast<double>(batch.count);
  run_.epoch_correct += result.correct;
  recent_loss_ += (seconds_ > 0 ? 0.05 : 1) * (result.loss - recent_loss_);
  images_seen_ += static_cast<double>(batch.count);
  seconds_ += seconds_now() - start;
}

}  // namespace specconv::cli
