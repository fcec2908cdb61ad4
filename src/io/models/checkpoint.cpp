// Checkpoints: safetensors with PyTorch's names, and JSON in the metadata.
#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <list>
#include <set>

#include "io/json.hpp"
#include "io/limits.hpp"
#include "io/models/graph.hpp"
#include "io/models/graph_weights.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

constexpr std::pair<const char*, std::int64_t> kRoundings[] = {{"bfloat16", SC_PRECISION_BFLOAT16},
                                                               {"int16", SC_PRECISION_INT16}};

constexpr const char* kVersionKey = "specconv_format";
constexpr const char* kVersion = "4";
constexpr const char* kTensorsChecksumKey = "tensors_crc32";
constexpr const char* kMetadataChecksumKey = "metadata_crc32";
// Programs that want only the weights skip this prefix.
constexpr const char* kImagesTensor = "optimizer.trained_images";
// Before a layer's name, for its graph. No layer's own name has a colon.
constexpr const char* kGraphPrefix = "onnx:";
// Stands for the layer's name in a checkpoint that holds just a graph.
constexpr const char* kWholeNetwork = "network";
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// Where the optimiser's moments lie, under torch.optim's names for them.
std::vector<TensorPlace> moment_places(const Network& network, const Recipe& recipe) {
  const std::int64_t parameters = network.info().parameter_count;
  std::vector<TensorPlace> places;
  for (int moment = 0; moment < recipe.moment_count(); ++moment) {
    const char* role = recipe.optimizer == SC_OPTIMIZER_SGD ? "momentum_buffer"
                       : moment == 0                        ? "exp_avg"
                                                            : "exp_avg_sq";
    for (TensorPlace& place : network.tensors()) {
      if (place.offset >= parameters) continue;
      place.name = fmt::format("optimizer.{}.{}", place.name, role);
      place.offset += moment * parameters;
      places.push_back(std::move(place));
    }
  }
  return places;
}

const char* stored_type(sc_dtype dtype) { return dtype == SC_FLOAT32 ? "F32" : "F64"; }

void put_tensors(const std::vector<TensorPlace>& places, const Values& values, Safetensors& file) {
  if (!values.is_finite()) throw DataError("the weights are no longer finite");
  for (const TensorPlace& place : places) {
    const auto size = static_cast<std::size_t>(place.count * values.item_bytes());
    file.tensors[place.name] = {stored_type(values.dtype()),
                                place.shape,
                                {values.data() + place.offset * values.item_bytes(), size}};
  }
}

void check_tensor(const Safetensors& file, const TensorPlace& place, const Values& kind) {
  const auto found = file.tensors.find(place.name);
  if (found == file.tensors.end()) throw DataError("it has no tensor \"{}\"", place.name);
  const StoredTensor& tensor = found->second;
  if (tensor.shape != place.shape) {
    throw DataError("\"{}\" is {} but the network needs {}", place.name,
                    fmt::join(tensor.shape, "x"), fmt::join(place.shape, "x"));
  }
  if (tensor.dtype != stored_type(kind.dtype())) {
    throw DataError("\"{}\" is {}, but weights must be all F32 or all F64", place.name,
                    tensor.dtype);
  }
  if (tensor.bytes.size() != static_cast<std::size_t>(place.count) * kind.item_bytes()) {
    throw DataError("\"{}\" has {} bytes, which do not fit its shape", place.name,
                    tensor.bytes.size());
  }
}

// `count` values, which are zero outside the places.
Values get_tensors(const std::vector<TensorPlace>& places, sc_dtype dtype, std::int64_t count,
                   const Safetensors& file) {
  for (const TensorPlace& place : places) check_tensor(file, place, Values(dtype, 0));
  Values values(dtype, count);
  for (const TensorPlace& place : places) {
    const std::string_view bytes = file.tensors.at(place.name).bytes;
    std::memcpy(values.data() + place.offset * values.item_bytes(), bytes.data(), bytes.size());
  }
  const bool is_finite = values.is_finite();  // far quicker than the search below
  for (const TensorPlace& place : places) {
    const bool is_square =
        place.name.ends_with(".running_var") || place.name.ends_with(".exp_avg_sq");
    if (is_finite && !is_square) continue;
    for (std::int64_t i = place.offset; i < place.offset + place.count; ++i) {
      if (!std::isfinite(values.get(i)) || (is_square && values.get(i) < 0)) {
        throw DataError("\"{}\" holds {}", place.name, values.get(i));
      }
    }
  }
  return values;
}

