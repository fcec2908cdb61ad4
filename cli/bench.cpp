// `specconv bench` and `specconv tune`: one convolution, or this machine, by the clock.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <functional>
#include <numeric>
#include <specconv/specconv.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "graph_reports.hpp"
#include "io/json.hpp"

namespace specconv::cli {
namespace {

constexpr double kSecondsPerRow = 0.3;
constexpr std::int64_t kMostElements = std::int64_t{1} << 30;
constexpr std::array<const char*, SC_CONV_PHASES> kPhaseNames = {"kernels", "load", "product",
                                                                 "store", "gradient"};

sc_conv_problem read_problem(const LayerOptions& options) {
  sc_conv_problem problem = conv_problem<float>(options.input(), options.weight);
  problem.dtype = options.dtype == "float64" ? SC_FLOAT64 : SC_FLOAT32;
  problem.groups = options.groups;
  const auto per_axis = [&](const char* name, const Shape& given, std::int64_t* values) {
    if (given.size() != 1 && std::ssize(given) != problem.rank) {
      throw UsageError(fmt::format("{} needs one number, or one for each of the {} spatial axes",
                                   name, problem.rank));
    }
    for (int a = 0; a < problem.rank; ++a) values[a] = given[given.size() == 1 ? 0 : a];
  };
  per_axis("--stride", options.stride, problem.stride);
  per_axis("--dilation", options.dilation, problem.dilation);
  per_axis("--padding", options.padding, problem.padding_before);
  per_axis("--padding", options.padding, problem.padding_after);
  if (options.channels_last) {
    problem.input.kind = problem.weight.kind = problem.output.kind = SC_LAYOUT_CHANNELS_LAST;
  }
  return problem;
}

struct Timing {
  std::string plan;
  double seconds = 0;
  std::array<double, SC_CONV_PHASES> phase_seconds{};
};

template <class T>
class Layer {
 public:
  Layer(const LayerOptions& options, const sc_conv_problem& problem)
      : problem_(problem), budget_seconds_(options.seconds.value_or(kSecondsPerRow)) {
    const Shape output = output_shape(problem);
    tensors_.input = make_tensor(options.input());
    tensors_.weight = make_tensor(options.weight);
    tensors_.output = make_tensor(output);
    tensors_.output_grad = make_tensor(output);
    tensors_.input_grad = make_tensor(options.input());
    tensors_.weight_grad = make_tensor(options.weight);
  }

  // The fastest run that fits in the budget.
  Timing time(const sc_conv_options& options) const {
    const ConvPlan plan(problem_, options);
    sc_context context = host_context(plan.workspace_bytes());
    context.clock = seconds_now;
    Timing best;
    const double deadline = seconds_now() + budget_seconds_;
    for (int run = 0; run < 2 || seconds_now() < deadline; ++run) {
      Timing timing;
      context.phase_times = timing.phase_seconds.data();
      const double start = seconds_now();
      plan.run(options.passes, tensors_, context);
      timing.seconds = seconds_now() - start;
      if (run == 0 || timing.seconds < best.seconds) best = timing;
    }
    for (const sc_passes pass : {SC_PASS_FORWARD, SC_PASS_INPUT_GRAD, SC_PASS_WEIGHT_GRAD}) {
      if ((options.passes & pass) == 0) continue;
      const sc_conv_pass_info info = plan.describe(pass);
      const std::string step = fmt::format("{} {}", sc_algorithm_name(info.algorithm),
                                           fmt::join(info.tile, info.tile + problem_.rank, "x"));
      if (step != best.plan) best.plan.append(best.plan.empty() ? "" : " + ").append(step);
    }
    return best;
  }

 private:
  T* make_tensor(const Shape& shape) {
    const auto count =
        std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    if (count > kMostElements) {
      throw UsageError(fmt::format("a {} tensor is over the limit of {} elements",
                                   fmt::join(shape, "x"), kMostElements));
    }
    constexpr std::size_t kAlignment = 64;  // like a framework's tensors
    std::vector<T>& values = storage_.emplace_back(count + kAlignment);
    // Values of both signs, and not whole, so that the guards have no results to redo.
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(i % 61) - T(30.25);
    void* first = values.data();
    std::size_t bytes = values.size() * sizeof(T);
    return static_cast<T*>(std::align(kAlignment, sizeof(T), first, bytes));
  }

