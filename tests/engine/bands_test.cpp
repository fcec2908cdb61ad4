// A network that runs in bands gives what it gives a layer at a time.
#include <cmath>

#include "conv/planning/work.hpp"
#include "engine/plan.hpp"
#include "passes/groups/group.hpp"
#include "random_network.hpp"

namespace specconv::test {
namespace {

// With these, bands pay on images that are small enough to test many.
sc_prices with_dear_memory(const sc_machine& machine) {
  sc_prices prices = conv::prices_of(machine);
  prices.cycles[conv::kPlacedTensorLinePastL3] = 1e4;
  return prices;
}

void stay_whole(Network& network) {
  network.machine.threads = 1;
  network.machine.l2_bytes = network.machine.l3_bytes = 1 << 30;
}

std::vector<const passes::Group*> groups_of(const Network& network) {
  std::vector<const passes::Group*> groups;
  for (const graph::Node* step : network.plan->steps) {
    if (step->group != nullptr && (groups.empty() || groups.back() != step->group))
      groups.push_back(static_cast<const passes::Group*>(step->group));
  }
  return groups;
}

// Infinite if the two have NaN in different places.
double error_of(const Floats& result, const Floats& expected) {
  double largest = 1e-3, error = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (std::isnan(result[i]) != std::isnan(expected[i])) return INFINITY;
    if (std::isnan(expected[i])) continue;
    largest = std::max<double>(largest, std::abs(expected[i]));
    error = std::max<double>(error, std::abs(result[i] - expected[i]));
  }
  return error / largest;
}

struct Coverage {
  int by_samples = 0, by_rows = 0, by_columns = 0, in_strips = 0, with_rings = 0;

  void add(const passes::Group& group) {
    const passes::Cutting& cutting = group.cutting;
    by_samples += cutting.sliding == passes::kNoCut;
    by_rows += cutting.sliding == passes::kRows;
    by_columns += cutting.sliding == passes::kColumns;
    in_strips += cutting.cuts(passes::kRows) && cutting.cuts(passes::kColumns);
    with_rings += std::ranges::any_of(group.rings, &passes::Ring::lasts);
  }
};

// Another worker then takes the tasks that go to whoever is free.
void last_worker_first(void*, std::int32_t count, sc_task task, void* argument) {
  while (count-- > 0) task(argument, count);
}

void check_network(unsigned seed, std::int64_t precision, Coverage& coverage) {
  const std::vector<Sizes> shapes = {{1, 16, 45, 38}, {1, 3, 96, 80},     {2, 16, 30, 41},
                                     {3, 8, 9, 130},  {1, 16, 1900},      {5, 16, 500},
                                     {7, 16, 18, 17}, {1, 8, 22, 19, 12}, {1, 32, 40, 64}};
  const Sizes& shape = shapes[seed % shapes.size()];
  Network whole(shape), banded(shape);
  RandomLayers draw(banded, seed);
  draw.add(9);
  RandomLayers(whole, seed).add(9);
  const std::vector<sc_isa> isas = supported_isas();
  const sc_isa isa = isas[draw.between(0, std::ssize(isas) - 1)];
  whole.algorithm = SC_ALGORITHM_DIRECT;
  stay_whole(whole);
  banded.algorithm = static_cast<sc_algorithm>(
      draw.one_of({SC_ALGORITHM_AUTO, SC_ALGORITHM_AUTO, SC_ALGORITHM_WINOGRAD, SC_ALGORITHM_FFT}));
  banded.precision = precision;
  sc_machine& machine = banded.machine;
  machine.threads = static_cast<int>(draw.one_of({1, 2, 3, 16, 64}));
  machine.l2_bytes = draw.one_of({16, 64, 256}) << 10;
  machine.l3_bytes = draw.one_of({1, 4}) * std::min(machine.threads, 4) * machine.l2_bytes;
  const sc_prices prices = with_dear_memory(machine);
  machine.prices = &prices;
  Floats x = random_floats(shape);
  if (draw.between(0, 5) == 0) x[draw.between(0, std::ssize(x) - 1)] = NAN;

  SCOPED_TRACE("seed " + std::to_string(seed) + ": " + draw.recipe);
  const Floats expected = whole.run(x, isa), result = banded.run(x, isa);
  EXPECT_EQ(groups_of(whole).size(), 0);
  EXPECT_LE(error_of(result, expected), precision == SC_PRECISION_FULL ? 1e-4 : 5e-2);
  for (const passes::Group* group : groups_of(banded)) coverage.add(*group);
  if (seed % 4 != 0) return;
  banded.parallel_for = last_worker_first;
  EXPECT_EQ(error_of(banded.run(x, isa), result), 0);
}

TEST(Bands, RandomNetworksGiveWhatWholeLayersGive) {
  const char* const first = std::getenv("SPECCONV_TEST_SEED");
  Coverage coverage;
  for (unsigned i = 0; i < 150 && !HasFailure(); ++i)
    check_network(1 + i + (first != nullptr ? std::stoi(first) : 0), SC_PRECISION_FULL, coverage);
  for (const int count : {coverage.by_samples, coverage.by_rows, coverage.by_columns,
                          coverage.in_strips, coverage.with_rings})
    EXPECT_GE(count, 3);
}

TEST(Bands, HoldBfloat16) {
  Coverage coverage;
  for (unsigned seed = 1; seed <= 30 && !HasFailure(); ++seed)
    check_network(seed, SC_PRECISION_BFLOAT16, coverage);
  EXPECT_GE(coverage.with_rings, 3);
}

TEST(Bands, NeedNoMemoryOfALargeImagesSize) {
  constexpr std::int64_t kRows = 2160, kColumns = 3840, kChannels = 16;
  Network network({1, 1, kRows, kColumns});
  const std::vector<std::pair<const char*, Sizes>> layers = {{"a", {kChannels, 1, 3, 3}},
                                                             {"b", {kChannels, kChannels, 3, 3}},
                                                             {"y", {1, kChannels, 3, 3}}};
  for (std::string source = "x"; const auto& [name, filter] : layers) {
    const std::string weights = source + ".weights";
    network.add_constant(weights.c_str(), filter, random_floats(filter));
    network.graph.add_node("Conv", "", {source, weights}, {name}, {{"pads", Sizes{1, 1, 1, 1}}});
    source = name;
  }
  ASSERT_EQ(network.init(), SC_OK) << network.error.message;
  EXPECT_LT(sc_graph_workspace_bytes(network.plan), kRows * kColumns * sizeof(float));
}

}  // namespace
}  // namespace specconv::test
