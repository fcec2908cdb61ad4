#include "part.hpp"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "host/model/error.hpp"
#include "partition.hpp"

namespace specconv::provider {
namespace {

Names names_of(const std::vector<Ort::ConstValueInfo>& values) {
  Names names;
  for (const auto& value : values) names.push_back(value.GetName());
  return names;
}

host::OwnedGraph whole(const SessionGraph& graph, Ort::ConstNode fused) {
  Members all(graph.nodes().size());
  std::iota(all.begin(), all.end(), 0);
  return graph.extract(all, names_of(fused.GetOutputs()), SessionGraph::Weights::kCopied);
}

Ledger::Entry& enter(const sc_graph& graph, Ledger& ledger) {
  const auto convolutions =
      std::count_if(graph.nodes, graph.nodes + graph.node_count,
                    [](const sc_node& node) { return is_convolution(node.op); });
  return ledger.add_part(graph.outputs[graph.output_count - 1], graph.node_count, convolutions);
}

// A caller may bind one buffer as an input and as an output, as for a recurrent state. The model
// then reads a copy, which `copies` holds.
void move_aside(sc_tensor& input, const void* output, std::size_t output_bytes,
                std::vector<std::vector<std::byte>>& copies) {
  const auto read = reinterpret_cast<std::uintptr_t>(input.data);
  const auto written = reinterpret_cast<std::uintptr_t>(output);
  if (read >= written + output_bytes || written >= read + byte_count(input)) return;
  const auto* const first = static_cast<const std::byte*>(input.data);
  input.data = copies.emplace_back(first, first + byte_count(input)).data();
}

}  // namespace

Part::Part(const SessionGraph& graph, Ort::ConstNode fused, Session& session)
    : OrtNodeComputeInfo{},
      session_(session),
      input_names_(names_of(fused.GetInputs())),
      owned_(whole(graph, fused)),
      weights_(graph_.constants, graph_.constants + graph_.constant_count),
      entry_(enter(graph_, *session.ledger)) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
    return status_of([&] { static_cast<Part*>(self)->compute(*call); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};

  graph_.constants = weights_.data();
  const auto place_of = [&](const sc_tensor& tensor) -> std::size_t {
    const auto found = std::ranges::find(input_names_, tensor.name);
    if (found != input_names_.end()) return found - input_names_.begin();
    throw std::runtime_error(fmt::format("specconv is not given \"{}\"", tensor.name));
  };
  for (const sc_tensor& input : std::span(graph_.inputs, graph_.input_count))
    input_places_.push_back(place_of(input));
  for (sc_tensor& weight : weights_) {
    const std::size_t place = place_of(weight);
    if (const Tensor& shown = graph.tensor(weight.name); shown.is_constant) {
      constants_.emplace_back(place, &weight);
      input_names_[place].clear();
    } else {
      replaceables_.emplace_back(place, &weight, shown.data);
    }
  }
}

// Only a call shows the constants that the session runs with, since its options may give others
// than the file's. They stay where they are for as long as it lives.
void Part::load(Ort::KernelContext call) {
  for (const auto& [place, constant] : constants_) {
    const char* const name = constant->name;
    *constant = view_of(call.GetInput(place));
    constant->name = name;
  }
  try {
    model_.emplace(&graph_, &session_.settings.options);
  } catch (const host::ModelError& error) {
    refusal_ = error.what();
  }
}

void Part::compute(OrtKernelContext& call) {
  const host::LentThreads threads = session_.threads.lent_to(call);
  const double start = host::seconds_now();
  try {
    run_model(Ort::KernelContext(&call), threads);
  } catch (const host::ModelError& error) {
    ++entry_.calls_handed_back;
    fallback(call, error.what(), threads.count).run(Ort::KernelContext(&call));
  }
  ++entry_.calls;
  entry_.seconds += host::seconds_now() - start;
}

void Part::run_model(Ort::KernelContext call, const host::LentThreads& threads) {
  std::call_once(loaded_, [&] { load(call); });
  if (!model_) throw host::ModelError(SC_UNSUPPORTED, refusal_);
  for (Replaceable& weight : replaceables_) check_unchanged(weight, call);
  std::vector<sc_tensor> inputs;
  inputs.reserve(input_places_.size());
  for (const std::size_t place : input_places_) {
    const sc_tensor& input = inputs.emplace_back(view_of(call.GetInput(place)));
    if (input.rank > 1 && byte_count(input) == 0)
      throw host::ModelError(SC_UNSUPPORTED, fmt::format("\"{}\" is empty", input_names_[place]));
  }
  const double start = host::seconds_now();
  const auto plan = model_->plan_for(inputs.data(), &threads);
  entry_.planning_seconds += host::seconds_now() - start;
  std::vector<void*> outputs(plan->output_count());
  std::vector<std::vector<std::byte>> copies;
  for (std::int64_t i = 0; i < std::ssize(outputs); ++i) {
    const sc_tensor output = plan->output(i);
    outputs[i] = call.GetOutput(i, output.shape, output.rank).GetTensorMutableRawData();
    const std::size_t bytes = byte_count(output);
    host::advise_huge_pages(outputs[i], bytes);
    for (sc_tensor& input : inputs) move_aside(input, outputs[i], bytes, copies);
  }
  model_->run(*plan, inputs.data(), outputs.data(), {}, &threads);
}

void Part::check_unchanged(Replaceable& weight, Ort::KernelContext call) {
  const Ort::ConstValue value = call.GetInput(weight.place);
  if (weight.is_original_in_use && value.GetTensorRawData() == weight.original) return;
  const sc_tensor given = view_of(value);
  if (host::shape_of(given) != host::shape_of(*weight.copy) ||
      std::memcmp(given.data, weight.copy->data, byte_count(given)) != 0) {
    throw host::ModelError(SC_UNSUPPORTED,
                           fmt::format("it replaces the weight \"{}\"", weight.copy->name));
  }
  if (given.data == weight.original) weight.is_original_in_use = true;
}

Fallback& Part::fallback(OrtKernelContext& call, const char* cause, int threads) {
  const std::lock_guard lock(fallback_mutex_);
  if (fallback_) return *fallback_;
  const OrtLogger* logger = nullptr;
  Ort::ThrowOnError(Ort::GetApi().KernelContext_GetLogger(&call, &logger));
  log(*logger, ORT_LOGGING_LEVEL_WARNING,
      fmt::format("specconv hands a call back to ONNX Runtime, and will not say so again: {}",
                  cause));
  return fallback_.emplace(graph_, input_names_, threads);
}

}  // namespace specconv::provider
