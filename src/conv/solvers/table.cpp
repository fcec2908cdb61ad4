// Every solver. Of two plans with the same cost, the earlier solver's wins.
#include "conv/guards/rounds.hpp"
#include "conv/planning/planner.hpp"
#include "conv/solvers/direct/direct.hpp"
#include "conv/solvers/flat/flat.hpp"
#include "conv/solvers/in_place/in_place.hpp"
#include "conv/solvers/spectral/method.hpp"

namespace specconv::conv {

constexpr const Solver* kSolvers[] = {&kDirect,
                                      &in_place::kDense,
                                      &in_place::kGrouped,
                                      &in_place::kPlanes,
                                      &in_place::kDots,
                                      &kWinograd,
                                      &kFft,
                                      &flat::kFlatFft,
                                      &kPhasor};
static_assert(std::size(kSolvers) <= kMostSolvers);

constinit const Toolkit kWholeToolkit = {
    kSolvers, [](const Toolkit&, sc_isa isa) { return kernels::table_for<float>(isa); },
    kernels::table_for<double>, run_sweep<float>};

}  // namespace specconv::conv
