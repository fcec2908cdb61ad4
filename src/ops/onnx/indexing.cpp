// Operators that read or write at indices.
#include "ops/onnx/lowering.hpp"
#include "ops/typed.hpp"

namespace specconv::onnx {
namespace {

// The table's axes before `end`, those of `listed`, and the table's from `resume` on.
Picks lay_out_picks(Builder& builder, const Shape& table, int end, const Shape& listed,
                    int resume) {
  Picks picks{{end}};
  const auto add = [&](std::int64_t size, int source) {
    builder.push(picks.shape, size);
    picks.indexing.sources[picks.shape.rank - 1] = source;
  };
  for (int axis = 0; axis < end; ++axis) add(table[axis], axis);
  for (int axis = 0; axis < listed.rank; ++axis) add(listed[axis], View::kRepeats);
  for (int axis = resume; axis < table.rank; ++axis) add(table[axis], axis);
  return picks;
}

// With so many more axes of size 1 at its end.
Shape lengthened(Builder& builder, Shape shape, int count) {
  for (int i = 0; i < count; ++i) builder.push(shape, 1);
  return shape;
}

// Known indices need no check in a run, and show nothing of the data.
Value& gather_known(Call& call, int axis) {
  Value& x = call.input();
  const Numbers indices(call.input(1));
  const std::int64_t size = x.shape[axis];
  const auto source = [&](std::int64_t i) {
    const std::int64_t index = indices[i];
    if (index < -size || index >= size)
      call.misshapen() << "picks number " << index << " of " << size;
    return index < 0 ? index + size : index;
  };
  if (indices.size() == 1) return slice(call.builder, x, axis, source(0), 1);
  auto* const table = call.builder.take<std::int32_t>(indices.size());
  for (std::int64_t i = 0; i < indices.size() && call.ok(); ++i)
    table[i] = static_cast<std::int32_t>(source(i));
  return pick(call.builder, x, axis, indices.size(), [table](Index i) { return table[i]; });
}

Value& gather_slices(Call& call) {
  Builder& builder = call.builder;
  Value &x = call.input(), &indices = call.input(1);
  const int axis = call.axis(call.integer("axis", 0), x.shape.rank);
  if (!call.ok()) return builder.nothing();
  Picks picks = lay_out_picks(builder, x.shape, axis, indices.shape, axis + 1);
  if (indices.is_constant()) return reshape(builder, gather_known(call, axis), picks.shape);
  picks.indices[picks.index_count++] =
      &reshape(builder, indices, lengthened(builder, indices.shape, x.shape.rank - axis - 1));
  return gather(builder, x, picks);
}

Picks picks_of_elements(Call& call) {
  const int axis = call.axis(call.integer("axis", 0), call.input().shape.rank);
  return element_picks(call.builder, call.input(), call.input(1), axis);
}

// Each row along the indices' last axis is a place in the table. Both start with the same
// `batch_axes`.
Picks picks_of_places(Call& call, std::int64_t batch_axes) {
  Builder& builder = call.builder;
  const Shape &table = call.input().shape, &given = call.input(1).shape;
  const int last = given.rank - 1;
  bool fits = batch_axes >= 0 && batch_axes <= last && given[last] > 0 &&
              batch_axes + given[last] <= table.rank;
  for (int axis = 0; fits && axis < batch_axes; ++axis) fits = given[axis] == table[axis];
  if (!fits) {
    call.misshapen() << "cannot index " << table << " with " << given;
    return {};
  }
  const auto first = static_cast<int>(batch_axes), end = static_cast<int>(first + given[last]);
  const Shape places = without(given, 1U << last);
  Picks picks = lay_out_picks(builder, table, first, without(places, axes_between(0, first)), end);
  for (int i = 0; i < end - first; ++i) {
    picks.indices[picks.index_count++] =
        &reshape(builder, slice(builder, call.input(1), last, i, 1),
                 lengthened(builder, places, table.rank - end));
  }
  return picks;
}

Value& scatter_at(Call& call, Picks picks) {
  constexpr Exact kJoins[] = {Exact::kCast, Exact::kAdd, Exact::kMul,
                              Exact::kMax,  Exact::kMin, Exact::kAdd};
  constexpr int kMean = 5;
  Builder& builder = call.builder;
  Value &table = call.input(), &updates = call.input(2);
  const int kind = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (kind == kMean && !is_real(table.type))
    return call.unsupported() << "takes means of real numbers only";
  Exact& join = picks.indexing.join = kJoins[kind];
  if (join == Exact::kAdd && table.type == SC_ELEMENT_BOOL) join = Exact::kMax;
  Value& joined = scatter(builder, table, picks, updates);
  if (kind != kMean) return joined;
  Value& one = builder.scalar(1, table.type);
  return combine_any(builder, Binary::kDiv, joined,
                     scatter(builder, expand(builder, one, table.shape), picks,
                             expand(builder, one, updates.shape)));
}

Value& gather_elements(Call& call) {
  return gather(call.builder, call.input(), picks_of_elements(call));
}

Value& gather_places(Call& call) {
  return gather(call.builder, call.input(), picks_of_places(call, call.integer("batch_dims", 0)));
}

Value& scatter_elements(Call& call) { return scatter_at(call, picks_of_elements(call)); }
Value& scatter_places(Call& call) { return scatter_at(call, picks_of_places(call, 0)); }

constexpr Lowering kAll[] = {
    {"Gather", 2, 2, gather_slices},     {"GatherElements", 2, 2, gather_elements},
    {"GatherND", 2, 2, gather_places},   {"ScatterElements", 3, 3, scatter_elements},
    {"ScatterND", 3, 3, scatter_places},
};

}  // namespace

constinit const Family kIndexing = {"indexing", kAll};

}  // namespace specconv::onnx
