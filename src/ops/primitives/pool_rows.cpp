#include "ops/primitives/pool_rows.hpp"

#include "kernels/axis.hpp"
#include "ops/primitives/pool_axis.hpp"

namespace specconv::ops {
namespace {

using kernels::PoolRowsJob;

constexpr std::int64_t kLongestWindow = 1 << 16;  // in elements of a row

struct Walk : PoolAxis {
  std::int64_t input_stride = 0, output_stride = 0;
};

// A pooling as its rows, and the loops around those.
class Rows {
 public:
  explicit Rows(const Node& node) : node_(node), pooling_(node.attributes<Pooling>()) {
    constexpr std::int64_t kSmallImage = 400;
    const Value &x = node.input(), &y = node.output();
    int axis = x.shape.rank - 1;
    while (axis > 2 && x.shape[axis] == 1 && y.shape[axis] == 1 && walk(axis).window.taps == 1 &&
           walk(axis).window.before == 0)
      --axis;
    row_ = walk(axis);
    if (x.place.strides[1] == 1 && y.place.strides[1] == 1) channels_ = x.shape.channels();
    for (int count = 0; --axis >= 0;) {
      if (axis != 1 || channels_ == 1) loops_[count++] = walk(axis);
    }
    // A job takes a run of rows with the same taps. Small images have more of those between them.
    for (Walk& loop : loops_) {
      if (x.shape.pixels() > kSmallImage || loop.window.taps > 1 || loop.output <= loops_[0].output)
        continue;
      std::swap(loop, loops_[0]);
      spans_images_ = true;
    }
    for (const Walk& loop : loops_)
      row_taps_ *= clamped<std::int64_t>(loop.input, 1, loop.window.taps);
  }

  bool fit() const { return row_.window.reach() * channels_ <= kLongestWindow; }

  // With many channels it is only quicker for large windows, whose taps it adds and not multiplies.
  bool saves_taps() const {
    const Window::Axis& along = row_.window;
    return channels_ > 1 && row_taps_ * along.taps >= 2 * (row_taps_ + along.taps) * along.stride;
  }

  // A piece of an image that is one position wide may have its rows along another axis.
  std::int64_t worker_bytes(sc_element_type type) const {
    std::int64_t reach = row_.window.reach();
    for (const Window::Axis& axis : pooling_.window.axis) {
      if (node_.has_unlike_pieces()) reach = greater(reach, axis.reach());
    }
    return PoolRowsJob::kBuffers * buffer_elements(reach) * element_bytes(type);
  }

  void run(const Frame& frame) const {
    const Team team = team_for(node_.input().shape.elements(), frame);
    if (!spans_images_) {
      return team.split(tasks(),
                        [&](int worker, Range share) { run_tasks(frame, worker, 0, share); });
    }
    // So that no two workers write to one small image.
    const auto first_loop = static_cast<Index>(loops_[0].output);
    team.split(first_loop, [&](int worker, Range share) {
      for (Index first = 0; first < tasks(); first += first_loop)
        run_tasks(frame, worker, first, share);
    });
  }

 private:
  Walk walk(int axis) const {
    const Value &x = node_.input(), &y = node_.output();
    return {
        {axis >= 2 ? pooling_.window.axis[axis - 2] : Window::Axis{}, x.shape[axis], y.shape[axis]},
        x.place.strides[axis],
        y.place.strides[axis]};
  }

  // Neighbouring pieces of a row both span a window, so a piece holds several.
  std::int64_t buffer_elements() const { return buffer_elements(row_.window.reach()); }
  std::int64_t buffer_elements(std::int64_t reach) const {
    constexpr std::int64_t kInCache = 2048;
    return round_up<std::int64_t>(greater(kInCache, 4 * lesser(reach * channels_, kLongestWindow)),
                                  kernels::kMaxLanes);
  }
  std::int64_t piece_positions() const {
    return (buffer_elements() / channels_ - row_.window.reach()) / row_.window.stride + 1;
  }

  // A task is a piece of one row.
  Index tasks() const {
    std::int64_t count = ceil_div(row_.output, piece_positions());
    for (const Walk& loop : loops_) count *= loop.output;
    return static_cast<Index>(count);
  }

