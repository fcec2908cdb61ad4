// The maximum or the mean of each window, in one to three dimensions.
#include "ops/strided/loops.hpp"

namespace specconv::ops::strided {
namespace {

// One of three axes. An image with fewer leads with axes of size 1.
struct PoolAxis {
  Window::Axis window = {};
  std::int64_t input = 1, output = 1;

  struct Taps {
    std::int64_t first_input, count, counted;
  };

  Taps taps_at(std::int64_t position, bool counts_padding) const {
    const std::int64_t start = position * window.stride - window.before;
    const auto taps_before = [&](std::int64_t edge) {
      return clamped<std::int64_t>(ceil_div(edge - start, window.dilation), 0, window.taps);
    };
    const std::int64_t first = taps_before(0), count = taps_before(input) - first;
    return {count > 0 ? start + first * window.dilation : 0, count,
            counts_padding ? taps_before(input + window.after) : count};
  }

  // How many positions from this one on have windows that are whole, or else 1.
  std::int64_t run_from(std::int64_t position) const {
    const std::int64_t start = position * window.stride - window.before;
    const std::int64_t room = input - window.reach() - start;
    return start < 0 || room < 0 ? 1 : lesser(room / window.stride + 1, output - position);
  }
};

// Windows of one sample, at evenly spaced positions along the last axis.
struct Windows {
  std::int64_t sample;
  std::int64_t first_input[3], first_output[3];
  Index taps[3], positions;
  double factor;
};

class PoolAxes {
 public:
  PoolAxes(const Node& node, const Shape& input, const Shape& output)
      : pooling_(node.attributes<Pooling>()),
        missing_(3 - pooling_.window.rank),
        window_elements_(greater<std::int64_t>(input.channels(), 1)) {
    for (int a = missing_; a < 3; ++a) {
      axes_[a] = {pooling_.window.axis[a - missing_], input[2 + a - missing_],
                  output[2 + a - missing_]};
      window_elements_ *=
          clamped<std::int64_t>(axes_[a].window.taps, 1, greater<std::int64_t>(axes_[a].input, 1));
    }
    longest_run_ = greater<std::int64_t>(StopCheck::kPieceElements / window_elements_, 1);
  }

  Index sample_rows() const { return static_cast<Index>(axes_[0].output * axes_[1].output); }

  // Rows are counted through all samples.
  template <class Body>
  void for_each_run(Index row, StopCheck& check, const Body& body) const {
    Windows run{};
    run.sample = row / sample_rows();
    run.first_output[0] = row / axes_[1].output % axes_[0].output;
    run.first_output[1] = row % axes_[1].output;
    for (std::int64_t& at = run.first_output[2]; at < axes_[2].output; at += run.positions) {
      double counted = 1;
      for (int a = 0; a < 3; ++a) {
        const PoolAxis::Taps taps = axes_[a].taps_at(run.first_output[a], pooling_.counts_padding);
        run.first_input[a] = taps.first_input;
        run.taps[a] = static_cast<Index>(taps.count);
        counted *= static_cast<double>(taps.counted);
      }
      run.factor = 1 / greater(counted, 1.0);
      run.positions = static_cast<Index>(lesser(axes_[2].run_from(at), longest_run_));
      if (check.stops_before(run.positions * window_elements_)) return;
      body(run);
    }
  }

  // For tensors that are shaped like the input and the output.
  template <class P, class T>
  kernels::WindowRun<T> place(const Windows& windows, const Tensor& input, const Tensor& output,
                              Index channels) const {
    kernels::WindowRun<T> run{};
    run.from = reinterpret_cast<T*>(input.moved(0, windows.sample, kElementOf<P>).data);
    run.to = reinterpret_cast<T*>(output.moved(0, windows.sample, kElementOf<P>).data);
    for (int a = 0; a < 3; ++a) {
      const std::int64_t input_stride = a < missing_ ? 0 : input.strides[2 + a - missing_];
      const std::int64_t output_stride = a < missing_ ? 0 : output.strides[2 + a - missing_];
      run.from += windows.first_input[a] * input_stride;
      run.to += windows.first_output[a] * output_stride;
      run.taps[a] = windows.taps[a];
      run.tap_strides[a] = static_cast<Index>(axes_[a].window.dilation * input_stride);
      run.from_step = static_cast<Index>(axes_[a].window.stride * input_stride);
      run.to_step = static_cast<Index>(output_stride);
    }
    run.positions = windows.positions;
    run.channels = channels;
    run.channel_stride = channels > 1 ? static_cast<Index>(input.strides[1]) : 1;
    run.takes_maximum = pooling_.takes_maximum;
    run.factor = static_cast<Computed<T>>(windows.factor);
    return run;
  }

