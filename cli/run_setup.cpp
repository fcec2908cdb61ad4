#include "run_setup.hpp"

#include <algorithm>
#include <specconv/specconv.hpp>

#include "base/arithmetic.hpp"
#include "console.hpp"
#include "data.hpp"
#include "io/datasets/balance.hpp"
#include "io/datasets/split.hpp"
#include "io/json.hpp"
#include "io/models/graph.hpp"
#include "io/text.hpp"
#include "size_advice.hpp"

namespace specconv::cli {
namespace {

void apply(const RecipeOptions& options, io::Recipe& recipe) {
  io::Json given = io::Json::object();
  for (const auto& [key, value] : options)
    given[key] = std::visit([](const auto& typed) { return io::Json(typed); }, value);
  try {
    io::read_recipe(io::parse_json(io::json_text(given)), recipe);  // NaN becomes null
  } catch (const io::DataError& error) {
    throw UsageError(error.what());
  }
}

// Standardising hides an image's range from the network, so each image may be scaled on its own.
io::Levels default_levels(const io::Description& description) {
  return {description.standardize ? io::Levels::kEachImage : io::Levels::kWindow};
}

io::DataSet load_data(const TrainOptions& options, const DataOptions& reading,
                      const io::Model& model, const io::Run* resumed) {
  const io::Description& description = model.description;
  io::DataRequest request = data_request(reading, model);
  request.shape = input_shape(options.input, description, {});
  if (resumed != nullptr) request.rules = resumed->data_rules;
  if (resumed == nullptr && !description.levels) request.levels = default_levels(description);
  const bool is_trained = !model.class_names.empty();
  if (is_trained && request.shape != description.input) {
    throw UsageError("--size and --channels cannot change a network that has weights");
  }
  io::DataSet data = io::load_data_set(request);
  if (is_trained) {
    try {
      io::match_classes(data, model.class_names);
    } catch (const io::DataError& error) {
      throw io::DataError("{}. For other classes, give --new-head", error.what());
    }
  } else {
    io::check_for_training(data);
  }
  note_remarks(data);
  return data;
}

// Which images the starting weights have trained on, as far as that bears on this data.
io::TrainingRecord inherited_record(const FirstModel& first, const io::DataSet& data,
                                    std::int64_t fingerprint) {
  const io::Model& parent = first.parent;
  io::TrainingRecord record = parent.record;
  if (record.is_complete) return record;
  if (parent.run && parent.run->data_rules != io::DataRules::kCurrent &&
      parent.run->data_fingerprint == fingerprint) {
    io::DataSet as_then = data;
    if (!as_then.is_divided()) io::hold_out_by_seed(as_then, parent.run->seed);
    record.add(as_then.train.ids);
    record.is_complete = true;
    return record;
  }
  // Fresh weights have seen no image, and a network for other classes has seen other images.
  // Another program's file names no classes, and is taken for a backbone.
  const std::vector<std::string>& known = parent.class_names;
  const bool has_names = known != io::numbered_classes(std::ssize(known));
  const bool shares_classes =
      known.size() == data.class_names.size() ||
      (has_names && std::ranges::find_first_of(known, data.class_names) != known.end());
  if (known.empty() && first.head_outputs == std::ssize(data.class_names) && !data.is_divided()) {
    note(
        "the starting network has as many classes as this data; if it trained on these images, "
        "give new ones as --test-data, or the test score will be too high");
  }
  record.is_complete = !shares_classes;
  return record;
}

// Leaves in the test part only images that neither this run nor its start trains on. With the
// record that the run ends up with, it gives the same parts again.
void divide(io::DataSet& data, const io::TrainingRecord& record) {
  io::TrainingRecord with_this_run = record;
  with_this_run.add(data.train.ids);
  if (const std::int64_t copies = io::count_trained(data.test, with_this_run); copies > 0) {
    note(fmt::format("leaving out {} test images that are also training images", copies));
    io::remove_trained(data.test, with_this_run);
  }
  if (!data.is_divided() && record.is_complete) io::hold_out(data, record);
  if (data.is_divided()) return;
  note(fmt::format("there will be no test score, as {}; give new images as --test-data for one",
                   record.is_complete
                       ? "each image is needed for training, or has been trained on"
                       : "the starting weights may have trained on any of these images"));
}

// Small data gets more epochs, within reason. Balancing already repeats a rare class's images in
// each, and a network that learns those by heart finds no new ones.
std::int64_t epochs_for(const io::Run& run, const io::Images& images) {
  const io::Recipe& recipe = run.recipe;
  std::int64_t wanted = ceil_div(recipe.min_steps, ceil_div(images.count(), recipe.batch));
  wanted = std::min<std::int64_t>(wanted, 100);
  if (const std::optional<io::BalancedDraws> draws = io::balanced_draws(run, images.labels)) {
    const std::int64_t repeats = std::max<std::int64_t>(images.count() / draws->median_round(), 1);
    wanted /= repeats * repeats;  // measured to be better than dividing once
  }
  return std::max(recipe.epochs, wanted);
}

void refuse_change(bool differs, std::string_view what) {
  if (differs) {
    throw UsageError(fmt::format(
        "the saved run has another {}; leave that option out, or start afresh without --resume",
        what));
  }
}

// Earlier releases turned an ONNX file into layers such as "conv_0", and kept only its name.
bool began_from_layers_of(const std::string& path, const io::Description& description) {
  const io::Layer& first = description.layers[0];
  return first.name == fmt::format("{}_0", first.type()) &&
         description.name == io::valid_utf8(io::Path(path).stem()) && io::is_onnx(path);
}

// A job that is started again has the same command line, --init included. Any other would be
// ignored.
void check_same_start(const TrainOptions& options, const io::Model& model) {
  if (began_from_layers_of(options.init, model.description)) return;
  const std::int64_t stored = model.run->start_fingerprint;
  if (stored != 0 && stored == first_model(options).fingerprint()) return;
  throw UsageError(fmt::format(
      "{} does not record that its run began from --init {} with these options; leave --init out "
      "to resume, or start afresh with another --out",
      options.out, options.init));
}

}  // namespace

io::ImageShape input_shape(const io::ImageShape& options, const io::Description& description,
                           io::ImageShape fallback) {
  const auto first = [](std::int64_t a, std::int64_t b, std::int64_t c) {
    return a > 0 ? a : b > 0 ? b : c;
  };
  return {first(options.channels, description.input.channels, fallback.channels),
          first(options.height, description.input.height, fallback.height),
          first(options.width, description.input.width, fallback.width)};
}

io::ImageShape plain_shape(const io::Description& description) {
  const std::int64_t side = description.min_side > 0 ? description.min_side : 32;
  return {1, side, side};
}

RunSetup start_run(const TrainOptions& options, const CommonOptions& common) {
  FirstModel first = first_model(options);
  io::Model& model = first.model;
  io::Run run;
  run.recipe = model.description.recipe;
  apply(options.recipe, run.recipe);
  if (run.recipe.head_steps > 0 && model.description.layers[model.description.head()].has_graph()) {
    throw UsageError(
        "--head-steps cannot train a part of a graph layer; give --new-head, or leave it out");
  }
  run.threads = common.threads.value_or(host_machine().threads);
  run.engine = common.engine();
  run.seed = options.seed.value_or(0);
  if (!options.init.empty()) run.start_fingerprint = first.fingerprint();

  io::DataSet data = load_data(options, options.data, model, nullptr);
  if (data.levels) model.description.levels = data.levels;
  run.data_fingerprint = io::fingerprint(data);
  model.record = inherited_record(first, data, run.data_fingerprint);
  if (options.holds_out) divide(data, model.record);
  model.record.add(data.train.ids);
  model.record.choices = choices_to_keep(options.data);
  if (!options.recipe.contains("epochs")) run.recipe.epochs = epochs_for(run, data.train);
  if (first.backbone && !options.recipe.contains("head_steps")) {
    const std::int64_t steps = run.recipe.epochs * ceil_div(data.train.count(), run.recipe.batch);
    run.recipe.head_steps = std::min(run.recipe.head_steps, steps / 3);
  }

  model.class_names = data.class_names;
  std::string name = options.init.empty() ? model_name(options) : options.init;
  if (name.empty()) name = model.description.name;
  check_network_fits(name, model.description, data, run, model.weights.count() > 0);
  model.description.resolve(data.shape(), std::ssize(data.class_names));
  const io::Network network(model.description, {run.recipe.dtype});
  if (network.info().class_count != std::ssize(data.class_names)) {
    throw io::DataError(
        "{}: the network has {} outputs but the data has {} classes; write "
        "\"outputs\": \"classes\" in its last layer",
        name, network.info().class_count, data.class_names.size());
  }
  if (first.backbone) {
    model.weights = io::within(name, [&] {
      return io::advising("check the tensors against --model, --size and --channels", [&] {
        return io::weights_from_tensors(first.backbone->contents, network, io::Head::kNew)
            .as(run.recipe.dtype);
      });
    });
  } else if (options.init.empty()) {
    model.weights = io::Values(run.recipe.dtype, network.info().weight_count);
    sc_net_randomize(network.get(), run.seed, model.weights.data(), nullptr);
  } else {
    model.weights = model.weights.as(run.recipe.dtype);
  }
  run.moments =
      io::Values(run.recipe.dtype, run.recipe.moment_count() * network.info().parameter_count);
  model.run = std::move(run);
  return {std::move(model), std::move(data)};
}

RunSetup resume_run(const TrainOptions& options, const CommonOptions& common) {
  io::Model model = io::load_model(options.out);
  if (!model.run) {
    throw io::DataError("{} holds no run to resume; train from its weights with --init",
                        options.out);
  }
  io::Run& run = *model.run;
  const io::Json saved = io::recipe_json(run.recipe);
  apply(options.recipe, run.recipe);
  const io::Json wanted = io::recipe_json(run.recipe);
  for (const auto& item : wanted.items()) {
    refuse_change(item.key() != "epochs" && item.value() != saved.value(item.key(), io::Json()),
                  item.key());
  }
  refuse_change(wanted.size() != saved.size(), "crop or head_steps");
  refuse_change(options.seed.value_or(run.seed) != run.seed, "seed");
  if (const std::string name = model_name(options); !name.empty()) {
    io::Description description = find_description(name);
    if (!options.init.empty() && !options.classic) io::open_head(description);
    description.resolve(model.description.input, std::ssize(model.class_names));
    description.channel_levels = model.description.channel_levels;
    if (description.channel_levels != io::ChannelLevels())
      description.standardize = model.description.standardize;
    if (!description.levels) description.levels = model.description.levels;
    refuse_change(io::description_json(description) != io::description_json(model.description),
                  "model");
  }
  if (!options.init.empty()) {
    check_same_start(options, model);
  } else {
    io::Description levelled = model.description;
    replace_levels(options.levels, levelled);
    refuse_change(levelled.channel_levels != model.description.channel_levels, "mean or deviation");
  }
  run.threads = common.threads.value_or(run.threads);
  run.engine = common.engine(run.engine);

  const DataOptions reading = with_kept(options.data, model.record.choices);
  io::DataSet data = load_data(options, reading, model, &run);
  if (io::fingerprint(data) != run.data_fingerprint) {
    throw io::DataError(
        "{} is not the data that the saved run used. Give the options about data as they were "
        "then, or train its weights on other data with --init",
        options.data.path);
  }
  if (run.data_rules == io::DataRules::kCurrent) {
    divide(data, model.record);
  } else {
    if (!data.is_divided()) io::hold_out_by_seed(data, run.seed);
    model.record.add(data.train.ids);
    model.record.is_complete = true;
  }
  model.record.choices = choices_to_keep(reading);
  const std::int64_t steps_per_epoch = ceil_div(data.train.count(), run.recipe.batch);
  if (run.step / steps_per_epoch != std::ssize(run.history)) {
    throw io::DataError("{}: its step does not fit its history; train from its weights with --init",
                        options.out);
  }
  if (run.step > steps_per_epoch * run.recipe.epochs) {
    throw UsageError(fmt::format("the saved run is already past epoch {}", run.recipe.epochs));
  }
  return {std::move(model), std::move(data)};
}

}  // namespace specconv::cli
