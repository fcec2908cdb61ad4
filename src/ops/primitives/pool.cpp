// The maximum or the mean of each window, in one to three dimensions.
#include <utility>

#include "ops/primitives/pool_axis.hpp"
#include "ops/primitives/pool_rows.hpp"
#include "ops/primitives/quantized.hpp"

namespace specconv::ops {
namespace {

// Windows of one image, at evenly spaced positions along the last two axes.
struct Windows {
  std::int64_t image;
  std::int64_t first_input[3], first_output[3];
  Index taps[3], rows, positions;
  double factor;
};

// The kernels' channels are the window's lane axis, and the images lie along the other of the first
// two.
class PoolAxes {
 public:
  PoolAxes(const Node& node, const Shape& input, const Shape& output)
      : pooling_(node.attributes<Pooling>()),
        missing_(3 - pooling_.window.rank),
        window_elements_(greater<std::int64_t>(input[lane_axis()], 1)) {
    for (int a = missing_; a < 3; ++a) {
      axes_[a] = {pooling_.window.axis[a - missing_], input[2 + a - missing_],
                  output[2 + a - missing_]};
      window_elements_ *=
          clamped<std::int64_t>(axes_[a].window.taps, 1, greater<std::int64_t>(axes_[a].input, 1));
      tile_input_ = tile_input_ && axes_[a].tiles_input();
    }
    longest_run_ = greater<std::int64_t>(StopCheck::kPieceElements / window_elements_, 1);
  }

  int lane_axis() const { return pooling_.window.lane_axis; }
  int image_axis() const { return 1 - lane_axis(); }
  Index image_rows() const { return static_cast<Index>(axes_[0].output * axes_[1].output); }
  bool tile_input() const { return tile_input_; }

  // Rows are counted through all images.
  template <class Body>
  void for_each_run(Range rows, StopCheck& check, const Body& body) const {
    const std::int64_t width = axes_[2].output;
    const std::int64_t most_rows = longest_run_ / greater<std::int64_t>(width, 1);
    for (Windows run{}; rows.size() > 0; rows.begin += run.rows) {
      run.image = rows.begin / image_rows();
      run.first_output[0] = rows.begin / axes_[1].output % axes_[0].output;
      run.first_output[1] = rows.begin % axes_[1].output;
      run.rows = static_cast<Index>(clamped<std::int64_t>(
          lesser(most_rows, axes_[1].run_from(run.first_output[1])), 1, rows.size()));
      for (std::int64_t& at = run.first_output[2] = 0; at < width; at += run.positions) {
        find_taps(run);
        run.positions = static_cast<Index>(lesser(axes_[2].run_from(at), longest_run_));
        if (check.stops_before(run.rows * run.positions * window_elements_)) return;
        body(run);
      }
    }
  }

  // For tensors that are shaped like the input and the output.
  kernels::WindowRun place(const Windows& windows, Tensor input, Tensor output,
                           Index channels) const {
    kernels::WindowRun run{};
    std::int64_t from = windows.image * input.strides[image_axis()];
    std::int64_t to = windows.image * output.strides[image_axis()];
    for (int a = 0; a < 3; ++a) {
      const std::int64_t input_stride = a < missing_ ? 0 : input.strides[2 + a - missing_];
      const std::int64_t output_stride = a < missing_ ? 0 : output.strides[2 + a - missing_];
      from += windows.first_input[a] * input_stride;
      to += windows.first_output[a] * output_stride;
      run.taps[a] = windows.taps[a];
      run.tap_strides[a] = static_cast<Index>(axes_[a].window.dilation * input_stride);
      run.from_row_step =
          std::exchange(run.from_step, static_cast<Index>(axes_[a].window.stride * input_stride));
      run.to_row_step = std::exchange(run.to_step, static_cast<Index>(output_stride));
    }
    run.from = input.data + from * element_bytes(input.type);
    run.to = output.data + to * element_bytes(output.type);
    run.rows = windows.rows;
    run.positions = windows.positions;
    run.channels = channels;
    run.channel_stride = channels > 1 ? static_cast<Index>(input.strides[lane_axis()]) : 1;
    run.takes_maximum = pooling_.takes_maximum;
    run.overwrites = tile_input_;
    run.factor = windows.factor;
    return run;
  }

 private:
  void find_taps(Windows& run) const {
    double counted = 1;
    for (int a = 0; a < 3; ++a) {
      const PoolAxis::Taps taps = axes_[a].taps_at(run.first_output[a], pooling_.counts_padding);
      run.first_input[a] = taps.first_input;
      run.taps[a] = static_cast<Index>(taps.count);
      counted *= static_cast<double>(taps.counted);
    }
    run.factor = 1 / greater(counted, 1.0);
  }

