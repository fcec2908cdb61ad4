#include "conv/int8/plan.hpp"

#include <utility>

#include "base/team.hpp"
#include "conv/solvers/in_place/cuts.hpp"

namespace specconv::conv::int8 {
namespace {

using in_place::even_part;

constexpr bool kIsSmall = is_built(SC_ISA_SCALAR);

// Cycles of one core, for a vector of results, and for a vector of a tile in either of Winograd's
// transforms.
constexpr double kFinishCycles = 3, kTransformCycles = 90;
// For a line of weights. A network's come from main memory in each run, and then from the last
// cache.
constexpr double kFirstReadCycles = 12, kLaterReadCycles = 4;

void take_operands(Plan& plan) {
  const Problem& problem = plan.request.problem;
  plan.source = problem.input, plan.destination = problem.output, plan.weight = problem.weight;
  for (int a = 0; a < kAxes; ++a) plan.axis[a] = problem.axis[a];
  plan.bundles = problem.groups;
  plan.columns = problem.group_outputs, plan.channels = problem.group_inputs;
  if (plan.request.is_transposed) {
    std::swap(plan.source, plan.destination);
    std::swap(plan.columns, plan.channels);
    std::swap(plan.weight.stride[0], plan.weight.stride[1]);
    for (int a = 0; a < kAxes; ++a) {
      Axis& axis = plan.axis[a];
      plan.bundles *= axis.taps;
      plan.destination.stride[2 + a] *= axis.taps;
      axis = {axis.output, axis.output, 1, 1, 1, 0};
    }
  } else if (plan.bundles > 1 && plan.columns == 1 && plan.channels == 1) {
    plan.method = Method::kDepthwise;
    std::swap(plan.bundles, plan.columns);
  }
  plan.terms = plan.term_taps(0) * plan.term_taps(1) * plan.term_taps(2) * plan.terms_of_tap();
}

double vectors_of(const Plan& plan) {
  return real(plan.bundles * ceil_div(plan.columns, plan.kernels->lanes));
}

double weight_lines(const Plan& plan, Index terms) {
  return vectors_of(plan) * real(terms * plan.kernels->lanes * kQuad) / kCacheLineBytes;
}

double direct_cycles(const Plan& plan) {
  double positions = real(plan.source.size[0]);
  for (const Axis& axis : plan.axis) positions *= real(axis.output);
  // A depthwise term has an operand of its own, which must be staged too.
  const double term = plan.kernels->products.quad_cycles * (plan.method == Method::kDense ? 1 : 3);
  return positions * vectors_of(plan) * (real(plan.terms) * term + kFinishCycles) +
         weight_lines(plan, plan.terms) * kFirstReadCycles;
}

bool suits_winograd(const Plan& plan) {
  const auto is_plain = [](const Axis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const Axis& depth = plan.axis[0];
  return kHasWinograd && plan.method == Method::kDense && plan.bundles == 1 &&
         plan.source.stride[1] == 1 && !plan.request.has_weight_zeros && depth.taps == 1 &&
         depth.output == 1 && depth.padding == 0 && is_plain(plan.axis[1]) &&
         is_plain(plan.axis[2]);
}

// A block's spectra should stay in L2, unless the weights cannot. Those are then read less often.
void try_winograd(Plan& plan, const sc_machine& machine) {
  constexpr Index kFewTiles = 30, kManyTiles = 72;
  // It must pay for weights that take eight times the memory.
  constexpr double kLeastGain = 1.25;
  const sc_algorithm algorithm = plan.request.algorithm;
  const bool is_forced = algorithm == SC_ALGORITHM_WINOGRAD;
  if (!suits_winograd(plan) ||
      !(is_forced || (algorithm == SC_ALGORITHM_AUTO && plan.request.may_prepare)))
    return;
  const Index pairs = plan.pairs(), terms = ExactTile::kPoints * pairs;
  const Index tiles = plan.source.size[0] * plan.tiles(1) * plan.tiles(2);
  const double lines = weight_lines(plan, terms);
  const bool are_cached = lines * kCacheLineBytes < real(static_cast<Index>(machine.l2_bytes)) / 2;
  const Index blocks = ceil_div(tiles, are_cached ? kFewTiles : kManyTiles);
  const double of_vector = real(terms) * plan.kernels->products.pair_cycles + kTransformCycles +
                           ExactTile::kStep * ExactTile::kStep * kFinishCycles;
  const double of_source = real(ceil_div(pairs, plan.kernels->lanes)) * kTransformCycles;
  const double cycles =
      real(tiles) * (vectors_of(plan) * of_vector + of_source) +
      lines * (kFirstReadCycles + kLaterReadCycles * real(are_cached ? 0 : blocks - 1));
  if (!is_forced && cycles * kLeastGain > plan.cycles) return;
  plan.method = Method::kWinograd;
  plan.terms = terms;
  plan.blocks = blocks;
  plan.prefetches = real(plan.source.elements()) + real(plan.destination.elements()) >
                    real(machine.threads) * real(static_cast<Index>(machine.l2_bytes));
  plan.cycles = cycles;
}

// Workers take blocks of their own, or else panels of their own, whichever spares them the larger
// operand. Returns the number of parts that the positions must make.
Index parts_for_workers(const Plan& plan) {
  const Index panels = plan.panels();
  const bool panels_divide = panels % plan.workers == 0 || panels > 8 * plan.workers;
  const bool are_weights_larger =
      plan.method == Method::kDepthwise || plan.prepared_bytes() > plan.source.elements();
  return panels_divide && are_weights_larger ? 1 : plan.workers;
}

void cut_tiles(Plan& plan) {
  const Index tiles = plan.source.size[0] * plan.tiles(1) * plan.tiles(2);
  // Workers that share a block both transform it.
  const Index parts = plan.blocks > 1 ? plan.workers : parts_for_workers(plan);
  plan.blocks = lesser(round_up(plan.blocks, parts), tiles);
  plan.block_rows = plan.sum_rows = ceil_div(tiles, plan.blocks);
}

// Of the box, as a real number since nothing bounds it yet.
double stage_box(Plan& plan) {
  const bool is_depthwise = plan.method == Method::kDepthwise;
  double bytes =
      real(kQuad * (is_depthwise ? lesser(plan.width, plan.columns) : plan.terms_of_tap()));
  for (int a = kAxes - 1; a >= 0; --a) {
    const Axis& axis = plan.axis[a];
    const Index span = (plan.box[a] - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
    const Index runs = plan.box[a] * plan.term_taps(a);
    const auto stride = static_cast<Index>(lesser(bytes, in_place::kMostElements));
    plan.staged[a] = runs < span || (is_depthwise && a == 1)
                         ? StagedAxis{1, plan.box[a], runs, true, stride}
                         : StagedAxis{axis.stride, axis.dilation, span, false, stride};
    bytes *= real(plan.staged[a].extent);
  }
  return bytes;
}

// A dense block is read for each panel, from L2. A depthwise one is read once, from L1.
double cut_boxes(Plan& plan, const sc_machine& machine) {
  constexpr Index kMostRows = kIsSmall ? 32 : 1024, kSumBytes = kIsSmall ? 256 : 12288;
  const double most_bytes = kIsSmall ? 2048
                            : plan.method == Method::kDepthwise
                                ? 16384
                                : real(static_cast<Index>(machine.l2_bytes)) / 4;
  const Index samples = plan.source.size[0], parts = parts_for_workers(plan);
  plan.box[0] = 1, plan.box[2] = even_part(plan.axis[2].output, kMostRows);
  plan.box[1] = even_part(plan.axis[1].output, kMostRows / plan.box[2]);
  const auto count = [&] { return samples * plan.boxes(0) * plan.boxes(1) * plan.boxes(2); };
  const auto is_uneven = [&] { return count() % parts != 0 && count() < 8 * parts; };
  // Lines are cut only once a box has a single one.
  for (int a = 1; a < kAxes; ++a) {
    while (plan.box[a] > 1 && (stage_box(plan) > most_bytes || is_uneven()))
      plan.box[a] = even_part(plan.axis[a].output, plan.box[a] - 1);
  }
  plan.blocks = count();
  plan.block_rows = product_of(plan.box);
  const Index held = plan.product().block_rows[plan.width / plan.kernels->lanes];
  plan.sum_rows = lesser(kSumBytes / (kQuad * plan.width) / held * held, plan.block_rows);

  plan.reads_in_place = plan.method == Method::kDense && plan.source.stride[1] == 1 &&
                        plan.request.source_type == SC_ELEMENT_UINT8 &&
                        plan.channels % kQuad == 0 && in_place::has_short_offsets(plan.source);
  for (const Axis& axis : plan.axis) {
    plan.reads_in_place &=
        axis.padding == 0 && axis.input_of(axis.output - 1, axis.taps - 1) < axis.input;
  }
  if (!plan.reads_in_place) return stage_box(plan);
  for (int a = 0; a < kAxes; ++a)
    plan.staged[a] = {plan.axis[a].stride, plan.axis[a].dilation, 0, false,
                      plan.source.stride[2 + a]};
  return 0;
}

void place_buffers(Plan& plan, Index staged_bytes) {
  const bool is_tiled = plan.method == Method::kWinograd, has_zeros = plan.request.has_weight_zeros;
  const Index results = is_tiled ? ExactTile::kStep * ExactTile::kStep : 1;
  const Index row_bytes = plan.width * kQuad, panel_bytes = plan.panel_words() * kQuad;
  constexpr Index kOffsetBytes = sizeof(Index);
  Index end = 0;
  const auto take = [&](Index bytes) {
    return std::exchange(end, end + round_up(bytes, kCacheLineBytes));
  };
  plan.buffers = {
      .terms = take((is_tiled ? plan.pairs() : plan.terms) * Index{sizeof(kernels::Term)}),
      .left_rows = take(plan.block_rows * kOffsetBytes),
      .sum_rows = take(plan.sum_rows * kOffsetBytes),
      .out_rows = take(plan.block_rows * results * kOffsetBytes),
      .staged = take(staged_bytes + row_bytes),  // a depthwise product reads whole vectors
      .sums = take(plan.sum_rows * results * row_bytes * (has_zeros ? 2 : 1)),
      .spectra = take(is_tiled ? plan.block_rows * ExactTile::kPoints * row_bytes : 0),
      .panel = take(panel_bytes),
      .ones = take(has_zeros ? panel_bytes : 0),
      .end = end};
}

}  // namespace

Panel Plan::panel_at(Index number) const {
  const Index in_bundle = ceil_div(columns, width), bundle = number / in_bundle;
  const Range own = part_at(number % in_bundle, width, columns);
  const Index channel = own.begin + (request.is_transposed ? 0 : bundle * columns);
  Panel panel{0, channel * weight.stride[0], channel, channel, own.size()};
  if (!request.is_transposed) {
    panel.source = (method == Method::kDepthwise ? channel : bundle * channels) * source.stride[1];
    return panel;
  }
  for (Index a = kAxes - 1, rest = bundle; a >= 0; rest /= weight.size[2 + a--]) {
    const Index tap = rest % weight.size[2 + a];
    panel.weights += tap * weight.stride[2 + a];
    panel.destination += tap * request.problem.input.stride[2 + a];
  }
  return panel;
}

std::uint64_t Plan::form() const {
  constexpr std::uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  std::uint64_t hash = 0;
  const auto mix = [&](Index number) {
    hash = (hash + static_cast<std::uint64_t>(number)) * kOddMultiplier;
    hash ^= hash >> 32;
  };
  for (const Index number : {static_cast<Index>(method), bundles, columns, width}) mix(number);
  for (int a = 0; a < kTensorAxes; ++a) mix(weight.size[a]), mix(weight.stride[a]);
  return hash;
}

bool make_plan(const Request& request, const sc_machine& machine, Plan& plan) {
  constexpr double kLeastSharedCycles = 12e3;
  plan = {};
  plan.kernels = &kernels::int8_kernels_for(machine);
  plan.request = request;
  take_operands(plan);
  plan.cycles = direct_cycles(plan);
  try_winograd(plan, machine);
  const Index lanes = plan.kernels->lanes;
  const auto spread =
      plan.method == Method::kDepthwise ? kernels::Spread::kVector : kernels::Spread::kScalar;
  plan.width = lanes * in_place::best_panel(plan.product(), spread, plan.columns, lanes);
  if (real(plan.terms + 2) * real(plan.width) * real(plan.panels()) * kQuad >
          real(PTRDIFF_MAX / 2) ||
      real(plan.terms) * real(plan.width) > in_place::kMostElements / kQuad)
    return false;
  plan.workers =
      plan.cycles < kLeastSharedCycles
          ? 1
          : workers_worth(plan.cycles, prices_of(machine).cycles[kBarrier], machine.threads);
  double staged_bytes = 0;
  if (kHasWinograd && plan.method == Method::kWinograd) {
    cut_tiles(plan);
    staged_bytes = real(plan.frequency_stride()) * ExactTile::kPoints * kQuad;
  } else {
    staged_bytes = cut_boxes(plan, machine);
  }
  if (staged_bytes >= in_place::kMostElements) return false;
  place_buffers(plan, static_cast<Index>(staged_bytes));
  return true;
}

}  // namespace specconv::conv::int8