  void run_tasks(const Frame& frame, int worker, Index first, Range share) const {
    const Tensor x = tensor_of(frame, node_.input()), y = tensor_of(frame, node_.output());
    const std::int64_t row_work =
        row_taps_ * lesser(buffer_elements(), greater(row_.input, row_.window.reach()) * channels_);
    const Index most_rows =
        greater<Index>(static_cast<Index>(StopCheck::kPieceElements / row_work), 1);
    StopCheck check(frame.context);
    while (share.size() > 0) {
      PoolRowsJob job = job_at(first + share.begin, x, y);
      job.extent.rows = lesser(job.extent.rows, lesser(most_rows, share.size()));
      job.buffers = frame.scratch() + worker * worker_bytes(frame.target.type);
      if (check.stops_before(job.extent.rows * row_work)) return;
      perform_on(frame.target.machine.isa, job);
      share.begin += job.extent.rows;
    }
  }

  // With as many rows as have the task's taps.
  PoolRowsJob job_at(std::int64_t task, const Tensor& x, const Tensor& y) const {
    const auto index = [](std::int64_t number) { return static_cast<Index>(number); };
    const Walk& fastest = loops_[0];
    const Window::Axis& along = row_.window;
    PoolRowsJob job{};
    job.extent.rows = index(fastest.run_from(task % fastest.output));
    job.row_taps[0] = job.row_taps[1] = 1;
    std::int64_t from = 0, to = 0, counted = 1;
    int windowed = 0;
    for (const Walk& loop : loops_) {
      const std::int64_t position = task % loop.output;
      task /= loop.output;
      const PoolAxis::Taps taps = loop.taps_at(position, pooling_.counts_padding);
      from += taps.first_input * loop.input_stride;
      to += position * loop.output_stride;
      counted *= taps.counted;
      if (taps.count == 1) continue;
      job.row_taps[windowed] = index(taps.count);
      job.row_tap_strides[windowed++] = index(loop.window.dilation * loop.input_stride);
    }
    const std::int64_t position = task * piece_positions();
    job.extent.columns = index(lesser(piece_positions(), row_.output - position));
    const std::int64_t start = position * along.stride - along.before;
    const std::int64_t span = (job.extent.columns - 1) * along.stride + along.reach();
    job.inside = {index(clamped<std::int64_t>(-start, 0, span)),
                  index(clamped<std::int64_t>(row_.input - start, 0, span))};
    job.counted =
        pooling_.counts_padding ? Range{0, index(row_.input + along.after - start)} : job.inside;
    from += clamped<std::int64_t>(start, 0, row_.input) * row_.input_stride;
    to += position * row_.output_stride;
    job.from = {x.data + from * element_bytes(x.type), x.type,
                index(fastest.window.stride * fastest.input_stride), index(row_.input_stride)};
    job.to = {y.data + to * element_bytes(y.type), y.type, index(fastest.output_stride),
              index(row_.output_stride)};
    job.channels = index(channels_);
    job.taps = index(along.taps), job.stride = index(along.stride),
    job.dilation = index(along.dilation);
    job.takes_maximum = pooling_.takes_maximum;
    job.factor = 1 / static_cast<double>(greater<std::int64_t>(counted, 1));
    job.buffer_elements = index(buffer_elements());
    return job;
  }

  const Node& node_;
  const Pooling& pooling_;
  Walk row_, loops_[1 + SC_MAX_RANK];  // the fastest first
  std::int64_t channels_ = 1;          // side by side in a row
  std::int64_t row_taps_ = 1;          // at most
  bool spans_images_ = false;
};

}  // namespace

bool can_pool_rows(const Node& node) {
  const Window& window = node.attributes<Pooling>().window;
  bool all = window.lane_axis == 1;
  for (const Window::Axis& axis : window.axis) all = all && axis.reach() <= kLongestWindow;
  return all;
}

bool pools_rows(const Node& node) {
  constexpr std::int64_t kFewChannels = 5;
  const Value& y = node.output();
  if (!can_pool_rows(node)) return false;
  const Rows rows(node);
  return rows.fit() &&
         (y.place.strides[1] != 1 || y.shape.channels() <= kFewChannels || rows.saves_taps());
}

std::int64_t pool_rows_scratch_bytes(const Node& node, const Target& target) {
  return Rows(node).worker_bytes(target.type) *
         workers_for(node.input().shape.elements(), target.machine.threads);
}

void pool_rows(const Node& node, const Frame& frame) { Rows(node).run(frame); }

}  // namespace specconv::ops
