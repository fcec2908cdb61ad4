// The edition of parts.h, with its solvers and its families of operators. Its layers are in net/.
#include <algorithm>

#include "base/checks.hpp"
#include "conv/forward_only.hpp"
#include "conv/guards/rounds.hpp"
#include "conv/solvers/direct/direct.hpp"
#include "conv/solvers/in_place/in_place.hpp"
#include "conv/solvers/spectral/method.hpp"
#include "engine/edition.hpp"
#include "kernels/chosen.hpp"
#include "ops/primitives/convolver.hpp"
#include "passes/fusion/fusion.hpp"

namespace specconv::engine {
namespace {

using namespace graph;
using conv::AnySweepPlan;
using conv::Solver;
using kernels::Chosen;
using kernels::with_getters;

constexpr std::size_t kMostSolvers = 6;

struct OwnToolkit : conv::Toolkit {
  const Solver* own_solvers[kMostSolvers] = {};
  Chosen chosen;
};

const conv::SweepPlan& sweep_of(const void* plan) {
  return **static_cast<const AnySweepPlan*>(plan);
}

constexpr Convolver kLeanConvolver = {
    .plan_bytes = sizeof(AnySweepPlan),
    .plan =
        [](const ConvJob& job, const Target& target, void* plan, Needs& needs, sc_error* error) {
          SPECCONV_TRY(conv::plan_forward(*target.toolkit, job.problem, job.options,
                                          *new (plan) AnySweepPlan, error));
          needs.capped_bytes = conv::forward_workspace_bytes(sweep_of(plan));
          return sc_status{SC_OK};
        },
    .prepare = nullptr,
    .run = [](const void* plan, sc_conv_tensors& tensors,
              const sc_context& context) { conv::run_forward(sweep_of(plan), tensors, context); },
    .method =
        [](const void* plan, sc_passes passes) {
          return (passes & SC_PASS_FORWARD) != 0 ? Method{sweep_of(plan).solver->algorithm}
                                                 : Method{};
        }};

sc_status equip(Parts parts, Heap& heap, Target& target, sc_error* error) {
  if (target.training || target.type != SC_ELEMENT_FLOAT32) {
    return Failure(error, SC_UNSUPPORTED) << "parts are for inference in float32";
  }
  auto* const kit = heap.make<OwnToolkit>();
  if (kit == nullptr) return out_of_plan_memory(error);
  const sc_isa isa = target.machine.isa;
  with_getters(isa, [&](auto get) {
    kit->chosen.transfers = get.transfers();
    kit->chosen.training = get.prediction();
    target.kernels = target.float32_kernels = &get.lean_strided();
  });
  for (; *parts != nullptr; ++parts) {
    const sc_part& part = **parts;
    for (const Solver* solver : part.solvers) {
      if (std::ranges::count(kit->solvers, solver) > 0) continue;
      kit->own_solvers[kit->solvers.size()] = solver;
      kit->solvers = {kit->own_solvers, kit->solvers.size() + 1};
    }
    if (part.choose_kernels != nullptr) part.choose_kernels(isa, kit->chosen);
    if (part.run_guarded != nullptr) kit->run_guarded = part.run_guarded;
  }
  kit->float32 = [](const conv::Toolkit& own, sc_isa) {
    return static_cast<const OwnToolkit&>(own).chosen.table();
  };
  target.precision = SC_PRECISION_FULL;
  target.convolver = &kLeanConvolver;
  target.toolkit = kit;
  return SC_OK;
}

void optimize(ops::Builder& builder, bool) {
  passes::fuse_epilogues(builder);
  if (builder.ok()) lay_out(builder.graph());
}

template <const auto& kSolver>
constexpr const Solver* kOnly[] = {&kSolver};

constexpr const Solver* kInPlace[] = {&conv::in_place::kDenseForward,
                                      &conv::in_place::kGroupedForward};

void choose_in_place(sc_isa isa, Chosen& chosen) {
  with_getters(isa, [&](auto get) {
    chosen.placed_dense = get.placed_dense();
    chosen.placed_depthwise = get.placed_depthwise();
    chosen.placed_members = get.placed_members();
  });
}

void choose_guards(sc_isa isa, Chosen& chosen) {
  with_getters(isa, [&](auto get) {
    chosen.screens = get.screens();
    chosen.guards = get.guards();
    chosen.epilogue = get.epilogue();
  });
}

// A solver that needs the guards. Choose(getters, chosen) takes its own kernels.
template <const auto& kSolver, class Choose>
constexpr sc_part guarded_part(Choose) {
  return {.solvers = kOnly<kSolver>,
          .choose_kernels =
              [](sc_isa isa, Chosen& chosen) {
                choose_guards(isa, chosen);
                with_getters(isa, [&](auto get) { Choose{}(get, chosen); });
              },
          .run_guarded = conv::run_sweep<float>};
}

}  // namespace

Edition edition_of(Parts parts) {
  static constexpr const sc_part* kNone[] = {nullptr};
  Edition edition{
      parts != nullptr ? parts : kNone, {}, equip, optimize, Heap::room_for<OwnToolkit>(),
      kLeanConvolver.plan_bytes};
  const std::span families(edition.vocabulary.families);
  for (parts = edition.parts; *parts != nullptr; ++parts) {
    const onnx::Family* const family = (*parts)->family;
    if ((*parts)->fuse_integers != nullptr) edition.fuse_integers = (*parts)->fuse_integers;
    if (std::ranges::count(families, family) == 0)
      *std::ranges::find(families.subspan(1), nullptr) = family;
  }
  return edition;
}

}  // namespace specconv::engine

