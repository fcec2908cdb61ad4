#include "conv/reduced/runs.hpp"

#include "conv/guards/rounds.hpp"
#include "conv/guards/survey.hpp"
#include "conv/reduced/forms.hpp"
#include "conv/unreached.hpp"

namespace specconv::conv::reduced {
namespace {

using Tensors = SweepTensors<float>;

class Runner {
 public:
  Runner(const Problem& problem, const SweepPlan& plan, const kernels::Table<float>& table,
         const Tensors& tensors, const sc_context& context)
      : problem_(problem), plan_(plan), table_(table), tensors_(tensors), context_(context) {}

  void prepare(std::byte* prepared) const {
    conv::prepare_sweep(plan_, table_,
                        widen({given_.weight, tensors_.weight}, memory_.weight, request_.weight),
                        solvers_context(), prepared);
  }

  // Returns which results a plan with narrow types could not finish.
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
      converter_.copy({request_.weight_grad, at(memory_.gradient)},
                      {given_.weight_grad, tensors_.weight_grad});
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

  const float* widen(const Tensor& given, Index offset, const TensorLayout& copy) const {
    return typed<float>(show(given, given.layout.is_narrow(), offset, copy));
  }

  void widen_weights() {
    if (tensors_.destination == nullptr) return;
    const Index channels = request_.destination.size[1];
    const auto widen_vector = [&](const float* data, Index offset) {
      return widen({vector_of(channels, given_.weight.type), data}, offset, vector_of(channels));
    };
    // Prepared weights are all that a first round reads.
    if (tensors_.prepared == nullptr || !plan_.has_narrow_types())
      tensors_.weight = widen({given_.weight, tensors_.weight}, memory_.weight, request_.weight);
    tensors_.bias = widen_vector(tensors_.bias, memory_.bias);
    if (tensors_.epilogue == nullptr) return;
    epilogue_ = *tensors_.epilogue;
    epilogue_.bias = widen_vector(epilogue_.bias, memory_.bias);
    epilogue_.scale = widen_vector(epilogue_.scale, memory_.scale);
  }

  // Returns the address at which the solver reads a tensor: that of its copy, if it is copied.
  const void* show(const Tensor& given, bool is_copied, Index offset,
                   const TensorLayout& copy) const {
    if (!is_copied || given.data == nullptr) return given.data;
    converter_.copy(given, {copy, at(offset)});
    return at(offset);
  }

  Unfinished run(Range samples, Findings& findings) const {
    const Request::Copies& copies = request_.copies;
    if (request_.has_padded_source()) {
      const Index bytes = memory_.destination - memory_.source;
      converter_.clear({vector_of(bytes / Index{sizeof(float)}), at(memory_.source)});
    }
    Tensors seen = tensors_;
    seen.source = show(Tensor(given_.source, tensors_.source).samples(samples), copies.source,
                       memory_.source, request_.source);
    seen.cotangent = show(Tensor(given_.cotangent, tensors_.cotangent).samples(samples),
                          copies.cotangent, memory_.cotangent, request_.cotangent);
    kernels::Epilogue<float> epilogue = epilogue_;
    epilogue.residual = show(Tensor(given_.destination, epilogue.residual).samples(samples),
                             copies.destination, memory_.residual, request_.destination);
    if (seen.epilogue != nullptr) seen.epilogue = &epilogue;
    const Tensor destination = Tensor(given_.destination, tensors_.destination).samples(samples);
    const bool copies_back = destination.data != nullptr && copies.destination;
    seen.destination = copies_back ? at(memory_.destination) : destination.data;
    const bool adds = seen.weight_grad != nullptr && samples.begin > 0;
    if (seen.weight_grad != nullptr && copies.gradient)
      seen.weight_grad = at(adds ? memory_.partial_gradient : memory_.gradient);

    Unfinished left;
    const sc_context context = solvers_context();
    with_unreached(plan_, seen, context, [&] {
      if (!plan_.has_narrow_types()) return conv::run_sweep(plan_, table_, seen, context);
      Findings own;
      left = run_first_round(plan_, table_, seen, context, own);
      for (Index i = 0; own.outliers_of(Operand::kSource) != 0 && i < samples.size(); ++i) {
        if (own.is_marked(i)) findings.mark_sample(samples.begin + i);
      }
      findings.note_outliers(Operand::kSource, own.outliers_of(Operand::kSource));
    });
    if (copies_back) converter_.copy({request_.destination, seen.destination}, destination);
    if (adds) add_partial_gradient();
    return left;
  }

  void add_partial_gradient() const {
    const Index stride = (memory_.partial_gradient - memory_.gradient) / Index{sizeof(float)};
    const Index count = request_.weight_grad.elements();
    Team(context_, request_.machine.threads).split(count, [&](int, Range share) {
      table_.training.sum_arrays(at(memory_.gradient) + share.begin, stride, 2, share.size());
    });
  }

  const Problem& problem_;
  const SweepPlan& plan_;
  const kernels::Table<float>& table_;
  Tensors tensors_;
  const sc_context& context_;
  const Request& request_ = plan_.request;
  const Operands given_ = operands_of(problem_, request_.sweep.direction);
  const Memory memory_{problem_, request_};
  const Converter converter_{request_.machine, context_};
  kernels::Epilogue<float> epilogue_;
};

}  // namespace

void run_sweep(const Problem& problem, const SweepPlan& plan, const kernels::Table<float>& table,
               const Tensors& tensors, const sc_context& context) {
  Findings findings;
  const Unfinished left = Runner(problem, plan, table, tensors, context).run_all(findings);
  const auto redo = [&](Redo what, const auto& body) {
    AnySweepPlan fallback;
    // The plan was only chosen once its fallbacks were known to fit.
    if (!plan_fallback(problem, plan, what, SC_ALGORITHM_AUTO, fallback)) __builtin_trap();
    Tensors part = tensors;
    part.prepared = nullptr;
    if (what == Redo::kGradient) {
      part = {.source = part.source, .cotangent = part.cotangent, .weight_grad = part.weight_grad};
    } else {
      part.cotangent = part.weight_grad = nullptr;
    }
    body(Runner(problem, *fallback, table, part, context));
  };
  const auto run_all = [&](Runner runner) { runner.run_all(findings); };
  if (left.destination) {
    redo(Redo::kDestination, run_all);
  } else if (tensors.destination != nullptr && findings.outliers_of(Operand::kSource) != 0) {
    // Samples share their marks, and a cotangent's outliers set them too, so each is read again.
    const Tensor source(operands_of(problem, plan.request.sweep.direction).source, tensors.source);
    redo(Redo::kOneSample, [&](Runner runner) {
      runner.run_some([&](Index sample) {
        const Tensor own = source.samples({sample, sample + 1});
        return findings.is_marked(sample) &&
               count_outliers(own.layout, own.data, kernels::converter_for(plan.request.machine),
                              outlier_limit<float>(plan), /*most=*/0) > 0;
      });
    });
  }
  if (left.gradient) redo(Redo::kGradient, run_all);
}

void prepare_sweep(const Problem& problem, const SweepPlan& plan,
                   const kernels::Table<float>& table, const void* weight,
                   const sc_context& context, std::byte* prepared) {
  Runner(problem, plan, table, {.weight = typed<float>(weight)}, context).prepare(prepared);
}

}  // namespace specconv::conv::reduced
