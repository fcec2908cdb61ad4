#include "conv/reduced/runs.hpp"

#include "conv/guards/round.hpp"
#include "conv/guards/rounds.hpp"
#include "conv/reduced/forms.hpp"
#include "conv/unreached.hpp"

namespace specconv::conv::reduced {
namespace {

using Tensors = SweepTensors<Float32>;

class Runner {
 public:
  Runner(const Problem& problem, const SweepPlan& plan, const kernels::Table<Float32>& table,
         const Tensors& tensors, const sc_context& context)
      : problem_(problem), plan_(plan), table_(table), tensors_(tensors), context_(context) {}

  void prepare(std::byte* prepared) const {
    conv::prepare_sweep(plan_, table_,
                        widen(given_.weight, tensors_.weight, seen_.weight, memory_.weight),
                        solvers_context(), prepared);
  }

  // Returns what a rough plan left.
  Unfinished run_all(Findings& findings) {
    widen_weights();
    Unfinished left;
    const Index samples = request_.sweep.batch;
    for (Index first = 0; first < problem_.batch; first += samples) {
      if (should_stop(plan_, context_)) return {};
      const Unfinished own = run({first, first + samples}, findings);
      left = {left.destination || own.destination, left.gradient || own.gradient};
    }
    if (tensors_.weight_grad != nullptr && request_.copies.gradient && !left.gradient) {
      converter_.copy(seen_.weight_grad.at(at(memory_.gradient)),
                      given_.weight_grad.at(tensors_.weight_grad));
    }
    return left;
  }

  // For a plan of one sample.
  template <class IsWanted>
  void run_some(const IsWanted& is_wanted) {
    widen_weights();
    Findings unused;
    for (Index sample = 0; sample < problem_.batch && !should_stop(plan_, context_); ++sample) {
      if (is_wanted(sample)) run({sample, sample + 1}, unused);
    }
  }

 private:
  float* at(Index offset) const {
    return reinterpret_cast<float*>(align_to_line(context_.workspace) + offset);
  }

  sc_context solvers_context() const {
    sc_context context = context_;
    context.workspace = at(memory_.solver);
    return context;
  }

  const float* widen(const Typed& given, const float* data, const Typed& copy, Index offset) const {
    if (data == nullptr || given.type == SC_FLOAT32) return data;
    converter_.copy(given.at(data), copy.at(at(offset)));
    return at(offset);
  }

  void widen_weights() {
    if (tensors_.destination == nullptr) return;
    const TensorLayout channels = vector_of(request_.destination.size[1]);
    const auto widen_vector = [&](const float* data, Index offset) {
      return widen({given_.weight.type, channels}, data, {SC_FLOAT32, channels}, offset);
    };
    // Prepared weights are all that a first round reads.
    if (tensors_.prepared == nullptr || !plan_.is_rough())
      tensors_.weight = widen(given_.weight, tensors_.weight, seen_.weight, memory_.weight);
    tensors_.bias = widen_vector(tensors_.bias, memory_.bias);
    if (tensors_.epilogue == nullptr) return;
    epilogue_ = *tensors_.epilogue;
    epilogue_.bias = widen_vector(epilogue_.bias, memory_.bias);
    epilogue_.scale = widen_vector(epilogue_.scale, memory_.scale);
  }

  // Some samples of a tensor that is read, as the solver sees them.
  const float* show(const Typed& given, Range samples, bool is_copied, const Typed& copy,
                    Index offset) const {
    const Typed part = given.samples(samples);
    if (!is_copied || given.data == nullptr) return static_cast<const float*>(part.data);
    converter_.copy(part, copy.at(at(offset)));
    return at(offset);
  }

  Unfinished run(Range samples, Findings& findings) const {
    const Request::Copies& copies = request_.copies;
    if (request_.has_padded_source()) {
      const Index bytes = memory_.destination - memory_.source;
      converter_.clear({SC_FLOAT32, vector_of(bytes / Index{sizeof(float)}), at(memory_.source)});
    }
    Tensors seen = tensors_;
    seen.source = show(given_.source.at(tensors_.source), samples, copies.source, seen_.source,
                       memory_.source);
    seen.cotangent = show(given_.cotangent.at(tensors_.cotangent), samples, copies.cotangent,
                          seen_.cotangent, memory_.cotangent);
    kernels::Epilogue<float> epilogue = epilogue_;
    epilogue.residual = show(given_.destination.at(epilogue.residual), samples, copies.destination,
                             seen_.destination, memory_.residual);
    if (seen.epilogue != nullptr) seen.epilogue = &epilogue;
    const Typed destination = given_.destination.at(tensors_.destination).samples(samples);
    const bool copies_back = destination.data != nullptr && copies.destination;
    seen.destination =
        copies_back ? at(memory_.destination) : static_cast<float*>(destination.data);
    const bool adds = seen.weight_grad != nullptr && samples.begin > 0;
    if (seen.weight_grad != nullptr && copies.gradient)
      seen.weight_grad = at(adds ? memory_.partial_gradient : memory_.gradient);

    Unfinished left;
    const sc_context context = solvers_context();
    with_unreached(plan_, seen, context, [&] {
      if (!plan_.is_rough()) return conv::run_sweep(plan_, table_, seen, context);
      Findings own;
      left = run_rough_sweep(plan_, table_, seen, context, own);
      for (Index i = 0; own.outliers_of(Operand::kSource) != 0 && i < samples.size(); ++i) {
        if (own.is_marked(i)) findings.mark_sample(samples.begin + i);
      }
      findings.note_outliers(Operand::kSource, own.outliers_of(Operand::kSource));
    });
    if (copies_back) converter_.copy(seen_.destination.at(seen.destination), destination);
    if (adds) add_partial_gradient();
    return left;
  }

