#include "fallback.hpp"

#include <cstring>

#include "io/models/graph.hpp"

namespace specconv::provider {

Fallback::Fallback(const sc_graph& graph, const Names& inputs, int threads)
    : output_names_(graph.outputs, graph.outputs + graph.output_count) {
  std::vector<sc_tensor> given, constants;
  const auto sort_out = [&](const sc_tensor& tensor) {
    const auto found = std::ranges::find(inputs, tensor.name);
    if (found == inputs.end()) return constants.push_back(tensor);
    given.push_back(tensor);
    input_names_.push_back(tensor.name);
    input_places_.push_back(found - inputs.begin());
  };
  std::for_each_n(graph.inputs, graph.input_count, sort_out);
  std::for_each_n(graph.constants, graph.constant_count, sort_out);
  sc_graph opened = graph;
  opened.inputs = given.data();
  opened.input_count = std::ssize(given);
  opened.constants = constants.data();
  opened.constant_count = std::ssize(constants);
  const std::string file = io::bare_onnx_bytes(opened);

  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);  // the caller's session logs any error
  options.AddConfigEntry("session.force_spinning_stop", "1");
  // A process has one environment, which the caller's session keeps alive.
  session_ = Ort::Session(Ort::Env(), file.data(), file.size(), options);
}

void Fallback::run(Ort::KernelContext call) {
  std::vector<const OrtValue*> inputs;
  inputs.reserve(input_places_.size());
  for (const std::size_t place : input_places_) inputs.push_back(call.GetInput(place));
  std::vector<OrtValue*> made(output_names_.size());
  Ort::ThrowOnError(Ort::GetApi().Run(session_, nullptr, input_names_.data(), inputs.data(),
                                      inputs.size(), output_names_.data(), made.size(),
                                      made.data()));
  const std::vector<Ort::Value> results(made.begin(), made.end());
  for (std::size_t i = 0; const Ort::Value& result : results) {
    Ort::UnownedValue output = call.GetOutput(i++, result.GetTensorTypeAndShapeInfo().GetShape());
    if (const std::size_t bytes = result.GetTensorSizeInBytes(); bytes > 0)
      std::memcpy(output.GetTensorMutableRawData(), result.GetTensorRawData(), bytes);
  }
}

}  // namespace specconv::provider
