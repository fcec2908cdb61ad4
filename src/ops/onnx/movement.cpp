// Operators that move elements and change none.
#include "ops/onnx/lowering.hpp"

namespace specconv::onnx {
namespace {

Value& concat(Call& call) {
  if (!call.has("axis")) return call.invalid() << "needs an axis";
  const int axis = call.axis(call.integer("axis", 0), call.input().shape.rank);
  return call.ok() ? concatenate(call.builder, call.inputs, axis) : call.builder.nothing();
}

Value& split(Call& call) {
  Value& x = call.input();
  const int axis = call.axis(call.integer("axis", 0), x.shape.rank);
  const Numbers sizes = call.numbers_or_input("split", 1);
  const auto parts = static_cast<std::int64_t>(call.outputs.size());
  if (call.integer("num_outputs", parts) != parts || (!sizes.empty() && sizes.size() != parts)) {
    return call.invalid() << "has " << parts << " outputs, but asks for another number of parts";
  }
  std::int64_t left = x.shape[axis];
  for (std::int64_t i = 0; i < parts && call.ok(); ++i) {
    const std::int64_t size =
        sizes.empty() ? lesser(ceil_div(x.shape[axis], parts), left) : sizes[i];
    if (size < 0 || size > left || (i == parts - 1 && size != left)) {
      return call.misshapen() << "has parts that do not add up to " << x.shape[axis];
    }
    call.outputs[i] = &slice(call.builder, x, axis, x.shape[axis] - left, size);
    left -= size;
  }
  return call.ok() ? *call.outputs[0] : call.builder.nothing();
}

Value& slice_axes(Call& call) {
  Value* x = &call.input();
  const Shape shape = x->shape;
  const Numbers starts = call.numbers_or_input("starts", 1),
                ends = call.numbers_or_input("ends", 2);
  const Numbers axes = call.numbers_or_input("axes", 3), steps = call.known(4);
  const auto fits = [&](const Numbers& list) {
    return list.empty() || list.size() == starts.size();
  };
  if (ends.size() != starts.size() || !fits(axes) || !fits(steps)) {
    return call.invalid() << "has lists of different lengths";
  }
  call.axes(axes, shape.rank);
  for (std::int64_t i = 0; i < starts.size() && call.ok(); ++i) {
    const int axis = call.axis(axes.empty() ? i : axes[i], shape.rank);
    const std::int64_t size = shape[axis];
    const std::int64_t step = steps.empty() ? 1 : clamped(steps[i], -kMostElements, kMostElements);
    if (step == 0) return call.invalid() << "has a step of 0";
    const auto bound = [&](std::int64_t position, std::int64_t least) {
      return clamped(position < 0 ? position + size : position, least, step > 0 ? size : size - 1);
    };
    const std::int64_t start = bound(starts[i], 0), end = bound(ends[i], step > 0 ? 0 : -1);
    const std::int64_t count =
        step > 0 ? ceil_div(end - start, step) : ceil_div(start - end, -step);
    x = &slice(call.builder, *x, axis, start, greater<std::int64_t>(count, 0), step);
  }
  return *x;
}

Value& permute(Call& call) {
  const int rank = call.input().shape.rank;
  const Numbers given = call.numbers("perm");
  if (!given.empty() && call.axes(given, rank) != axes_between(0, rank)) {
    return call.invalid() << "needs each of " << rank << " axes once";
  }
  int order[kMaxRank] = {};
  for (int axis = 0; axis < rank && call.ok(); ++axis) {
    order[axis] = given.empty() ? rank - 1 - axis : call.axis(given[axis], rank);
  }
  return transpose(call.builder, call.input(), order);
}

Value& expand_to_sizes(Call& call) {
  Value& x = call.input();
  return expand(call.builder, x, common_shape(call.builder, x.shape, call.shape(call.known(1))));
}

Value& tile(Call& call) {
  constexpr std::int64_t kFew = 4;
  Value* x = &call.input();
  Shape shape = x->shape;
  const Shape repeats = call.shape(call.known(1));
  if (repeats.rank != shape.rank) return call.invalid() << "needs a count for each axis";
  for (int axis = shape.rank - 1; axis >= 0 && call.builder.check(repeats); --axis) {
    if (repeats[axis] == 1) continue;
    if (repeats[axis] > 0 && repeats[axis] <= kFew) {  // a concatenation keeps the layout
      Value* const parts[kFew] = {x, x, x, x};
      x = &concatenate(call.builder, {parts, static_cast<std::size_t>(repeats[axis])}, axis);
      shape[axis] *= repeats[axis];
      continue;
    }
    Shape once = {without(shape, ~axes_between(0, axis)).elements(), 1, shape.elements(axis)};
    Value& rows = reshape(call.builder, *x, once);
    once[1] = repeats[axis];
    shape[axis] *= repeats[axis];
    x = &reshape(call.builder, expand(call.builder, rows, once), shape);
  }
  return *x;
}

enum class Border { kConstant, kReflect, kEdge, kWrap };

Value& pad_from_within(Call& call, Value& x, int axis, std::int64_t before, std::int64_t after,
                       Border border) {
  const std::int64_t size = x.shape[axis];
  if (size == 0) return call.misshapen() << "has nothing to repeat along axis " << axis;
  const std::int64_t period =
      border == Border::kWrap ? size : greater<std::int64_t>(2 * size - 2, 1);
  const auto stretch = [&](std::int64_t first, std::int64_t count) -> Value& {
    return pick(call.builder, x, axis, count, [=](Index i) {
      const std::int64_t place = first + i;
      if (border == Border::kEdge || (place >= 0 && place < size))
        return clamped<std::int64_t>(place, 0, size - 1);
      const std::int64_t phase = (place % period + period) % period;
      return phase < size ? phase : period - phase;
    });
  };
  // As one node, its gradient is one pass. As three, the middle is written where it belongs.
  if (call.builder.is_training()) return stretch(-before, before + size + after);
  Value* const parts[] = {&stretch(-before, before), &x, &stretch(size, after)};
  return concatenate(call.builder, parts, axis);
}

Value& pad(Call& call) {
  Builder& builder = call.builder;
  Value* x = &call.input();
  const int rank = x->shape.rank;
  const auto border =
      static_cast<Border>(call.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Numbers pads = call.numbers_or_input("pads", 1), axes = call.known(3);
  const std::int64_t count = call.optional(3) != nullptr ? axes.size() : rank;
  if (pads.size() != 2 * count) return call.invalid() << "needs two widths for each axis";
  call.axes(axes, rank);
  Value* const given = call.optional(2);
  Value& filler = given != nullptr && given->shape.elements() > 0
                      ? reshape(builder, *given, {})
                      : builder.scalar(call.real("value", 0), x->type);
  for (std::int64_t i = 0; i < count && call.ok(); ++i) {
    const int axis = call.axis(axes.empty() ? i : axes[i], rank);
    const std::int64_t limit = kMostElements + 1;
    const std::int64_t first = clamped(pads[i], -limit, limit);
    const std::int64_t last = clamped(pads[count + i], -limit, limit);
    const std::int64_t size = x->shape[axis], total = first + size + last;
    if (total < 0) return call.misshapen() << "crops more than axis " << axis << " has";
    const std::int64_t before = clamped<std::int64_t>(first, 0, total);
    const std::int64_t kept = clamped<std::int64_t>(first + size, 0, total) - before;
    const std::int64_t after = total - before - kept;
    x = &slice(builder, *x, axis, before - first, kept);
    if (before + after == 0 || !call.ok()) continue;
    x = border == Border::kConstant ? &pad_with(builder, *x, axis, before, after, filler)
                                    : &pad_from_within(call, *x, axis, before, after, border);
  }
  return *x;
}

Value& shuffle(Call& call, const Shape& parts, std::initializer_list<int> order,
               const Shape& result) {
  Value& split = reshape(call.builder, call.input(), parts);
  return reshape(call.builder, transpose(call.builder, split, {order.begin(), order.size()}),
                 result);
}

// 0 if the node is not valid.
std::int64_t block_size(Call& call) {
  const std::int64_t block = call.integer("blocksize", 0);
  if (call.input().shape.rank == 4 && block > 0 && block < 1 << 15) return block;
  call.invalid() << "needs an input of 4 axes and a blocksize";
  return 0;
}

Value& depth_to_space(Call& call) {
  const bool is_depth_first = call.choice("mode", {"DCR", "CRD"}) == 0;
  const std::int64_t block = block_size(call);
  if (block == 0) return call.builder.nothing();
  const Shape& in = call.input().shape;
  const std::int64_t depth = in[1] / (block * block);
  const Shape out = {in[0], depth, in[2] * block, in[3] * block};
  return is_depth_first
             ? shuffle(call, {in[0], block, block, depth, in[2], in[3]}, {0, 3, 4, 1, 5, 2}, out)
             : shuffle(call, {in[0], depth, block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3}, out);
}

Value& space_to_depth(Call& call) {
  const bool is_depth_first = call.choice("mode", {"DCR", "CRD"}) == 0;
  const std::int64_t block = block_size(call);
  if (block == 0) return call.builder.nothing();
  const Shape& in = call.input().shape;
  const Shape out = {in[0], in[1] * block * block, in[2] / block, in[3] / block};
  const Shape parts = {in[0], in[1], out[2], block, out[3], block};
  return is_depth_first ? shuffle(call, parts, {0, 3, 5, 1, 2, 4}, out)
                        : shuffle(call, parts, {0, 1, 3, 5, 2, 4}, out);
}

constexpr Lowering kAll[] = {
    {"Concat", 1, kAnyCount, concat},
    {"DepthToSpace", 1, 1, depth_to_space},
    {"Expand", 2, 2, expand_to_sizes, 0b10},
    {"Pad", 1, 4, pad, 0b1010},
    {"Slice", 1, 5, slice_axes, 0b11110},
    {"SpaceToDepth", 1, 1, space_to_depth},
    {"Split", 1, 2, split, 0b10},
    {"Tile", 2, 2, tile, 0b10},
    {"Transpose", 1, 1, permute},
};

}  // namespace

constinit const Family kMovement = {"movement", kAll};

}  // namespace specconv::onnx
