#include "owner/packing.hpp"

#include <map>

#include "io/error.hpp"
#include "io/json.hpp"

namespace specconv::enclave {
namespace {

constexpr std::size_t kMostRecordedImages = 1 << 19;

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string notes_of(const io::Model& model) {
  const io::Description& description = model.description;
  io::Json described = io::description_json(description);
  if (model.run || description.has_own_recipe) {
    described =
        io::description_json(description, model.run ? model.run->recipe : description.recipe);
  }
  io::Json all = {{"description", described}, {"classes", model.class_names}};
  // A longer record would not fit. Without one, no score on undivided data is called a test's.
  if (const std::size_t images = model.record.images.size();
      images > 0 && images <= kMostRecordedImages) {
    all["data"] = io::record_json(model.record, true);
  }
  std::string notes = io::json_text(all);
  if (notes.size() > kMaxNotesBytes) {
    throw io::DataError("the model's names pass the limit of {} bytes", kMaxNotesBytes);
  }
  return notes;
}

// Returns the layers, and appends their tables to `connections`.
std::string pack_layers(const io::Description& description, std::string& connections) {
  std::map<std::string, std::int32_t> numbers = {{"input", 0}};
  std::string layers;
  std::int32_t count = 0;
  for (const io::Layer& layer : description.layers) {
    StoredLayer stored;
    copy_settings(layer.settings, stored);
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      stored.inputs[i] = numbers.at(layer.inputs[i]);
    }
    stored.connections_bytes = layer.connections.size();
    connections.append(layer.connections.begin(), layer.connections.end());
    layers += bytes_of(stored);
    numbers[layer.name] = ++count;
  }
  return layers;
}

}  // namespace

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

std::string pack(const io::Model& model, const net::Course& course, std::uint64_t dropout_seed,
                 std::uint64_t open_seed) {
  const io::Description& description = model.description;
  const io::ImageShape input = description.input;
  std::string connections;
  const std::string layers = pack_layers(description, connections);
  const std::string notes = notes_of(model);
  const std::string_view weights = model.weights.bytes();
  const ModelHead head = {.dtype = model.weights.dtype(),
                          .flags = description.standardize ? std::uint32_t{SC_NET_STANDARDIZE} : 0,
                          .loss = description.loss,
                          .layer_count = static_cast<std::int32_t>(description.layers.size()),
                          .input_shape = {input.channels, input.height, input.width},
                          .mean = description.channel_levels.mean,
                          .deviation = description.channel_levels.deviation,
                          .class_count = static_cast<std::int32_t>(model.class_names.size()),
                          .head_layer = static_cast<std::int32_t>(description.head()),
                          .course = course,
                          .dropout_seed = dropout_seed,
                          .open_seed = open_seed,
                          .connections_bytes = connections.size(),
                          .notes_bytes = notes.size(),
                          .weights_bytes = weights.size()};
  return (std::string(bytes_of(head)) + layers + connections + notes).append(weights);
}

io::Model unpack(std::string_view body) {
  std::array<char, sizeof(ModelHead)> start{};
  body.copy(start.data(), start.size());
  const auto head = std::bit_cast<ModelHead>(start);
  sc_error error;
  io::check(check_head(head, body.size(), &error), error);
  const std::size_t weights_offset = body.size() - head.moments_bytes - head.weights_bytes;
  io::Model model = read_notes(body.substr(weights_offset - head.notes_bytes, head.notes_bytes));
  const sc_net_info info = io::Network(model.description, {head.dtype}).info();
  if (info.weight_count * head.item_bytes() != head.weights_bytes ||
      info.class_count != std::ssize(model.class_names)) {
    throw io::DataError("the model's weights or classes do not fit its description");
  }
  model.weights = io::Values(head.dtype, info.weight_count);
  body.copy(model.weights.data(), head.weights_bytes, weights_offset);
  return model;
}

}  // namespace specconv::enclave
