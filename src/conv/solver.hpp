// A solver is one way to compute a sweep. It is a constant table, so the planner needs to know
// none by name.
#pragma once

#include <new>
#include <type_traits>

#include "conv/planning/work.hpp"
#include "conv/sweep.hpp"
#include "conv/toolkit.hpp"
#include "kernels/narrow.hpp"

namespace specconv::conv {

// A sweep to be planned: what it must produce, from which tensors, on which machine.
struct Request {
  const Toolkit* toolkit;
  Sweep sweep;
  bool wants_destination;
  bool wants_gradient;  // of the weights
  bool has_prepared_weights;
  bool is_oblivious;
  bool keeps_large_values_local;  // a layer's results do, and its gradients need not
  sc_dtype dtype;
  TensorLayout source, destination, cotangent, weight, weight_grad;
  sc_machine machine;
  Index storage_bytes, spectrum_bytes, sum_bytes;  // of one element
  Index vector_lanes;
  Index longest_transposed_step;

  // The rest is for reduced precision; see reduced/forms.hpp.
  const kernels::NarrowKernels* narrow;  // null unless operands may be rounded to bfloat16
  // Which tensors hold bfloat16. The far side is the destination, its residual and the cotangent.
  bool has_narrow_source, has_narrow_far_side;
  struct Copies {
    bool source, destination, cotangent, gradient;
  } copies;

  // Whether a zero follows the last of an odd number of channels.
  bool has_padded_source() const {
    return copies.source && has_narrow_source && source.size[1] % 2 != 0;
  }
};

// Returns body(the table of kernels that will run the request).
template <class Body>
auto with_kernels(const Request& request, const Body& body) {
  return with_precision(request.dtype, [&]<class P>(P) {
    return body(request.toolkit->table<P>(request.machine.isa));
  });
}

// What the lanes of a vector hold.
enum class Lanes {
  kChannels,  // the product is a matrix product
  kGroups,    // depthwise, or many small groups
  kPatches,   // few channels: the same place in different samples, or different places
};

// The loop that is shared between workers. The loops inside it run on one worker each.
enum class Sharing {
  kSlices,  // each worker has its own weights, and sweeps all the data
  kBlocks,  // each worker takes its own blocks through all stages
  kStages,  // all workers finish one stage of a large block before the next
};

// A solver's choices for a sweep. A tile is what is computed in one go, a patch a box of tiles
// that is loaded at once, a block the patches that meet the weights together, and a slice the
// weights that are held at once.
struct Schedule {
  Lanes lanes;
  Index tile[kAxes];  // source points
  Index patch_tiles[kAxes];
  Index block_patches;  // under Lanes::kPatches, a vector of patches counts as one
  Index slice_bundles;
  Index slice_destinations;  // vectors
  Sharing sharing;
  int workers;
};

struct Solver;

// A solver derives its own plan from this one, to keep what follows from the schedule.
struct SweepPlan {
  const Solver* solver;
  Request request;
  Schedule schedule;
  Index workspace_bytes;
  Index prepared_bytes;
  double cycles;          // estimated
  double score;           // what it was chosen by: the cycles, unless a judge gave another
  bool multiplies_pairs;  // of bfloat16

  // Such a plan has only a first round.
  bool is_rough() const {
    return multiplies_pairs || request.has_narrow_source || request.has_narrow_far_side;
  }
};

// Room for any solver's plan, which may be copied as bytes.
class AnySweepPlan {
 public:
  AnySweepPlan() { new (bytes_) SweepPlan{}; }

  template <class Plan>
  explicit AnySweepPlan(const Plan& plan) {
    static_assert(sizeof plan <= sizeof bytes_ && std::is_trivially_copyable_v<Plan>);
    new (bytes_) Plan(plan);
  }

  SweepPlan* operator->() { return std::launder(reinterpret_cast<SweepPlan*>(bytes_)); }
  const SweepPlan* operator->() const { return const_cast<AnySweepPlan*>(this)->operator->(); }
  const SweepPlan& operator*() const { return *operator->(); }