void check_unconnected(const Values& weights, const TensorPlace& place, const Layer& layer) {
  if (layer.connections.empty() || place.shape.size() != 4) return;
  const std::int64_t taps = place.shape[2] * place.shape[3];
  for (std::int64_t i = 0; i < place.count; ++i) {
    if (layer.connections[i / taps] == 0 && weights.get(place.offset + i) != 0) {
      throw DataError("\"{}\" is not zero where its table has no connection", place.name);
    }
  }
}

// Both checksums go in the order of the names, so that they do not depend on the writer.
std::string tensors_checksum(const Safetensors& file) {
  std::uint32_t sum = 0;
  for (const auto& [name, tensor] : file.tensors) sum = crc32_of(tensor.bytes, sum);
  return std::to_string(sum);
}

std::string metadata_checksum(const Safetensors& file) {
  std::uint32_t sum = 0;
  for (const auto& [key, value] : file.metadata) {
    if (is_one_of(key, {"classes", "data", "description", "run"})) sum = crc32_of(value, sum);
  }
  return std::to_string(sum);
}

void check_checksums(const Safetensors& file) {
  const auto check = [&](const char* key, const char* what, const auto& checksum) {
    const auto stored = file.metadata.find(key);
    if (stored == file.metadata.end() || stored->second == checksum(file)) return;
    throw DataError(
        "its {} do not match their checksum, so the file is damaged; copy it again. If you changed "
        "them yourself, remove \"{}\" from its metadata",
        what, key);
  };
  check(kTensorsChecksumKey, "tensors", tensors_checksum);
  check(kMetadataChecksumKey, "description, classes and run", metadata_checksum);
}

Json run_json(const Run& run) {
  Json history = Json::array();
  for (const EpochScores& epoch : run.history) history.push_back(scores_json(epoch));
  Json all = {{"recipe", recipe_json(run.recipe)},
              {"seed", run.seed},
              {"algorithm", sc_algorithm_name(run.engine.algorithm)},
              {"threads", run.threads},
              {"data_crc32", run.data_fingerprint},
              {"data_rules", run.data_rules},
              {"step", run.step},
              {"epoch_loss", run.epoch_loss},
              {"epoch_correct", run.epoch_correct},
              {"history", history}};
  if (run.start_fingerprint != 0) all["init_crc32"] = run.start_fingerprint;
  for (const auto& [key, precision] : kRoundings) {
    if (run.engine.precision == precision) all[key] = true;
  }
  return all;
}

Run read_run(const Json& object) {
  const Fields fields(object);
  Run run;
  read_recipe(fields.need("recipe"), run.recipe);
  fields.get("seed", run.seed, 0, kMaxSeed);
  fields.get("algorithm", run.engine.algorithm, algorithm_names());
  for (const auto& [key, precision] : kRoundings) {
    bool is_set = false;
    fields.get(key, is_set);
    if (is_set) run.engine.precision = precision;
  }
  fields.get("threads", run.threads, 1, SC_MAX_THREADS);
  fields.get("data_crc32", run.data_fingerprint, 0, UINT32_MAX);
  fields.get("init_crc32", run.start_fingerprint, 0, UINT32_MAX);
  std::int64_t rules = 1;  // the first release wrote no such key
  fields.get("data_rules", rules, 1, static_cast<std::int64_t>(DataRules::kCurrent));
  run.data_rules = static_cast<DataRules>(rules);
  fields.get("step", run.step, 0, kMaxEpochs * kMaxImages);
  fields.get("epoch_loss", run.epoch_loss, kUnbounded);
  fields.get("epoch_correct", run.epoch_correct, 0, kMaxImages);
  for (const Json& entry : as_list(fields.need("history"), "history")) {
    const Fields scores(entry);
    EpochScores& epoch = run.history.emplace_back();
    scores.get("train_loss", epoch.train_loss, kUnbounded);
    scores.get("train_accuracy", epoch.train_accuracy, kUnbounded);
    scores.get("test_loss", epoch.test_loss, kUnbounded);
    scores.get("test_accuracy", epoch.test_accuracy, kUnbounded);
    scores.get("balanced_accuracy", epoch.balanced_accuracy, kUnbounded);
  }
  return run;
}

std::vector<ImageId> trained_images(const Safetensors& file) {
  const auto found = file.tensors.find(kImagesTensor);
  if (found == file.tensors.end()) return {};
  std::vector<ImageId> images(found->second.bytes.size() / sizeof(ImageId));
  found->second.bytes.copy(reinterpret_cast<char*>(images.data()), images.size() * sizeof(ImageId));
  return images;
}

