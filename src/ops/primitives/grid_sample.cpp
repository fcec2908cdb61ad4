#include "ops/primitives/grid_sample.hpp"

#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

// With fewer, it is quicker to fill a vector with points.
bool has_channels_for_a_vector(const Value& image) { return image.shape.channels() >= 4; }

sc_status plan(const Node& node, const Target& target, Needs&, sc_error* error) {
  if (!target.oblivious) return SC_OK;
  return node.label.failure(error, SC_UNSUPPORTED)
         << "GridSample reads where its grid says, so it cannot run in oblivious mode";
}

template <class T>
void sample(const Node& node, const Frame& frame) {
  const Tensor image = tensor_of(frame, node.input()), grid = tensor_of(frame, node.input(1));
  const Tensor out = tensor_of(frame, node.output());
  const Shape &shape = node.input().shape, &result = node.output().shape;
  const auto stride = [](const Tensor& tensor, int axis) {
    return static_cast<Index>(tensor.strides[axis]);
  };
  kernels::SampledPoints<T> common{};
  common.rank = shape.rank - 2;
  for (int i = 0; i < common.rank; ++i) {
    common.sizes[i] = static_cast<Index>(shape[shape.rank - 1 - i]);
    common.strides[i] = stride(image, shape.rank - 1 - i);
  }
  common.channels = static_cast<Index>(shape.channels());
  common.channel_stride = stride(image, 1);
  const auto kernel = kernels::sampler_for<T>(frame.target.machine.isa);

  constexpr Index kTaskPoints = 256;
  const auto points = static_cast<Index>(result[2]), parts = ceil_div(points, kTaskPoints);
  const Team team = team_for(result.elements() << common.rank, frame);
  team.split(static_cast<Index>(result.samples()) * parts, [&](int, Range tasks) {
    kernels::SampledPoints<T> own = common;
    StopCheck check(frame.context);
    for (Index task = tasks.begin; task < tasks.end; ++task) {
      const Range part = part_at(task % parts, kTaskPoints, points);
      if (check.stops_before(std::int64_t{part.size()} * own.channels << own.rank)) return;
      const auto start = [&](const Tensor& tensor) {
        return reinterpret_cast<T*>(tensor.moved(0, task / parts).data);
      };
      own.image = start(image);
      own.count = part.size();
      own.points = {start(grid.moved(1, part.begin)), stride(grid, 1), stride(grid, 2)};
      own.out = {start(out.moved(2, part.begin)), stride(out, 2), stride(out, 1)};
      kernel(node.attributes<kernels::Sampling>(), own);
    }
  });
}

void place(const Node& node) {
  const Value& image = node.input();
  const bool is_channels_last = has_channels_for_a_vector(image) && image.place.strides[1] == 1;
  give_own_memory(node.output(), is_channels_last ? 1 : kAnyAxis);
}

}  // namespace

constexpr Operator kGridSample{
    .name = "GridSample",
    .inputs = 2,
    .attribute_bytes = sizeof(kernels::Sampling),
    .plan = plan,
    .request =
        [](const Node& node) {
          if (has_channels_for_a_vector(node.input())) want_fastest(node.input(), 1);
        },
    .place = place,
    .run =
        [](const Node& node, const Frame& frame) {
          frame.target.type == SC_ELEMENT_FLOAT64 ? sample<double>(node, frame)
                                                  : sample<float>(node, frame);
        },
};

}  // namespace specconv::ops
