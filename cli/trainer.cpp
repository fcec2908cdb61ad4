#include "trainer.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "augmentation.hpp"
#include "base/team.hpp"
#include "console.hpp"

namespace specconv::cli {
namespace {

io::Plan training_plan(const io::Run& run, const io::Images& images,
                       std::size_t frozen_layers = 0) {
  return {run.recipe.dtype,
          true,
          std::min(run.recipe.batch, images.count()),
          run.engine,
          static_cast<std::int32_t>(run.threads),
          false,
          static_cast<std::int64_t>(frozen_layers)};
}

}  // namespace

Trainer::Trainer(io::Model& model, const io::Images& images, bool profile)
    : weights_(model.weights),
      run_(*model.run),
      images_(images),
      network_(model.description, training_plan(run_, images)),
      steps_per_epoch_(ceil_div(images.count(), run_.recipe.batch)),
      order_(images.count()),
      pixels_(std::min(run_.recipe.batch, images.count()) * images.shape.bytes()),
      cropped_(run_.recipe.crop < 1 ? pixels_.size() : 0),
      labels_(run_.recipe.batch),
      layer_times_(profile ? model.description.layers.size() : 0) {
  std::iota(order_.begin(), order_.end(), 0);
  if (run_.step < run_.recipe.head_steps) {
    head_network_.emplace(model.description, training_plan(run_, images, model.description.head()));
  }
}

double Trainer::images_per_second() const { return seconds_ > 0 ? images_seen_ / seconds_ : 0; }

// Each image has its own random numbers, so threads can share the work.
void Trainer::crop_batch(std::int64_t first, std::int64_t count) {
  Team(network_.context(), static_cast<int>(run_.threads)).split(count, [&](int, Range mine) {
    for (Index i = mine.begin; i < mine.end; ++i) {
      Random random(run_.seed, Purpose::kCrop, run_.step * SC_MAX_BATCH + i);
      crop(images_.image(order_[first + i]), images_.shape, run_.recipe.crop, random,
           &cropped_[i * images_.shape.bytes()]);
    }
  });
}

std::int64_t Trainer::gather_batch() {
  const io::Recipe& recipe = run_.recipe;
  const std::int64_t epoch = run_.step / steps_per_epoch_;
  if (recipe.shuffle && std::exchange(ordered_epoch_, epoch) != epoch) {
    sc_shuffle(order_.data(), static_cast<std::uint32_t>(order_.size()), run_.seed, epoch);
  }
  const std::int64_t first = run_.step % steps_per_epoch_ * recipe.batch;
  const std::int64_t count = std::min(recipe.batch, images_.count() - first);
  const std::int64_t bytes = images_.shape.bytes();
  if (!cropped_.empty()) crop_batch(first, count);
  Random random(run_.seed, Purpose::kAugmentation, run_.step);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint32_t index = order_[first + i];
    labels_[i] = images_.labels[index];
    const std::uint8_t* const image =
        cropped_.empty() ? images_.image(index) : &cropped_[i * bytes];
    if (recipe.shift > 0 || recipe.flip) {
      shift_and_flip(image, images_.shape, recipe, random, &pixels_[i * bytes]);
    } else {
      std::copy_n(image, bytes, &pixels_[i * bytes]);
    }
  }
  return count;
}

void Trainer::step() {
  const double start = seconds_now();
  const io::Recipe& recipe = run_.recipe;
  sc_batch batch = SC_BATCH_INIT;
  batch.count = gather_batch();
  batch.images = pixels_.data();
  batch.labels = labels_.data();
  batch.seed = run_.seed;
  // The head and then the whole network each have a schedule, and an optimiser, from its start.
  const bool trains_head = run_.step < recipe.head_steps;
  const Range phase = trains_head ? Range{0, std::min(recipe.head_steps, steps())}
                                  : Range{recipe.head_steps, steps()};
  const io::Network& network = trains_head ? *head_network_ : network_;
  batch.step = run_.step - phase.begin;
  if (batch.step == 0)
    std::fill_n(run_.moments.data(), run_.moments.count() * run_.moments.item_bytes(), 0);

  sc_optimizer optimizer = SC_OPTIMIZER_INIT;
  optimizer.kind = recipe.optimizer;
  optimizer.learning_rate = trains_head ? recipe.head_learning_rate : recipe.learning_rate;
  if (recipe.schedule == io::Recipe::kOneCycle) {
    optimizer.learning_rate *= sc_one_cycle(batch.step, phase.size());
  }
  optimizer.weight_decay = recipe.weight_decay;
  optimizer.momentum = recipe.momentum;
  optimizer.moments = recipe.moment_count() > 0 ? run_.moments.data() : nullptr;

  sc_net_result result = SC_NET_RESULT_INIT;
  result.clock = seconds_now;
  result.layer_times = layer_times_.empty() ? nullptr : layer_times_.data();
  const sc_context context = network.context();
  sc_error error;
  io::check(
      sc_net_train(network.get(), weights_.data(), &batch, &optimizer, &result, &context, &error),
      error);

  ++run_.step;
  run_.epoch_loss += result.loss * static_cast<double>(batch.count);
  run_.epoch_correct += result.correct;
  recent_loss_ += (seconds_ > 0 ? 0.05 : 1) * (result.loss - recent_loss_);
  images_seen_ += static_cast<double>(batch.count);
  seconds_ += seconds_now() - start;
}

}  // namespace specconv::cli