void check_version(const Safetensors& file) {
  const std::string& version = file.metadata.at(kVersionKey);
  if (is_one_of(version, {"1", "2", "3", kVersion})) return;
  throw DataError("its format version is {} but this release reads up to {}; upgrade specconv",
                  version, kVersion);
}

OnnxFile get_graph(const Safetensors& file, const std::string& layer) {
  const std::string name = kGraphPrefix + layer;
  if (!file.tensors.contains(name)) throw DataError("it has no tensor \"{}\"", name);
  const std::string_view bytes = file.tensors.at(name).bytes;
  return {within(name, [&] { return parse_onnx(bytes); }), bytes};
}

void put_graph(const std::string& layer, std::string_view onnx, Safetensors& file) {
  file.tensors[kGraphPrefix + layer] = {"U8", {std::ssize(onnx)}, onnx};
}

std::string finish(Safetensors& file) {
  file.metadata["format"] = "pt";  // what other programs look for
  file.metadata[kVersionKey] = kVersion;
  file.metadata[kTensorsChecksumKey] = tensors_checksum(file);
  file.metadata[kMetadataChecksumKey] = metadata_checksum(file);
  return serialize(file);
}

Model read_checkpoint(const Safetensors& file) {
  if (!is_checkpoint(file)) {
    throw DataError("it holds tensors but no network; make a checkpoint of it with `convert`");
  }
  check_version(file);
  if (holds_just_a_graph(file)) {
    throw DataError("it holds a graph, not a classifier's layers; run it with specconv.Model");
  }
  const auto read = [&](const char* key, const auto& parse) {
    if (!file.metadata.contains(key)) throw DataError("its metadata has no \"{}\"", key);
    return within(key, [&] { return parse(file.metadata.at(key)); });
  };
  Model model;
  model.description = read("description", parse_description);
  for (Layer& layer : model.description.layers) {
    if (layer.has_graph())
      layer.graph = std::make_shared<host::OwnedGraph>(get_graph(file, layer.name).graph);
  }
  const Network network(model.description, {});
  const Json names = read("classes", parse_json);
  for (const Json& name : as_list(names, "classes")) {
    model.class_names.push_back(as_text(name, "classes"));
  }
  if (std::ssize(model.class_names) != network.info().class_count) {
    throw DataError("it names {} classes but the network has {}", model.class_names.size(),
                    network.info().class_count);
  }
  model.weights = weights_from_tensors(file, network);
  if (file.metadata.contains("run")) {
    Run run = read("run", [](const std::string& text) { return read_run(parse_json(text)); });
    run.recipe.dtype = model.weights.dtype();
    run.moments = get_tensors(moment_places(network, run.recipe), run.recipe.dtype,
                              run.recipe.moment_count() * network.info().parameter_count, file);
    model.run = std::move(run);
  }
  if (file.metadata.contains("data")) {
    model.record =
        read("data", [](const std::string& text) { return read_record(parse_json(text)); });
    model.record.add(trained_images(file));
    model.record.is_complete = model.record.is_complete && !model.record.images.empty();
  }
  check_checksums(file);
  return model;
}

}  // namespace

Json scores_json(const EpochScores& epoch) {
  Json all = {{"train_loss", epoch.train_loss}, {"train_accuracy", epoch.train_accuracy}};
  if (epoch.has_test()) {
    all.update({{"test_loss", epoch.test_loss}, {"test_accuracy", epoch.test_accuracy}});
  }
  if (!std::isnan(epoch.balanced_accuracy)) all["balanced_accuracy"] = epoch.balanced_accuracy;
  return all;
}

bool is_checkpoint(const Safetensors& contents) { return contents.metadata.contains(kVersionKey); }

Values weights_from_tensors(const Safetensors& contents, const Network& network, Head head) {
  const std::vector<TensorPlace> places = network.tensors();
  if (places.empty()) throw DataError("the network has no weights");
  const auto first = contents.tensors.find(places[0].name);
  const bool doubles = first != contents.tensors.end() && first->second.dtype == "F64";
  std::vector<TensorPlace> wanted = places;
  std::erase_if(wanted, [last = network.description().head(), head](const TensorPlace& place) {
    return head == Head::kNew && std::cmp_equal(place.layer, last);
  });
  Values weights =
      get_tensors(wanted, doubles ? SC_FLOAT64 : SC_FLOAT32, network.info().weight_count, contents);
  std::set<std::string_view> used;
  for (const TensorPlace& place : places) {
    used.insert(place.name);
    check_unconnected(weights, place, network.description().layers[place.layer]);
  }
  for (const auto& [name, tensor] : contents.tensors) {
    if (!used.contains(name) && !name.starts_with("optimizer.") &&
        !name.starts_with(kGraphPrefix) && !name.ends_with(".num_batches_tracked")) {
      throw DataError("the network has no place for its tensor \"{}\"", name);
    }
  }
  return weights;
}