  sc_conv_problem problem_;
  double budget_seconds_;
  sc_conv_tensors tensors_ = SC_CONV_TENSORS_INIT;
  std::vector<std::vector<T>> storage_;
};

struct Trial {
  const char* name;
  sc_algorithm algorithm;
  std::uint32_t flags;
};

void print_row(const Trial& trial, const char* pass, const Timing& timing, bool json) {
  if (json) {
    nlohmann::json phases;
    for (int i = 0; i < SC_CONV_PHASES; ++i) phases[kPhaseNames[i]] = timing.phase_seconds[i];
    return print_json({{"algorithm", trial.name},
                       {"pass", pass},
                       {"plan", timing.plan},
                       {"seconds", timing.seconds},
                       {"phase_seconds", phases}});
  }
  fmt::print("{:9} {:9} {:9.3f}", trial.name, pass, timing.seconds * 1e3);
  for (const double seconds : timing.phase_seconds) fmt::print(" {:9.3f}", seconds * 1e3);
  fmt::print("  {}\n", timing.plan);
}

// An algorithm that cannot take the layer is an error only if it was asked for.
template <class T>
void run_trials(const LayerOptions& options, const CommonOptions& common,
                const sc_conv_problem& problem, const std::vector<Trial>& trials) {
  const Layer<T> layer(options, problem);
  if (!common.json)
    fmt::print("{:19} {:>9} {:>9}  plan\n", "milliseconds", "total", fmt::join(kPhaseNames, " "));
  for (const auto& [pass, passes] : {std::pair<const char*, sc_passes>{"forward", SC_PASS_FORWARD},
                                     {"backward", SC_PASS_INPUT_GRAD | SC_PASS_WEIGHT_GRAD}}) {
    for (const Trial& trial : trials) {
      sc_conv_options plan_options = SC_CONV_OPTIONS_INIT;
      plan_options.passes = passes;
      plan_options.algorithm = trial.algorithm;
      plan_options.flags =
          trial.flags | (common.precision == SC_PRECISION_BFLOAT16 ? SC_CONV_ALLOW_BFLOAT16 : 0) |
          (common.precision == SC_PRECISION_INT16 ? SC_CONV_ALLOW_INT16 : 0);
      try {
        print_row(trial, pass, layer.time(plan_options), common.json);
      } catch (const Error& error) {
        if (error.status() != SC_UNSUPPORTED || common.algorithm) throw;
        note(error.what());
      }
    }
  }
}

int run(const LayerOptions& options, const CommonOptions& common,
        const std::vector<Trial>& trials) {
  try {
    const sc_conv_problem problem = read_problem(options);
    (problem.dtype == SC_FLOAT32 ? run_trials<float> : run_trials<double>)(options, common, problem,
                                                                           trials);
  } catch (const Error& error) {
    if (error.status() == SC_OUT_OF_MEMORY) throw;
    throw UsageError(error.what());
  }
  return 0;
}

// `tune` with no shape: the planner's prices for this machine.
int calibrate(std::optional<double> seconds, const CommonOptions& common) {
  sc_calibration found = SC_CALIBRATION_INIT;
  found.seconds = seconds.value_or(found.seconds);
  note(fmt::format("measuring this machine for {:g} seconds; leave it otherwise idle",
                   found.seconds));
  checked(sc_host_calibrate, &found);
  if (common.json) {
    print_json({{"layers", found.layers},
                {"built_in_loss", found.built_in_loss},
                {"measured_loss", found.measured_loss},
                {"path", found.path}});
    return 0;
  }
  fmt::print(
      "Timed {} layers. The planner's choice took {:.2f} times the best with the built-in prices,\n"
      "and {:.2f} times with the measured ones. To return to the built-in ones, delete\n{}\n",
      found.layers, found.built_in_loss, found.measured_loss, found.path);
  return 0;
}

}  // namespace

int bench(const LayerOptions& options, const CommonOptions& common) {
  if (!options.model.empty()) return time_graph(options, common);
  if (options.input().empty() || options.weight.empty())
    throw UsageError("bench needs a model, or --input and --weight");
  std::vector<Trial> trials;
  for (sc_algorithm algorithm = 0; sc_algorithm_name(algorithm) != nullptr; ++algorithm) {
    if (common.algorithm.value_or(algorithm) == algorithm) {
      trials.push_back({sc_algorithm_name(algorithm), algorithm, 0});
    }
  }
  return run(options, common, trials);
}

int tune(const LayerOptions& options, const CommonOptions& common) {
  if (options.input().empty()) return calibrate(options.seconds, common);
  const sc_algorithm algorithm = common.algorithm.value_or(SC_ALGORITHM_AUTO);
  return run(options, common,
             {{sc_algorithm_name(algorithm), algorithm, 0}, {"tuned", algorithm, SC_CONV_TUNE}});
}

}  // namespace specconv::cli