 private:
  alignas(SweepPlan) std::byte bytes_[sizeof(SweepPlan) + 104 * sizeof(Index)];
};

// A null destination or weight_grad leaves that part of the sweep out.
template <class P>
struct SweepTensors {
  const typename P::Storage* source = nullptr;
  const typename P::Storage* weight = nullptr;
  const typename P::Storage* bias = nullptr;
  const std::byte* prepared = nullptr;
  typename P::Storage* destination = nullptr;
  const typename P::Storage* cotangent = nullptr;
  typename P::Storage* weight_grad = nullptr;
  // For a solver that has them. With an epilogue, the bias is in it and not above.
  const kernels::Epilogue<typename P::Sum>* epilogue = nullptr;
  double* moments = nullptr;  // as in sc_conv_epilogue
};

// In guards/.
template <class T>
struct Round;
class Findings;
struct WeightFacts;

// One run of a sweep's plan.
template <class P>
struct Run {
  const SweepPlan& plan;
  const kernels::Table<P>& kernels;
  SweepTensors<P> tensors;
  std::byte* workspace;  // on a cache line
  const sc_context& context;
  const Round<typename P::Sum>& round;
  Findings& findings;
  const WeightFacts* facts;  // null unless a destination needs them
};

// Whether the caller wants a sweep abandoned. One of under a millisecond or so never asks.
inline bool should_stop(const SweepPlan& plan, const sc_context& context) {
  constexpr double kLongCycles = 1e6;
  return context.should_stop != nullptr && plan.cycles > kLongCycles &&
         context.should_stop(context.stop_argument) != 0;
}

template <class P>
struct Routines {
  // Writes the plan's prepared_bytes from the run's weights.
  void (*prepare)(const Run<P>& run, std::byte* prepared);
  void (*run)(const Run<P>& run);
};

class Candidates;

struct Solver {
  const char* name;
  sc_algorithm algorithm;  // that a caller forces it with
  bool is_automatic;       // whether SC_ALGORITHM_AUTO considers it
  // Whether it can compute the request at all. If not, `error`, which may be null, says why.
  sc_status (*applies)(const Solver& solver, const Request& request, sc_error* error);
  // Offers each plan that is worth weighing, with its workspace worked out.
  void (*search)(const Solver& solver, const Request& request, Candidates& candidates);
  WorkCounts (*count_work)(const SweepPlan& plan);
  // Values above this could overflow its sums. Null where only the result itself can overflow.
  double (*largest_operand)(const Request& request);
  // Bounds a result's error, as a part of the sum of its weights' magnitudes times the largest
  // source value that was transformed with it. Null if its results need no guards: it sums each
  // result's own terms alone, or keeps the promises itself.
  double (*relative_error)(const SweepPlan& plan);
  PerPrecision<Routines> routines;
  // What it does not do itself is done for it, in a pass over the destination.
  bool has_epilogue = false;
  bool sums_moments = false;
  bool writes_unreached_results = false;  // those that a stride skips
  bool works_in_place = false;            // so no zero stands in, and it needs no guards at all
  bool takes_narrow = false;              // tensors
  // Whether two of its plans for one layer prepare the weights alike. Null if it cannot tell.
  bool (*prepare_alike)(const SweepPlan& a, const SweepPlan& b) = nullptr;

  bool is_exact() const { return relative_error == nullptr; }
};

inline sc_status applies_always(const Solver&, const Request&, sc_error*) { return SC_OK; }

// For a solver that reads the weights as they are.
template <class P>
void prepare_nothing(const Run<P>&, std::byte*) {}

// A copy that links none of its float64 routines.
template <class AnySolver>
constexpr AnySolver in_float32(AnySolver solver) {
  static_cast<Routines<Float64>&>(solver.routines) = {};
  return solver;
}

// Whether a run leaves some of the destination unwritten.
inline bool leaves_gaps(const SweepPlan& plan) {
  const Sweep& sweep = plan.request.sweep;
  return !sweep.is_forward() && sweep.skips_inputs && !plan.solver->writes_unreached_results;
}

}  // namespace specconv::conv

// For function templates that take the precision.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none
#define SPECCONV_ROUTINES(prepare, run)                                  \
  {                                                                      \
    {prepare<Float32>, run<Float32>}, { prepare<Float64>, run<Float64> } \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define SPECCONV_INSTANTIATE_ROUTINES(prepare, run)       \
  template void prepare(const Run<Float32>&, std::byte*); \
  template void prepare(const Run<Float64>&, std::byte*); \
  template void run(const Run<Float32>&);                 \
  template void run(const Run<Float64>&)
