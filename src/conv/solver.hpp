// A solver is one way to compute a sweep. It is a constant table, so the planner needs to know
// none by name.
#pragma once

#include <new>
#include <type_traits>

#include "conv/planning/work.hpp"
#include "conv/sweep.hpp"
#include "conv/toolkit.hpp"
#include "conv/types.hpp"
#include "kernels/int16.hpp"

namespace specconv::conv {

// A sweep to be planned: what it must produce, from which tensors, on which machine.
struct Request : Operands {
  const Toolkit* toolkit;
  Sweep sweep;
  bool wants_destination;
  bool wants_gradient;  // of the weights
  bool has_prepared_weights;
  bool is_oblivious;
  bool keeps_large_values_local;  // a layer's results do, and its gradients need not
  sc_machine machine;
  sc_dtype sum_type;  // float32 or float64: of transforms, sums and the epilogue
  Index sum_bytes;
  Index vector_lanes;
  Index longest_transposed_step;
  NarrowTables narrow;
  const kernels::Int16Kernels* int16;  // null unless the caller allows them
  // Which tensors are copies of the caller's; see reduced/forms.hpp.
  struct Copies {
    bool source, destination, cotangent, gradient;
  } copies;
  Cached cached;

  // They have the same shape, and one type if the sweep uses both.
  const TensorLayout& destination_or_cotangent() const {
    return wants_destination ? destination : cotangent;
  }
  // How many numbers of a type fit in one lane of a vector of sums.
  Index packing(sc_dtype type) const { return sum_bytes >> kLog2Bytes[type]; }
  // Whether zeros follow the source's last channel, to fill its lane.
  bool has_padded_source() const {
    return copies.source && source.size[1] % packing(source.type) != 0;
  }
};

// Returns body(the table of kernels that will run the request).
template <class Body>
auto with_kernels(const Request& request, const Body& body) {
  return with_precision(request.sum_type, [&]<class T>(T) {
    return body(request.toolkit->table<T>(request.machine.isa));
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
  kSlices,  // each worker has its own weights, and sweeps all the data or one part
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
  Index parts = 1;  // into which the data is cut, so that several workers can have one slice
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
  sc_dtype product_type;  // to which the operands of its products are rounded
  // Or else to int16, inside the product alone: every buffer keeps its float32 layout.
  bool rounds_to_int16 = false;

  void start(const Solver& own_solver, const Request& own_request) {
    *this = {&own_solver, own_request, {}, 0, 0, 0, 0, own_request.sum_type};
  }
  // Null unless it rounds to int16.
  const kernels::Int16Kernels* int16() const {
    return kBuildsInt16 && rounds_to_int16 ? request.int16 : nullptr;
  }
  double term_cost() const { return int16() != nullptr ? int16()->cost : 1; }
  bool has_narrow_products() const { return product_type != request.sum_type; }
  // Such a plan runs only the guards' first round.
  bool has_narrow_types() const {
    return has_narrow_products() || request.source.is_narrow() ||
           request.destination_or_cotangent().is_narrow();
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
  SweepPlan& operator*() { return *operator->(); }
  const SweepPlan& operator*() const { return *operator->(); }

 private:
  alignas(SweepPlan) std::byte bytes_[sizeof(SweepPlan) + 104 * sizeof(Index)];
};

// The request gives each tensor's type. A null destination or weight_grad is not computed.
template <class T>
struct SweepTensors {
  const void* source = nullptr;
  const T* weight = nullptr;
  const T* bias = nullptr;
  const std::byte* prepared = nullptr;
  void* destination = nullptr;
  const void* cotangent = nullptr;
  T* weight_grad = nullptr;
  // Only for a solver that has_epilogue. An epilogue holds the bias itself.
  const kernels::Epilogue<T>* epilogue = nullptr;
  bool has_whole_gradient = false;  // all its terms are whole numbers, so none may be rounded

  kernels::Epilogue<T> epilogue_or_bias() const {
    return epilogue != nullptr ? *epilogue : kernels::Epilogue<T>{.bias = bias};
  }
};

// In guards/.
template <class T>
struct Round;
class Findings;
struct WeightFacts;

// One run of a sweep's plan.
template <class T>
struct Run {
  const SweepPlan& plan;
  const kernels::Table<T>& kernels;
  SweepTensors<T> tensors;
  std::byte* workspace;  // on a cache line
  const sc_context& context;
  const Round<T>& round;
  Findings& findings;
  const WeightFacts* facts;  // null unless a destination needs them
};

// Whether the caller wants a sweep abandoned. A sweep of a few milliseconds does not ask.
inline bool should_stop(const SweepPlan& plan, const sc_context& context) {
  constexpr double kLongCycles = 2e7;
  return context.should_stop != nullptr && plan.cycles > kLongCycles &&
         context.should_stop(context.stop_argument) != 0;
}

template <class T>
struct Routines {
  // Writes the plan's prepared_bytes from the run's weights.
  void (*prepare)(const Run<T>& run, std::byte* prepared);
  void (*run)(const Run<T>& run);
};

class Candidates;

struct Solver {
  const char* name;
  sc_algorithm algorithm;  // that a caller forces it with
  bool is_automatic;       // whether SC_ALGORITHM_AUTO considers it
  SolverTypes types;
  // Whether it can compute a request of those types. If not, `error`, which may be null, says why.
  sc_status (*applies)(const Solver& solver, const Request& request, sc_error* error);
  // Offers each plan that is worth weighing, with its workspace worked out.
  void (*search)(const Solver& solver, const Request& request, Candidates& candidates);
  WorkCounts (*count_work)(const SweepPlan& plan);
  // Values above this could overflow its sums. Null where only the result itself can overflow.
  double (*largest_operand)(const Request& request) = nullptr;
  // Bounds a result's error, as a part of the sum of its weights' magnitudes times the largest
  // source value that was transformed with it. Null if its results need no guards: it sums each
  // result's own terms alone, or keeps the promises itself.
  double (*relative_error)(const SweepPlan& plan) = nullptr;
  PerPrecision<Routines> routines;
  bool has_epilogue = false;  // if not, a pass over the destination applies it
  // Then it writes even the results that a stride skips, never multiplies padding, and needs no
  // guards.
  bool works_in_place = false;
  // Whether two of its plans for one layer prepare the weights alike. Null if it cannot tell.
  bool (*prepare_alike)(const SweepPlan& a, const SweepPlan& b) = nullptr;
  // Null, or brings a plan in line with its request, which has become a smaller piece of the layer:
  // see pieces.hpp. The workspace and the prepared weights must still serve. It runs before each
  // piece, so it must be quick.
  void (*refit)(SweepPlan& plan) = nullptr;

  bool is_exact() const { return relative_error == nullptr; }

  bool takes_tensors_of(const Request& request) const {
    return contains(types.reads, request.source.type) &&
           (!request.wants_gradient || contains(types.reads, request.cotangent.type)) &&
           (!request.wants_destination || contains(types.writes, request.destination.type));
  }

  // A narrow type if the request has kernels for one that it multiplies in, or else the sums'.
  sc_dtype fastest_product_type(const Request& request) const {
    const TypeSet usable = types.multiplies_in & request.narrow.types();
    return usable != 0 ? __builtin_ctz(usable) : request.sum_type;
  }
};

inline sc_status applies_always(const Solver&, const Request&, sc_error*) { return SC_OK; }

// For a plan that holds no size of the image but those in its request, and upper bounds.
inline void fits_as_it_is(SweepPlan&) {}

// For a solver that reads the weights as they are.
template <class T>
void prepare_nothing(const Run<T>&, std::byte*) {}

// A copy that links none of its float64 routines.
template <class AnySolver>
constexpr AnySolver in_float32(AnySolver solver) {
  static_cast<Routines<double>&>(solver.routines) = {};
  return solver;
}

// Whether a run leaves some of the destination unwritten.
inline bool leaves_gaps(const SweepPlan& plan) {
  const Sweep& sweep = plan.request.sweep;
  return !sweep.is_forward() && sweep.skips_inputs && !plan.solver->works_in_place;
}

}  // namespace specconv::conv

// For function templates that take the precision.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none
#define SPECCONV_ROUTINES(prepare, run)                            \
  {                                                                \
    {prepare<float>, run<float>}, { prepare<double>, run<double> } \
  }
// NOLINTEND(bugprone-macro-parentheses)
