#include "io/models/recipe.hpp"

#include "io/json.hpp"
#include "io/limits.hpp"

namespace specconv::io {
namespace {

constexpr std::int64_t kMostSteps = 1 << 30;

// In the order of their constants.
Words optimizers() { return {"sgd", "adamw"}; }
Words schedules() { return {"one_cycle", "constant"}; }
Words dtypes() { return {"float32", "float64"}; }

}  // namespace

net::Course Recipe::course(std::int64_t images) const {
  return {.steps = epochs * ceil_div(images, batch),
          .head_steps = head_steps,
          .batch = batch,
          .shift = shift,
          .optimizer = optimizer,
          .one_cycle = schedule == kOneCycle ? 1 : 0,
          .shuffle = shuffle ? 1 : 0,
          .flip = flip ? 1 : 0,
          .crop = crop,
          .learning_rate = learning_rate,
          .head_learning_rate = head_learning_rate,
          .weight_decay = weight_decay,
          .momentum = momentum};
}

void read_recipe(const Json& object, Recipe& recipe) {
  const Fields fields(object);
  fields.allow_only({"epochs", "min_steps", "batch", "optimizer", "learning_rate", "weight_decay",
                     "momentum", "schedule", "shuffle", "balance", "shift", "flip", "crop",
                     "head_steps", "head_learning_rate", "dtype"});
  fields.get("epochs", recipe.epochs, 1, kMaxEpochs);
  fields.get("min_steps", recipe.min_steps, 0, kMostSteps);
  fields.get("batch", recipe.batch, 1, SC_MAX_BATCH);
  fields.get("optimizer", recipe.optimizer, optimizers());
  fields.get("learning_rate", recipe.learning_rate, 1e9);
  fields.get("weight_decay", recipe.weight_decay, 1e9);
  fields.get("momentum", recipe.momentum, 1.0);
  fields.get("schedule", recipe.schedule, schedules());
  fields.get("shuffle", recipe.shuffle);
  fields.get("balance", recipe.balance);
  fields.get("shift", recipe.shift, 0, kMaxInputSide);
  fields.get("flip", recipe.flip);
  if (const Json* crop = fields.find("crop")) {
    if (!crop->is_number() || *crop < 0.01 || *crop > 1) {
      throw DataError("\"crop\" is a share of the image's area, and must be 0.01 to 1");
    }
    recipe.crop = *crop;
  }
  fields.get("head_steps", recipe.head_steps, 0, kMostSteps);
  fields.get("head_learning_rate", recipe.head_learning_rate, 1e9);
  fields.get("dtype", recipe.dtype, dtypes());
}

Json recipe_json(const Recipe& recipe) {
  Json all = {{"epochs", recipe.epochs},
              {"batch", recipe.batch},
              {"optimizer", optimizers()[recipe.optimizer]},
              {"learning_rate", recipe.learning_rate},
              {"weight_decay", recipe.weight_decay},
              {"momentum", recipe.momentum},
              {"schedule", schedules()[recipe.schedule]},
              {"shuffle", recipe.shuffle},
              {"balance", recipe.balance},
              {"shift", recipe.shift},
              {"flip", recipe.flip},
              {"dtype", dtypes()[recipe.dtype]}};
  if (recipe.crop < 1) all["crop"] = recipe.crop;
  if (recipe.head_steps > 0) {
    all["head_steps"] = recipe.head_steps;
    all["head_learning_rate"] = recipe.head_learning_rate;
  }
  return all;
}

}  // namespace specconv::io
