// libFuzzer targets for every parser: fuzz_parsers --target=NAME. See scripts/fuzz.sh.
// A parser may refuse its input with a DataError, and do nothing else but succeed.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "formats/array_network.hpp"
#include "formats/header.hpp"
#include "host/model/error.hpp"
#include "host/model/model.hpp"
#include "io/datasets/data_formats.hpp"
#include "io/datasets/image_labels.hpp"
#include "io/models/graph.hpp"
#include "owner/npy.hpp"

namespace specconv::io {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

Path in_memory_file(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  require(ftruncate(descriptor, 0) == 0 &&
          pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return fmt::format("/proc/self/fd/{}", descriptor);
}

template <class Read>
void read_images(std::string_view bytes, const Read& read) {
  Images images;
  read_stream(in_memory_file(bytes), [&](Stream& file) { read(file, images); });
  require(std::ssize(images.pixels) == images.count() * images.shape.bytes());
}

// The first byte is the length of the labels' file, which comes last.
void idx(std::string_view bytes) {
  const std::size_t split = bytes.size() - std::min<std::size_t>(bytes[0] & 0xFF, bytes.size() - 1);
  read_images(bytes.substr(1, split - 1), [&](Stream& file, Images& images) {
    read_idx_images(file, images);
    Stream labels(in_memory_file(bytes.substr(split)));
    read_idx_labels(labels, images);
  });
}

void cifar(std::string_view bytes) {
  read_images(bytes, [&](Stream& file, Images& images) {
    read_cifar(file, bytes.back() % 2 == 0 ? 10 : 100, images);
  });
}

void csv(std::string_view bytes) {
  read_class_names(in_memory_file(bytes));
  if (bytes.size() % 4 == 0) {
    Stream list(in_memory_file(bytes));
    labels_from_list(list, {"0.png", "1.png"}, "", bytes.size() % 8 == 0);
  }
  read_images(bytes, [](Stream& file, Images& images) { read_csv(file, {}, images); });
}

void image(std::string_view bytes) {
  const int orientation = exif_orientation(bytes);
  require(orientation >= 1 && orientation <= 8);
  std::uint8_t fitted[3 * 5 * 7];
  const Levels levels = {bytes.size() % 2 == 0 ? Levels::kFull : Levels::kEachImage};
  fit_image(decode_picture(bytes, levels).upright(), {bytes.back() % 2 == 0 ? 1 : 3, 5, 7}, fitted);
}

void description(std::string_view bytes) {
  Description parsed = parse_description(bytes);
  parsed.resolve({1, 28, 28}, 10);
  Network(parsed, {SC_FLOAT32, true, 2}).tensors();
}

// Whatever opens is written in a form that opens again, unchanged.
void model(std::string_view bytes) try {
  std::string padded(bytes);
  if (!looks_like_safetensors(bytes) && bytes.size() % 64 == 0) padded.resize(kClassicFileBytes);
  if (looks_like_safetensors(bytes) && holds_just_a_graph(parse_safetensors(bytes))) {
    onnx_bytes(read_graph_checkpoint(parse_safetensors(bytes)));
    return;
  }
  const std::string written = checkpoint_bytes(parse_model(padded));
  try {
    require(checkpoint_bytes(parse_model(written)) == written);
  } catch (const DataError&) {
    require(false);
  }
} catch (const host::ModelError& error) {
  throw DataError("{}", error.what());
}

// Whatever loads is planned. If it is small, it is run, and taken through a checkpoint.
void onnx(std::string_view bytes) try {
  constexpr std::int64_t kMostElements = 1 << 12;
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.prepared_cap_bytes = 1 << 20;
  const host::OwnedGraph graph = parse_onnx(bytes, "/nonexistent/model.onnx");
  host::Model model(graph, &options);
  const std::vector<double> zeros(kMostElements);
  const auto is_small = [](std::span<const std::int64_t> shape) {
    double elements = 1;
    for (const std::int64_t size : shape) elements *= static_cast<double>(size);
    return elements <= kMostElements;
  };
  std::vector<sc_tensor> inputs(model.graph().inputs,
                                model.graph().inputs + model.graph().input_count);
  for (sc_tensor& input : inputs) {
    input.rank = std::max(input.rank, 0);
    for (std::int64_t& size : input.shape) size = size < 0 ? 3 : size;
    if (!is_small({input.shape, input.shape + input.rank})) return;
    input.data = zeros.data();
  }
  const auto plan = model.plan_for(inputs.data());
  const host::Profile profile = model.profiles()[0];
  for (const host::Profile::Step& step : profile.steps) {
    if (!is_small(step.shape) || plan->workspace_bytes() > 1 << 22) return;
  }
  std::vector<std::vector<char>> results;
  std::vector<void*> outputs;
  for (std::int64_t i = 0; i < model.graph().output_count; ++i) {
    const sc_tensor output = plan->output(i);
    std::size_t size = sc_element_bytes(output.type);
    for (int axis = 0; axis < output.rank; ++axis) size *= output.shape[axis];
    outputs.push_back(results.emplace_back(size).data());
  }
  model.run(*plan, inputs.data(), outputs.data());
  const std::string kept = checkpoint_bytes(OnnxFile{graph, bytes});
  onnx_bytes(read_graph_checkpoint(parse_safetensors(kept)));
} catch (const host::ModelError& error) {
  throw DataError("{}", error.what());
}

// The records of a stream whose header passes fill the rest of the file exactly.
void stream(std::string_view bytes) {
  using namespace enclave;
  for (const Kind kind : {Kind::kTraining, Kind::kQuery, Kind::kAnswers, Kind::kWeights}) {
    if (bytes.size() > 12 && bytes[12] != static_cast<char>(kind)) continue;
    const StreamHeader header = read_header(bytes, kind);
    std::size_t end = header.size();
    const auto follow = [&](const Record& record) {
      require(record.offset == end && record.bytes <= header.largest_record_bytes());
      end += record.bytes + kTagBytes;
    };
    for (std::uint32_t i = 0; i < header.body_records(); ++i) follow(header.body_record(i));
    for (std::uint32_t i = 0; i < header.image_records(); ++i) follow(header.image_record(i));
    require(end == bytes.size());
  }
}

// The enclave's records of a graph. Those that it takes are planned, with each input as an array.
void records(std::string_view bytes) {
  using namespace enclave;
  const std::vector<std::uint8_t> aligned(bytes.begin(), bytes.end());
  StoredGraph stored{};
  bytes.copy(reinterpret_cast<char*>(&stored), sizeof stored);
  ModelHead head;
  head.graphs_bytes = bytes.size();
  head.array_count = stored.input_count;
  ArrayNetwork network;
  if (network.open(head, aligned.data(), nullptr) == SC_OK) network.check(nullptr);
}

// Whatever opens is written in a form that opens again, unchanged.
void npy(std::string_view bytes) {
  const std::string written = enclave::npy_bytes(enclave::parse_npy(bytes));
  try {
    require(enclave::npy_bytes(enclave::parse_npy(written)) == written);
  } catch (const DataError&) {
    require(false);
  }
}

void (*target)(std::string_view) = nullptr;

}  // namespace
}  // namespace specconv::io

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace specconv::io;
  const std::map<std::string_view, decltype(target)> targets = {
      {"--target=idx", idx},       {"--target=cifar", cifar}, {"--target=csv", csv},
      {"--target=image", image},   {"--target=model", model}, {"--target=description", description},
      {"--target=stream", stream}, {"--target=onnx", onnx},   {"--target=records", records},
      {"--target=npy", npy}};
  require(*argc > 1);
  target = targets.at((*argv)[1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    if (size > 0) specconv::io::target({reinterpret_cast<const char*>(data), size});
  } catch (const specconv::io::DataError&) {
    return 0;
  }
  return 0;
}
