#include "owner/packing.hpp"

#include <map>

#include "io/error.hpp"
#include "io/json.hpp"
#include "owner/graph_records.hpp"

namespace specconv::enclave {
namespace {

constexpr std::size_t kMostRecordedImages = 1 << 19;

std::string notes_of(const io::Model& model) {
  const io::Description& description = model.description;
  io::Json described = io::description_json(description);
  if (model.run || description.has_own_recipe) {
    described =
        io::description_json(description, model.run ? model.run->recipe : description.recipe);
  }
  io::Json all = {{"description", described}, {"classes", model.class_names}};
  // A longer training record would pass kMaxNotesBytes. A model without one still works, but gets
  // no test_accuracy on data that has no test part.
  if (const std::size_t images = model.record.images.size();
      images > 0 && images <= kMostRecordedImages) {
    all["data"] = io::record_json(model.record, true);
  }
  return io::json_text(all);
}

void pack_layers(const io::Description& description, PackedModel& packed) {
  std::map<std::string, std::int32_t> numbers = {{"input", 0}};
  for (const io::Layer& layer : description.layers) {
    StoredLayer stored;
    copy_settings(layer.settings, stored);
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      stored.inputs[i] = numbers.at(layer.inputs[i]);
    }
    stored.connections_bytes = layer.connections.size();
    packed.layers += bytes_of(stored);
    packed.connections.append(layer.connections.begin(), layer.connections.end());
    if (layer.has_graph()) packed.graphs += graph_records(layer.graph->view());
    numbers[layer.name] = ++packed.head.layer_count;
  }
}

void unpack_graphs(std::string_view records, io::Description& description) {
  std::vector<io::Layer*> layers;
  for (io::Layer& layer : description.layers) {
    if (layer.has_graph()) layers.push_back(&layer);
  }
  std::vector<host::OwnedGraph> graphs = read_graphs(records, layers.size());
  for (std::size_t i = 0; i < layers.size(); ++i) {
    layers[i]->graph = std::make_shared<host::OwnedGraph>(std::move(graphs[i]));
  }
}

std::uint64_t limited_size(const std::string& part, std::uint64_t most, std::string_view name) {
  if (part.size() <= most) return part.size();
  throw io::DataError("the model's {} take {} bytes, and the enclave's limit is {}", name,
                      part.size(), most);
}

}  // namespace

PackedModel PackedModel::from_body(std::string_view body, const StreamHeader& stream) {
  const auto take = [&](std::size_t bytes) {
    const std::string_view part = body.substr(0, bytes);
    body.remove_prefix(part.size());
    return std::string(part);
  };
  std::array<char, sizeof(ModelHead)> start{};
  take(ModelHead::size_in(stream.preamble.version)).copy(start.data(), start.size());
  const auto head = std::bit_cast<ModelHead>(start);
  sc_error error;
  io::check(check_head(head, stream, &error), error);
  return {head,
          take(head.layer_count * sizeof(StoredLayer)),
          take(head.connections_bytes),
          take(head.graphs_bytes),
          take(head.notes_bytes),
          take(head.weights_bytes)};
}

void PackedModel::measure() {
  head.connections_bytes = limited_size(connections, kMaxConnectionBytes, "tables of connections");
  head.graphs_bytes = limited_size(graphs, kMaxGraphsBytes, "graphs, without their weights,");
  head.notes_bytes = limited_size(notes, kMaxNotesBytes, "names");
  head.weights_bytes = limited_size(weights, kMaxWeightsBytes, "weights");
}

std::string PackedModel::body() const {
  return std::string(bytes_of(head)) + layers + connections + graphs + notes + weights;
}

io::Model read_notes(std::string_view notes) {
  using namespace first_format;
  io::Model model;
  if (notes.empty()) {
    model.description = io::load_description("lenet5");
    model.description.resolve({1, kImageSide, kImageSide}, kClasses);
    model.class_names = io::numbered_classes(kClasses);
    return model;
  }
  const io::Json all = io::parse_json(notes);
  model.description = io::parse_description(io::json_text(all.at("description")));
  model.class_names = all.at("classes").get<std::vector<std::string>>();
  if (all.contains("data")) model.record = io::read_record(all["data"]);
  return model;
}

PackedModel pack(const io::Model& model, const net::Course& course, std::uint64_t dropout_seed,
                 std::uint64_t open_seed) {
  const io::Description& description = model.description;
  const io::ImageShape input = description.input;
  PackedModel packed;
  packed.head = {.dtype = model.weights.dtype(),
                 .flags = description.standardize ? std::uint32_t{SC_NET_STANDARDIZE} : 0,
                 .loss = description.loss,
                 .input_shape = {input.channels, input.height, input.width},
                 .mean = description.channel_levels.mean,
                 .deviation = description.channel_levels.deviation,
                 .class_count = static_cast<std::int32_t>(model.class_names.size()),
                 .head_layer = static_cast<std::int32_t>(description.head()),
                 .course = course,
                 .dropout_seed = dropout_seed,
                 .open_seed = open_seed};
  pack_layers(description, packed);
  packed.notes = notes_of(model);
  packed.weights = model.weights.bytes();
  packed.measure();
  return packed;
}

io::Model unpack(const PackedModel& packed) {
  const ModelHead& head = packed.head;
  io::Model model = read_notes(packed.notes);
  unpack_graphs(packed.graphs, model.description);
  const sc_net_info info = io::Network(model.description, {head.dtype}).info();
  if (info.weight_count * head.item_bytes() != head.weights_bytes ||
      info.class_count != std::ssize(model.class_names)) {
    throw io::DataError("the model's weights or classes do not fit its description");
  }
  model.weights = io::Values(head.dtype, info.weight_count);
  packed.weights.copy(model.weights.data(), head.weights_bytes);
  return model;
}

}  // namespace specconv::enclave
