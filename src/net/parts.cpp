// The solvers of parts.h, and its two functions. Its layers are in layer_kinds.cpp.
#include "net/parts.hpp"

#include <algorithm>

#include "conv/guards/rounds.hpp"
#include "conv/solvers/direct/direct.hpp"
#include "conv/solvers/in_place/in_place.hpp"
#include "conv/solvers/spectral/method.hpp"
#include "kernels/chosen.hpp"
#include "net/step.hpp"
#include "ops/rewrites.hpp"

namespace specconv::net {
namespace {

using conv::Solver;
using kernels::Chosen;
using kernels::with_getters;

constexpr std::size_t kMostSolvers = 6;

struct OwnToolkit : conv::Toolkit {
  const Solver* own_solvers[kMostSolvers] = {};
  Chosen chosen;
};

sc_status equip(Parts parts, graph::Pool& pool, sc_net_options& options, sc_net& net,
                sc_error* error) {
  if (net.target.training || net.target.dtype != SC_FLOAT32) {
    return Failure(error, SC_UNSUPPORTED) << "parts are for inference in float32";
  }
  options.schedule = SC_SCHEDULE_LAYERS;  // channels last, so that solvers can work in place
  OwnToolkit& kit = pool.make<OwnToolkit>().front();
  const sc_isa isa = net.target.machine.isa;
  with_getters(isa, [&](auto get) {
    kit.chosen.transfers = get.transfers();
    kit.chosen.layers = get.forward_layers();
  });
  for (; *parts != nullptr; ++parts) {
    const sc_part& part = **parts;
    for (const Solver* solver : part.solvers) {
      if (std::ranges::count(kit.solvers, solver) > 0) continue;
      kit.own_solvers[kit.solvers.size()] = solver;
      kit.solvers = {kit.own_solvers, kit.solvers.size() + 1};
    }
    if (part.choose_kernels != nullptr) part.choose_kernels(isa, kit.chosen);
    if (part.run_guarded != nullptr) kit.run_guarded = part.run_guarded;
  }
  kit.float32 = [](const conv::Toolkit& own, sc_isa) {
    return static_cast<const OwnToolkit&>(own).chosen.table();
  };
  net.target.toolkit = &kit;
  return SC_OK;
}

Making making_from(Parts parts) {
  static constexpr const sc_part* kNone[] = {nullptr};
  return {parts != nullptr ? parts : kNone, ops::kFusions, run_step_in<Float32>, equip,
          graph::Pool::room_for<OwnToolkit>()};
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
  with_getters(isa,
               [&](auto get) { chosen.screens = get.screens(), chosen.guards = get.guards(); });
}

void choose_direct(sc_isa isa, Chosen& chosen) {
  choose_guards(isa, chosen);
  with_getters(isa,
               [&](auto get) { chosen.direct = get.direct(), chosen.stencils = get.stencils(); });
}

void choose_winograd(sc_isa isa, Chosen& chosen) {
  choose_guards(isa, chosen);
  with_getters(isa, [&](auto get) { chosen.winograd = get.winograd(), chosen.real = get.real(); });
}

void choose_fft(sc_isa isa, Chosen& chosen) {
  choose_guards(isa, chosen);
  with_getters(isa, [&](auto get) { chosen.fft = get.fft(), chosen.complex = get.complex(); });
}

void choose_phasor(sc_isa isa, Chosen& chosen) {
  choose_guards(isa, chosen);
  with_getters(isa, [&](auto get) { chosen.fft = get.fft(), chosen.polar = get.polar(); });
}

}  // namespace
}  // namespace specconv::net

using namespace specconv;
using namespace specconv::net;

constinit const sc_part sc_part_in_place = {{}, kInPlace, choose_in_place};
constinit const sc_part sc_part_direct = {
    {}, kOnly<conv::kDirectInFloat32>, choose_direct, conv::run_sweep<Float32>};
constinit const sc_part sc_part_winograd = {
    {}, kOnly<conv::kWinogradInFloat32>, choose_winograd, conv::run_sweep<Float32>};
constinit const sc_part sc_part_fft = {
    {}, kOnly<conv::kFftInFloat32>, choose_fft, conv::run_sweep<Float32>};
constinit const sc_part sc_part_phasor = {
    {}, kOnly<conv::kPhasorInFloat32>, choose_phasor, conv::run_sweep<Float32>};

size_t sc_net_bytes_from(const sc_part* const* parts, const sc_net_description* description) {
  return net_bytes(making_from(parts), description);
}

sc_status sc_net_init_from(const sc_part* const* parts, const sc_net_description* description,
                           const sc_net_options* options, void* memory, size_t memory_bytes,
                           sc_net** net, sc_error* error) {
  return init_net(making_from(parts), description, options,
                  {static_cast<std::byte*>(memory), memory != nullptr ? memory_bytes : 0}, net,
                  error);
}