 private:
  const Pooling& pooling_;
  int missing_;
  PoolAxis axes_[3];
  std::int64_t window_elements_;  // at most, in all channels
  std::int64_t longest_run_;
};

template <class P>
Team team_for(const Node& node, const Frame<P>& frame) {
  return is_worth_sharing(node.input().shape.elements()) ? frame.team() : Team::alone(0);
}

// Calls body(an element, the kernels for it). All of a node's tensors have one type.
template <class P, class Body>
void with_pooling(const Frame<P>& frame, const Tensor& x, const Body& body) {
  x.is_narrow ? body(Bfloat16{}, *frame.narrow) : body(typename P::Storage{}, *frame.strided);
}

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  const Shape& shape = node.output().shape;
  const PoolAxes axes(node, node.input().shape, shape);
  const Tensor x = tensor_of(frame, node.input()), y = tensor_of(frame, node.output());
  team_for(node, frame)
      .split(static_cast<Index>(shape.samples()) * axes.sample_rows(), [&](int, Range rows) {
        StopCheck check(frame.context);
        for (Index row = rows.begin; row < rows.end && !check.is_stopped(); ++row) {
          axes.for_each_run(row, check, [&](const Windows& windows) {
            with_pooling(frame, x, [&]<class T>(T, const auto& kernels) {
              kernels.pool(axes.place<P, T>(windows, x, y, static_cast<Index>(shape.channels())));
            });
          });
        }
      });
}

// Windows overlap, so a task is a whole image: of all channels if samples go round, or else of
// some.
template <class P>
void backward(const Node& node, const Frame<P>& frame) {
  constexpr Index kChannelRun = 16;
  const Shape& shape = node.output().shape;
  const PoolAxes axes(node, shape, node.input(1).shape);
  const Team team = team_for(node, frame);
  const auto samples = static_cast<Index>(shape.samples()),
             channels = static_cast<Index>(shape.channels());
  const Index width = samples % team.size() == 0
                          ? channels
                          : round_up(ceil_div<Index>(channels, team.size()), kChannelRun);
  const Index parts = ceil_div(channels, width);
  team.split(samples * parts, [&](int, Range tasks) {
    StopCheck check(frame.context);
    for (Index task = tasks.begin; task < tasks.end && !check.is_stopped(); ++task) {
      const Index sample = task / parts, first = task % parts * width,
                  count = lesser(width, channels - first);
      const auto part_of = [&](const Value& value) {
        return tensor_of(frame, value).moved(1, first, value.type);
      };
      const Tensor x = part_of(node.input()), dy = part_of(node.input(1)),
                   dx = part_of(node.output());
      Shape part = shape;
      part[0] = 1;
      part[1] = count;
      run_zero(alone(frame), part, dx.moved(0, sample, kElementOf<P>));
      for (Index row = 0; row < axes.sample_rows() && !check.is_stopped(); ++row) {
        axes.for_each_run(sample * axes.sample_rows() + row, check, [&](const Windows& windows) {
          with_pooling(frame, x, [&]<class T>(T, const auto& kernels) {
            kernels.unpool(axes.place<P, T>(windows, x, dy, count),
                           static_cast<Index>(dy.strides[1]),
                           axes.place<P, T>(windows, dx, dy, count));
          });
        });
      }
    }
  });
}

}  // namespace

constexpr Operator kPool{
    .name = "Pool",
    .attribute_bytes = sizeof(Pooling),
    .request = [](const Node& node) { want_fastest(node.input(), 1); },
    .place = [](const Node& node) { give_own_memory(node.output(), 1); },
    .writes_any_strides = true,
    .by_precision = {{.forward = forward<Float32>}, {.forward = forward<Float64>}},
};

constexpr Operator kPoolGradient{
    .name = "PoolGradient",
    .inputs = 2,
    .attribute_bytes = sizeof(Pooling),
    .request = [](const Node& node) { want_fastest(node.input(1), 1); },
    .place = [](const Node& node) { give_own_memory(node.output(), 1); },
    .by_precision = {{.forward = backward<Float32>}, {.forward = backward<Float64>}},
};

}  // namespace specconv::ops::strided
