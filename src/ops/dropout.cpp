// Dropout. Its mask is a hash of each element's number, so backward makes it again.
#include "base/random.hpp"
#include "graph/frame.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

sc_status check_ratio(const Node& node, sc_error* error) {
  const double ratio = node.attributes<Dropout>().ratio;
  if (ratio >= 0 && ratio < 1) return SC_OK;
  return node.label.failure(error, SC_INVALID_ARGUMENT)
         << "the rate must be at least 0 and below 1";
}

template <class P, class T>
void drop(const Node& node, const Frame<P>& frame, const T* from, T* to) {
  const Value& value = node.output();
  if (!frame.training) return frame.copy(value, from, to);
  const auto& [ratio, stream] = node.attributes<Dropout>();
  const Planes planes = frame.planes(value);
  const bool sharded = value.layout == Layout::kShard;
  const auto sample_step = static_cast<std::uint32_t>(value.shape.sample_elements());
  const auto channel_step = static_cast<std::uint32_t>(planes.pixels);
  const kernels::Dropping all{
      .planes = planes.outer,
      .pixels = planes.pixels,
      .inner = planes.inner,
      .first = static_cast<std::uint32_t>(frame.samples.begin) * sample_step,
      .outer_step = sharded ? channel_step : sample_step,
      .inner_step = sharded ? sample_step : channel_step,
      .key = Random(frame.seed, Purpose::kDropout, frame.first_stream + stream).next(),
      .threshold = static_cast<std::uint32_t>(ratio * 0x1p32),
      .scale = 1 / (1 - ratio)};
  frame.team().split(planes.outer, [&](int, Range mine) {
    kernels::Dropping part = all;
    part.planes = mine.size();
    part.first += static_cast<std::uint32_t>(mine.begin) * all.outer_step;
    const Index first = mine.begin * planes.plane_elements();
    frame.kernels.layers.dropout(part, from + first, to + first);
  });
}

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  drop(node, frame, frame.input(node), frame.output(node));
}

template <class P>
void backward(const Node& node, const Frame<P>& frame) {
  drop(node, frame, frame.output_grad(node), frame.input_grad(node));
}

template <class P>
constexpr Routines<P> kRoutines{.forward = forward<P>, .backward = backward<P>};

}  // namespace

constexpr Operator kDropout{
    .name = "Dropout",
    .attribute_bytes = sizeof(Dropout),
    .infer = check_ratio,
    .by_precision = SPECCONV_BY_PRECISION(kRoutines),
};

constexpr Operator forward_only::kDropout = forward_part(ops::kDropout);

}  // namespace specconv::ops