std::string checkpoint_bytes(const Model& model) {
  const Description& description = model.description;
  const Network network(description, {});
  const bool keeps_recipe = description.has_own_recipe && !model.run;  // a run holds its own
  Safetensors file;
  file.metadata = {
      {"description", json_text(keeps_recipe ? description_json(description, description.recipe)
                                             : description_json(description))},
      {"classes", json_text(model.class_names)}};
  if (file.metadata["description"].size() > kMaxDescriptionBytes) {
    throw DataError("spelled out, the description passes the limit of {} bytes",
                    kMaxDescriptionBytes);
  }
  put_tensors(network.tensors(), model.weights, file);
  std::list<std::string> graphs;
  for (const Layer& layer : description.layers) {
    if (layer.has_graph())
      put_graph(layer.name, graphs.emplace_back(onnx_bytes(OnnxFile{*layer.graph, {}})), file);
  }
  if (model.run) {
    file.metadata["run"] = json_text(run_json(*model.run));
    put_tensors(moment_places(network, model.run->recipe), model.run->moments, file);
  }
  if (const std::vector<ImageId>& images = model.record.images; !images.empty()) {
    file.metadata["data"] = json_text(record_json(model.record, false));
    // As bytes, which need no alignment.
    file.tensors[kImagesTensor] = {
        "U8",
        {std::ssize(images), sizeof(ImageId)},
        {reinterpret_cast<const char*>(images.data()), images.size() * sizeof(ImageId)}};
  }
  return finish(file);
}

StoredTensor stored(const sc_tensor& constant) {
  return {"F32", shape_of(constant), bytes_of(constant)};
}

std::string checkpoint_bytes(const OnnxFile& whole) {
  const SplitGraph split = weights_as_inputs(whole.graph, WeightsFor::kKeeping);
  Safetensors file;
  for (const sc_tensor& weight : split.weights)
    file.tensors[fmt::format("{}.{}", kWholeNetwork, weight.name)] = stored(weight);
  const std::string graph = onnx_bytes(OnnxFile{split.graph, whole.bytes});
  put_graph(kWholeNetwork, graph, file);
  return finish(file);
}

bool holds_just_a_graph(const Safetensors& file) {
  return is_checkpoint(file) && !file.metadata.contains("description") &&
         file.tensors.contains(std::string(kGraphPrefix) + kWholeNetwork);
}

OnnxFile read_graph_checkpoint(const Safetensors& file) {
  check_version(file);
  check_checksums(file);
  const OnnxFile weightless = get_graph(file, kWholeNetwork);
  GraphDraft graph(weightless.graph);
  for (sc_tensor input : std::exchange(graph.inputs, {})) {
    const std::string name = fmt::format("{}.{}", kWholeNetwork, input.name);
    if (!file.tensors.contains(name)) {
      graph.inputs.push_back(input);
      continue;
    }
    if (input.type != SC_ELEMENT_FLOAT32 || input.rank < 0)
      throw DataError("the network has no place for its tensor \"{}\"", name);
    check_tensor(file, {name, shape_of(input), 0, element_count(input), 0}, Values());
    const std::string_view bytes = file.tensors.at(name).bytes;
    input.data = graph.storage.keep(std::vector<char>(bytes.begin(), bytes.end())).data();
    graph.constants[input.name] = input;
  }
  OnnxFile whole{graph.finish(), weightless.bytes};
  whole.graph.notes = weightless.graph.notes;
  return whole;
}

Model parse_model(std::string_view file) {
  if (looks_like_safetensors(file)) {
    const Safetensors contents = parse_safetensors(file);
    return advising("use another copy of it", [&] { return read_checkpoint(contents); });
  }
  if (file.size() == kClassicFileBytes) return parse_classic(file);
  throw DataError(
      "it is neither a safetensors checkpoint nor a model.dat, which has {} bytes; name a file "
      "that `train` or `convert` wrote",
      kClassicFileBytes);
}

Model load_model(const Path& path) {
  return within(path.string(), [&] { return parse_model(MappedFile(path).bytes()); });
}

std::vector<std::string> numbered_classes(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

}  // namespace specconv::io
