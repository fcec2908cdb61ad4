#include "support/random_cases.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>

namespace conv_test {
namespace {

// What the reference gets through in a few milliseconds.
constexpr std::int64_t kMostProducts = 1'000'000;
constexpr std::int64_t kMostElements = 40'000;

// Around each multiple of a vector's lanes, and the counts in between.
std::int64_t random_channels(Random& random) {
  if (random.one_in(3)) return random.between(1, 4);
  if (random.one_in(2)) return random.between(1, 72);
  return random.pick({7, 8, 9, 15, 16, 16, 17, 31, 32, 32, 33, 48, 63, 64, 64, 65, 96, 130});
}

void draw_channels(Random& random, ConvShape& shape) {
  std::int64_t group_inputs = random_channels(random);
  std::int64_t group_outputs = random_channels(random);
  if (random.one_in(4)) {
    shape.groups = random_channels(random);
    group_inputs = random.pick({1, 1, 1, 1, 1, 2, 4});
    group_outputs = random.pick({1, 1, 1, 1, 2, 3, 4});
  } else if (random.one_in(4)) {
    shape.groups = random.between(2, 4);
  }
  shape.in_channels = shape.groups * group_inputs;
  shape.out_channels = shape.groups * group_outputs;
}

void make_window_fit(Axis& axis) {
  axis.image += std::max<std::int64_t>(0, axis.window() - axis.padded());
}

Axis random_axis(Random& random, int rank, sc_algorithm algorithm, bool plain) {
  constexpr std::int64_t kLargestImage[] = {600, 48, 14};
  constexpr std::int64_t kLargestKernel[] = {200, 17, 7};
  Axis axis;
  axis.image = random.between(1, random.one_in(5) ? 4 : kLargestImage[rank - 1]);
  axis.kernel = random.one_in(3) ? random.between(1, kLargestKernel[rank - 1])
                                 : random.pick({1, 2, 3, 3, 3, 3, 4, 5, 5, 7});
  if (!plain) {
    axis.stride = random.pick({1, 1, 2, 2, 3, 4, 5});
    axis.dilation = random.pick({1, 1, 1, 2, 2, 3, 4, 6});
  }
  if (algorithm == SC_ALGORITHM_WINOGRAD && axis.kernel > kMostWinogradTaps * axis.phases()) {
    axis.kernel = random.between(1, kMostWinogradTaps * axis.phases());
  }
  if (random.one_in(2)) {
    axis.padding_before = axis.padding_after = random.one_in(3) ? 0 : axis.window() / 2;
  } else {
    const std::int64_t widest = random.one_in(4) ? axis.window() + 5 : axis.window() - 1;
    axis.padding_before = random.between(0, widest);
    axis.padding_after = random.between(0, widest);
  }
  make_window_fit(axis);
  return axis;
}

// Halves one size, chosen at random so that any of them can stay large.
void shrink(Random& random, ConvShape& shape) {
  const auto halve = [](std::int64_t& size, std::int64_t unit = 1) {
    size = (size / unit + 1) / 2 * unit;
  };
  Axis& axis = shape.axes[random.between(0, shape.rank - 1)];
  const std::int64_t choice = random.between(0, 11);
  if (choice < 2) {
    halve(shape.batch);
  } else if (choice == 2) {
    halve(shape.in_channels, shape.groups);
  } else if (choice == 3) {
    halve(shape.out_channels, shape.groups);
  } else if (choice < 6) {
    halve(axis.kernel);
    axis.padding_before /= 2;
    axis.padding_after /= 2;
  } else {
    halve(axis.image);
  }
  make_window_fit(axis);
}

bool too_slow(ConvShape shape, sc_dtype dtype) {
  shape.batch = std::max<std::int64_t>(shape.batch, 1);
  const std::int64_t slowdown = dtype == SC_FLOAT64 ? 3 : 1;  // of sums in long double
  return shape.products() * slowdown > kMostProducts ||
         std::max({element_count(shape.input()), element_count(shape.weight()),
                   element_count(shape.output())}) > kMostElements;
}

ConvShape random_shape(Random& random, sc_algorithm algorithm, sc_dtype dtype) {
  for (;;) {
    ConvShape shape;
    shape.rank = random.pick({1, 2, 2, 2, 3});
    shape.batch = random.one_in(50) ? 0 : random.pick({1, 1, 1, 2, 2, 3, 4, 5, 8, 16, 17, 35});
    draw_channels(random, shape);
    const bool plain = random.one_in(2);
    const bool square = random.one_in(3);
    for (int i = 0; i < shape.rank; ++i) {
      shape.axes[i] =
          square && i > 0 ? shape.axes[0] : random_axis(random, shape.rank, algorithm, plain);
    }
    for (int attempt = 0; attempt < 30; ++attempt) {
      if (!too_slow(shape, dtype)) return shape;
      shrink(random, shape);
    }
  }
}

std::array<Layout, kRoleCount> random_layouts(Random& random) {
  std::array<Layout, kRoleCount> layouts = {};
  if (random.one_in(2)) {
    layouts[kInput] = layouts[kOutput] = random.pick(
        {Layout::kDefault, Layout::kChannelsLast, Layout::kChannelsLast, Layout::kBatchLast});
    layouts[kWeight] = random.pick({Layout::kChannelsFirst, Layout::kChannelsLast});
    return layouts;
  }
  for (int role = kInput; role < kRoleCount; ++role) {
    const bool read_only = role == kInput || role == kWeight || role == kOutputGrad;
    const bool may_follow = role < kInputGrad || layouts[role - kInputGrad] != Layout::kBroadcast;
    const Layout first = may_follow ? Layout::kDefault : Layout::kChannelsFirst;
    const Layout last = read_only ? Layout::kBroadcast : Layout::kReversed;
    layouts[role] =
        static_cast<Layout>(random.between(static_cast<int>(first), static_cast<int>(last)));
  }
  return layouts;
}

// Winograd transforms the usual layer of a network where it lies: 3 by 3, in whole vectors.
void make_usual_layer(Random& random, CaseSpec& spec) {
  ConvShape& shape = spec.shape;
  do {
    shape = {};
    shape.rank = 2;
    shape.batch = random.pick({1, 2, 2, 3});
    shape.groups = random.pick({1, 1, 1, 2});
    shape.in_channels = shape.groups * random.pick({8, 16, 16, 32, 48});
    shape.out_channels = shape.groups * random.pick({8, 16, 16, 32, 80});
    for (Axis& axis : std::span(shape.axes).first(2)) {
      axis = {.image = random.between(1, 26), .kernel = 3, .dilation = random.pick({1, 1, 1, 2})};
      axis.padding_before = random.pick({1, 1, 0, 2, 4});
      axis.padding_after = random.pick({1, 1, 0, 2, 4});
      make_window_fit(axis);
    }
  } while (too_slow(shape, spec.dtype));
  for (const Role role : {kInput, kOutput, kInputGrad, kOutputGrad}) {
    spec.layouts[role] = random.one_in(4) ? Layout::kPaddedLast : Layout::kChannelsLast;
  }
}

void draw_passes(Random& random, CaseSpec& spec) {
  const auto any_subset = [&] { return static_cast<sc_passes>(random.between(1, SC_PASS_ALL)); };
  if (random.one_in(3)) spec.planned_passes = any_subset();
  spec.passes = spec.planned_passes & (random.one_in(4) ? any_subset() : spec.planned_passes);
  if (spec.passes == 0) spec.passes = spec.planned_passes;
  if ((spec.planned_passes & (SC_PASS_FORWARD | SC_PASS_INPUT_GRAD)) != 0) {
    // The flag only guides the planner, so either may come without the other.
    spec.prepared = random.one_in(4);
    if (spec.prepared != random.one_in(8)) spec.flags = SC_CONV_PREPARED;
  }
}

void draw_machine(Random& random, CaseSpec& spec) {
  spec.threads = random.pick({1, 1, 2, 3, 3, 16, 64});
  spec.scheduler = random.pick({Scheduler::kHost, Scheduler::kBackwards, Scheduler::kNone});
  if (random.one_in(2)) {
    const std::size_t l1_bytes = random.pick({512, 4096, 49152});
    const std::size_t l2_bytes = l1_bytes * random.pick({2, 8, 32});
    spec.cache_bytes = {l1_bytes, l2_bytes, l2_bytes * random.pick({0, 2, 16})};
  }
}

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

}  // namespace

ConvCase random_case(sc_algorithm algorithm, std::uint64_t seed) {
  Random random(seed);
  CaseSpec spec;
  spec.algorithm = algorithm;
  spec.dtype = random.one_in(3) && device().is_cpu ? SC_FLOAT64 : SC_FLOAT32;
  spec.shape = random_shape(random, algorithm, spec.dtype);
  spec.layouts = random_layouts(random);
  spec.bias = !random.one_in(3);
  draw_passes(random, spec);
  draw_machine(random, spec);
  spec.seed = random.between(0, 9999);
  if (algorithm == SC_ALGORITHM_WINOGRAD && random.one_in(3)) make_usual_layer(random, spec);
  return ConvCase(spec);
}

void for_random_cases(sc_algorithm algorithm, int count,
                      const std::function<void(ConvCase)>& visit) {
  constexpr int kMostFailures = 10;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::uint64_t seed = setting("SPECCONV_TEST_SEED", 0) * 8 + algorithm;
  for (const char letter : std::string(test.name())) seed = Random(seed + letter).bits();
  Random seeds(seed);
  const std::uint64_t scaled = (count * setting("SPECCONV_TEST_PERCENT", 100) + 99) / 100;
  for (std::uint64_t i = 0; i < scaled && test.result()->total_part_count() < kMostFailures; ++i) {
    visit(random_case(algorithm, seeds.bits()));
  }
}

}  // namespace conv_test