  void add_partial_gradient() const {
    const Index stride = (memory_.partial_gradient - memory_.gradient) / Index{sizeof(float)};
    Index count = 1;
    for (const Index size : request_.weight_grad.size) count *= size;
    Team(context_, request_.machine.threads).split(count, [&](int, Range share) {
      table_.layers.sum_arrays(at(memory_.gradient) + share.begin, stride, 2, share.size());
    });
  }

  const Problem& problem_;
  const SweepPlan& plan_;
  const kernels::Table<Float32>& table_;
  Tensors tensors_;
  const sc_context& context_;
  const Request& request_ = plan_.request;
  const Operands given_{problem_, request_.sweep.direction}, seen_{request_};
  const Memory memory_{problem_, request_};
  const Converter converter_{request_.machine, context_};
  kernels::Epilogue<float> epilogue_;
};

// Samples share their marks, and a cotangent's outliers set them too.
bool has_outliers(const Typed& tensor, Index sample, float limit) {
  const std::uint32_t most = __builtin_bit_cast(std::uint32_t, limit);
  bool found = false;
  for_each_element(tensor.layout, {sample, sample + 1}, [&](const Position&, Index offset) {
    const std::uint32_t bits =
        tensor.type == SC_BFLOAT16
            ? std::uint32_t{static_cast<const Bfloat16*>(tensor.data)[offset].bits} << 16
            : __builtin_bit_cast(std::uint32_t, static_cast<const float*>(tensor.data)[offset]);
    found |= (bits & 0x7FFFFFFF) > most;
  });
  return found;
}

}  // namespace

void run_sweep(const Problem& problem, const SweepPlan& plan, const kernels::Table<Float32>& table,
               const Tensors& tensors, const sc_context& context) {
  Findings findings;
  const Unfinished left = Runner(problem, plan, table, tensors, context).run_all(findings);
  const auto redo = [&](Redo what, const auto& body) {
    AnySweepPlan careful;
    // The rough plan was only chosen once one of these was known to fit.
    if (!plan_careful(problem, plan, what, SC_ALGORITHM_AUTO, careful)) __builtin_trap();
    Tensors part = tensors;
    part.prepared = nullptr;
    if (what == Redo::kGradient) {
      part = {.source = part.source, .cotangent = part.cotangent, .weight_grad = part.weight_grad};
    } else {
      part.cotangent = part.weight_grad = nullptr;
    }
    body(Runner(problem, *careful, table, part, context));
  };
  const auto run_all = [&](Runner runner) { runner.run_all(findings); };
  if (left.destination) {
    redo(Redo::kDestination, run_all);
  } else if (tensors.destination != nullptr && findings.outliers_of(Operand::kSource) != 0) {
    const Typed source = Operands(problem, plan.request.sweep.direction).source.at(tensors.source);
    redo(Redo::kOneSample, [&](Runner runner) {
      runner.run_some([&](Index sample) {
        return findings.is_marked(sample) &&
               has_outliers(source, sample, outlier_limit<float>(plan));
      });
    });
  }
  if (left.gradient) redo(Redo::kGradient, run_all);
}

void prepare_sweep(const Problem& problem, const SweepPlan& plan,
                   const kernels::Table<Float32>& table, const void* weight,
                   const sc_context& context, std::byte* prepared) {
  Runner(problem, plan, table, {.weight = static_cast<const float*>(weight)}, context)
      .prepare(prepared);
}

Index bias_grad_workspace_bytes(const Problem& problem) {
  return problem.output_grad.size[1] * Index{2 * sizeof(double) + sizeof(float)} + kCacheLineBytes;
}

void sum_bias_grad(const Problem& problem, const sc_machine& machine,
                   const kernels::Table<Float32>& table, const sc_conv_tensors& tensors,
                   const sc_context& context) {
  const Index channels = problem.output_grad.size[1];
  auto* const moments = reinterpret_cast<double*>(align_to_line(context.workspace));
  auto* const sums = reinterpret_cast<float*>(moments + 2 * channels);
  const Converter converter(machine, context);
  converter.sum_moments(
      table, Typed{problem.types.output_grad, problem.output_grad}.at(tensors.output_grad),
      moments);
  for (Index c = 0; c < channels; ++c) sums[c] = static_cast<float>(moments[c]);
  converter.copy({SC_FLOAT32, vector_of(channels), sums},
                 {problem.types.weights, vector_of(channels), tensors.bias_grad});
}

}  // namespace specconv::conv::reduced