using namespace specconv;
using namespace specconv::engine;

constinit const sc_part sc_part_in_place = {.solvers = kInPlace, .choose_kernels = choose_in_place};
constinit const sc_part sc_part_direct =
    guarded_part<conv::kDirectInFloat32>([](auto get, Chosen& chosen) {
      chosen.direct = get.direct(), chosen.stencils = get.stencils();
    });
constinit const sc_part sc_part_winograd = guarded_part<conv::kWinogradInFloat32>(
    [](auto get, Chosen& chosen) { chosen.winograd = get.winograd(), chosen.real = get.real(); });
constinit const sc_part sc_part_fft = guarded_part<conv::kFftInFloat32>(
    [](auto get, Chosen& chosen) { chosen.fft = get.fft(), chosen.complex = get.complex(); });
constinit const sc_part sc_part_phasor = guarded_part<conv::kPhasorInFloat32>(
    [](auto get, Chosen& chosen) { chosen.fft = get.fft(), chosen.polar = get.polar(); });

constinit const sc_part sc_part_onnx_activations = {.family = &onnx::kActivations};
constinit const sc_part sc_part_onnx_arithmetic = {.family = &onnx::kArithmetic};
constinit const sc_part sc_part_onnx_indexing = {.family = &onnx::kIndexing};
constinit const sc_part sc_part_onnx_movement = {.family = &onnx::kMovement};
constinit const sc_part sc_part_onnx_normalizations = {.family = &onnx::kNormalizations};
constinit const sc_part sc_part_onnx_products = {.family = &onnx::kProducts};
constinit const sc_part sc_part_onnx_quantization = {.family = &onnx::kQuantization,
                                                     .fuse_integers = passes::fuse_integers};
constinit const sc_part sc_part_onnx_quantized_layers = {.family = &onnx::kQuantizedLayers,
                                                         .fuse_integers = passes::fuse_integers};
constinit const sc_part sc_part_onnx_recurrent = {.family = &onnx::kRecurrent};
constinit const sc_part sc_part_onnx_reductions = {.family = &onnx::kReductions};
constinit const sc_part sc_part_onnx_resizing = {.family = &onnx::kResizing};
constinit const sc_part sc_part_onnx_sampling = {.family = &onnx::kSampling};
constinit const sc_part sc_part_onnx_shapes = {.family = &onnx::kShapes};
constinit const sc_part sc_part_onnx_windows = {.family = &onnx::kWindows};