  const Pooling& pooling_;
  int missing_;
  PoolAxis axes_[3];              // an image with fewer leads with axes of size 1
  std::int64_t window_elements_;  // at most, in all channels
  std::int64_t longest_run_;
  bool tile_input_ = true;
};

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error*) {
  if (node.has_unlike_pieces() || pools_rows(node))
    needs.scratch_bytes = pool_rows_scratch_bytes(node, target);
  return SC_OK;
}

SPECCONV_INLINE void pool_channels(const Node& node, const Frame& frame,
                                   void (*pool)(const kernels::WindowRun&)) {
  const Shape& shape = node.output().shape;
  const PoolAxes axes(node, node.input().shape, shape);
  const Tensor x = tensor_of(frame, node.input()), y = tensor_of(frame, node.output());
  const auto images = static_cast<Index>(shape[axes.image_axis()]);
  team_for(node.input().shape.elements(), frame)
      .split(images * axes.image_rows(), [&](int, Range rows) {
        StopCheck check(frame.context);
        axes.for_each_run(rows, check, [&](const Windows& windows) {
          pool(axes.place(windows, x, y, static_cast<Index>(shape[axes.lane_axis()])));
        });
      });
}

// In both directions, all of a node's tensors have one type.
void run(const Node& node, const Frame& frame) {
  if (kHasVectors && pools_rows(node)) return pool_rows(node, frame);
  const bool is_narrow = node.input().type == kBfloat16;
  pool_channels(node, frame,
                is_narrow ? frame.target.bfloat16_kernels->pool : frame.kernels().pool);
}

void run_on_bytes(const Node& node, const Frame& frame) {
  const bool is_signed = node.input().type == SC_ELEMENT_INT8;
  if constexpr (kHasVectors)
    pool_channels(node, frame, kernels::int8_kernels_for(frame.target.machine).pool[is_signed]);
}

// Windows may overlap, so a task is a whole image: with all of its channels if the images can be
// dealt evenly, or else with some.
void run_gradient(const Node& node, const Frame& frame) {
  constexpr Index kChannelRun = 16;
  const Shape& shape = node.output().shape;
  const PoolAxes axes(node, shape, node.input(1).shape);
  const Team team = team_for(node.input().shape.elements(), frame);
  const auto unpool = node.output().type == kBfloat16 ? frame.target.bfloat16_kernels->unpool
                                                      : frame.kernels().unpool;
  const auto images = static_cast<Index>(shape[axes.image_axis()]),
             channels = static_cast<Index>(shape[axes.lane_axis()]);
  const Index width = images % team.size() == 0
                          ? channels
                          : round_up(ceil_div<Index>(channels, team.size()), kChannelRun);
  const Index parts = ceil_div(channels, width);
  team.split(images * parts, [&](int, Range tasks) {
    StopCheck check(frame.context);
    for (Index task = tasks.begin; task < tasks.end && !check.is_stopped(); ++task) {
      const Index image = task / parts, first = task % parts * width,
                  count = lesser(width, channels - first);
      const auto part_of = [&](const Value& value) {
        return tensor_of(frame, value).moved(axes.lane_axis(), first);
      };
      const Tensor x = part_of(node.input()), dy = part_of(node.input(1)),
                   dx = part_of(node.output());
      Shape part = shape;
      part[axes.image_axis()] = 1;
      part[axes.lane_axis()] = count;
      if (!axes.tile_input()) run_zero(alone(frame), part, dx.moved(axes.image_axis(), image));
      const Range rows{image * axes.image_rows(), (image + 1) * axes.image_rows()};
      axes.for_each_run(rows, check, [&](const Windows& windows) {
        unpool(axes.place(windows, x, dy, count), static_cast<Index>(dy.strides[axes.lane_axis()]),
               axes.place(windows, dx, dy, count));
      });
    }
  });
}

int lane_axis(const Node& node) { return node.attributes<Pooling>().window.lane_axis; }

// Channels that come first stay so, unless they fill vectors and a reader would like them last.
void place(const Node& node) {
  Value& y = node.output();
  const bool turns = y.place.wanted_axis == 1 && y.shape.channels() >= kernels::kMaxLanes;
  const bool stays_first =
      kHasVectors && !turns && fastest_axis(node.input()) >= 2 && can_pool_rows(node);
  give_own_memory(y, stays_first ? kAnyAxis : lane_axis(node));
}

// Where windows tile X, each is read just before its gradient is written. So the gradient can take
// the memory of X, if only the pooling read that before.
void place_gradient(const Node& node) {
  const Value& x = node.input();
  Value& gradient = node.output();
  bool is_free = x.place.is_whole && gradient.place.owner == nullptr && x.type == gradient.type &&
                 fastest_axis(x) == lane_axis(node) &&
                 PoolAxes(node, x.shape, node.input(1).shape).tile_input();
  for (const Use* use = x.readers; use != nullptr; use = use->next) {
    const Node& reader = *use->reader;
    is_free = is_free &&
              (use == &node.inputs[0] || (reader.op == &kPool && reader.position < node.position));
  }
  if (is_free && x.readers != nullptr) {
    share_memory(gradient, x, x.place.strides);
    gradient.place.is_whole = true;
  }
  give_own_memory(gradient, lane_axis(node));
}

}  // namespace

constexpr Operator kPool{
    .name = "Pool",
    .attribute_bytes = sizeof(Pooling),
    .plan = kHasVectors ? plan : nullptr,
    .request = [](const Node& node) { want_fastest(node.input(), lane_axis(node)); },
    .place = place,
    .writes_any_strides = true,
    .can_fold = false,
    .run = run,
};

constexpr Operator kBytePool{
    .name = "Pool",
    .attribute_bytes = sizeof(Pooling),
    .request = kPool.request,
    .place = [](const Node& node) { give_own_memory(node.output(), lane_axis(node)); },
    .writes_any_strides = true,
    .can_fold = false,
    .run = run_on_bytes,
};

constexpr Operator kPoolGradient{
    .name = "PoolGradient",
    .inputs = 2,
    .attribute_bytes = sizeof(Pooling),
    .request = [](const Node& node) { want_fastest(node.input(1), lane_axis(node)); },
    .place = place_gradient,
    .run = run_gradient,
};

}  // namespace specconv::ops
