#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

constexpr Index kLine = kCacheLineBytes / Index{sizeof(float)};  // in elements

Index magnitude(Index stride) { return stride < 0 ? -stride : stride; }

// The axis of `to` that meets this axis of `from` in a broadcast.
int aligned(int axis, const Value& from, const Value& to) {
  return axis == kAnyAxis ? kAnyAxis : axis + to.shape.rank - from.shape.rank;
}

// Not inlined, so that only plans with bfloat16 need the stack for it.
[[gnu::noinline]] void map_through_blocks(const Frame& frame, const Formula& formula, Extent whole,
                                          const kernels::MapMatrices& all) {
  constexpr Index kElements = 1024;
  alignas(kCacheLineBytes) float stage[4][kElements];
  for_each_block(whole, block_of(whole, kElements), [&](Index row, Index column, Extent extent) {
    const auto read = [&](const AnyMatrix& matrix, int i) {
      return widened(frame, matrix.from(row, column), extent, stage[i]);
    };
    const AnyMatrix out = all.out.from(row, column);
    const AnyMatrix sums =
        out.type == kBfloat16 ? dense_matrix(stage[3], SC_ELEMENT_FLOAT32, extent) : out;
    frame.kernels().map(formula, extent, {read(all.a, 0), read(all.b, 1), read(all.c, 2), sums});
    if (out.type == kBfloat16) copy_matrix(frame, extent, sums, out);
  });
}

}  // namespace

LoopNest::LoopNest(const Shape& shape, std::span<const Strides> tensors, Index weight)
    : tensors_(static_cast<int>(tensors.size())), weight_(weight) {
  Loop sorted[kMaxRank];
  int axes = 0;
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    is_empty_ = is_empty_ || shape[axis] == 0;
    if (shape[axis] <= 1) continue;
    Loop loop{static_cast<Index>(shape[axis])};
    Index* stride = loop.strides;
    for (const Strides& strides : tensors) *stride++ = static_cast<Index>(strides[axis]);
    int place = axes++;
    for (; place > 0 && magnitude(sorted[place - 1].strides[0]) > magnitude(loop.strides[0]);
         --place)
      sorted[place] = sorted[place - 1];
    sorted[place] = loop;
  }
  const auto continues = [&](const Loop& inner, const Loop& outer) {
    bool all = true;
    for (int t = 0; t < tensors_; ++t) all &= outer.strides[t] == inner.strides[t] * inner.size;
    return all;
  };
  for (int i = 0; i < axes; ++i) {
    if (count_ > 0 && continues(loops_[count_ - 1], sorted[i])) {
      loops_[count_ - 1].size *= sorted[i].size;
    } else {
      loops_[count_++] = sorted[i];
    }
  }
  // Kernels transpose in registers when the second tensor runs down their rows.
  for (int loop = count_ - 1; loop > 1 && loops_[0].strides[1] > 1; --loop) {
    if (loops_[loop].strides[1] == 1) std::swap(loops_[loop], loops_[loop - 1]);
  }
  if constexpr (kHasVectors) lengthen_rows();
}

// A tiny block would not pay for its call, so the nearest loop that is long enough gives the rows.
void LoopNest::lengthen_rows() {
  constexpr Index kTinyBlock = 256;
  const Index row_work = loops_[0].size * weight_;
  int best = 1;
  for (int loop = 2; loop < count_ && loops_[best].size * row_work < kTinyBlock; ++loop) {
    if (loops_[loop].size > loops_[best].size) best = loop;
  }
  for (; best > 1; --best) std::swap(loops_[best], loops_[best - 1]);
}

Index LoopNest::unit_of(int loop) const {
  const Index* const strides = loops_[loop].strides;
  return (loop == 0 ? magnitude(strides[0]) < kLine : kHasVectors && strides[1] == 1) ? kLine : 1;
}

// The slowest loop that splits evenly, so that the workers' parts lie apart in the first two
// tensors. If none does, the one that comes nearest.
int LoopNest::shared_loop(int workers) const {
  constexpr Index kWhole = 64, kEvenEnough = 56;
  int best = 0;
  Index best_evenness = 0;
  for (int loop = 0; loop < count_; ++loop) {
    // Short pieces of rows are slow, so those count as if they were some lines long.
    const Index size = loops_[loop].size, unit = unit_of(loop) * (loop == 0 && count_ > 1 ? 4 : 1);
    const Index busiest = round_up(ceil_div<Index>(size, workers), unit);
    const Index evenness = size > kWhole * workers * unit
                               ? kEvenEnough
                               : lesser(kWhole * size / (busiest * workers), kEvenEnough);
    if (evenness > best_evenness ||
        (evenness == best_evenness &&
         magnitude(loops_[loop].strides[0]) >= magnitude(loops_[best].strides[0])))
      best = loop, best_evenness = evenness;
  }
  return best;
}

template <class Body>
void LoopNest::run_part(const sc_context& context, int shared, Range share,
                        const Body& body) const {
  const auto size_of = [&](int loop) { return loop == shared ? share.size() : loops_[loop].size; };
  Index blocks = is_empty_ ? 0 : 1;
  for (int loop = 2; loop < count_; ++loop) blocks *= size_of(loop);
  const Extent whole{size_of(1), size_of(0)};
  const Index most = greater<Index>(StopCheck::kPieceElements / weight_, 1);
  const Extent piece = whole.rows * whole.columns > most ? block_of(whole, most) : whole;
  StopCheck check(context);
  for (Index number = 0; number < blocks && !check.is_stopped(); ++number) {
    for_each_block(whole, piece, [&](Index row, Index column, Extent extent) {
      if (check.stops_before(extent.rows * extent.columns * weight_)) return;
      Block block{extent, {}, *this};
      const auto advance = [&](int loop, Index steps) {
        if (steps == 0) return;
        for (int t = 0; t < tensors_; ++t) block.offsets[t] += steps * loops_[loop].strides[t];
      };
      advance(shared, share.begin);
      advance(1, row);
      advance(0, column);
      Index rest = number;
      for (int loop = 2; loop < count_; rest /= size_of(loop++))
        advance(loop, rest % size_of(loop));
      body(block);
    });
  }
}

void LoopNest::run(const sc_context& context, int workers, const void* state, Visit visit) const {
  Index elements = weight_;
  for (int loop = 0; loop < count_; ++loop) elements *= loops_[loop].size;
  workers = workers_for(elements, workers);
  const int loop = workers > 1 ? shared_loop(workers) : 0;
  const Index size = loops_[loop].size, unit = unit_of(loop);
  Team(context, workers).split(ceil_div(size, unit), [&](int worker, Range share) {
    run_part(context, loop, {share.begin * unit, lesser(share.end * unit, size)},
             [&](const Block& block) { visit(state, worker, block); });
  });
}

Tensor broadcast_input(const Frame& frame, const Node& node, int input) {
  if (!node.has_input(input)) return {};
  const Value& value = node.input(input);
  return {frame.address(value), broadcast_strides(value, node.output().shape), value.type};
}

int axis_to_follow(const Node& node, const Value& output) {
  int axis = kAnyAxis;
  std::int64_t most = 0;
  for (const Use& use : node.inputs) {
    if (use.value == nullptr) continue;
    const int own = aligned(fastest_axis(*use.value), *use.value, output);
    const std::int64_t merit =
        2 * distinct_elements(*use.value) + (own == output.place.wanted_axis);
    if (own != kAnyAxis && merit > most) axis = own, most = merit;
  }
  return axis;
}

void request_alike(const Node& node, const Value& output) {
  for (const Use& use : node.inputs) {
    if (use.value != nullptr)
      want_fastest(*use.value, aligned(output.place.wanted_axis, output, *use.value));
  }
}

void try_overwriting(const Value* input, Value& output, int axis) {
  if (output.place.owner != nullptr || input == nullptr || !input->place.is_whole) return;
  // A group keeps its own results in the cache, and not where a whole tensor lies.
  const FusedGroup* const group = output.producer->group;
  if (!may_share_memory(*input, output) ||
      (group != nullptr && (input->producer == nullptr || input->producer->group != group)))
    return;
  if (input->type == output.type && input->has_one_reader() && input->shape == output.shape &&
      fastest_axis(*input) == axis) {
    share_memory(output, *input, input->place.strides);
    output.place.is_whole = true;
  }
}

void run_map(const Frame& frame, const Formula& formula, const Shape& shape,
             const MapTensors& tensors) {
  const Tensor &out = tensors.out, &a = tensors.a, &b = tensors.b, &c = tensors.c;
  const bool converts =
      out.type == kBfloat16 || a.type == kBfloat16 || b.type == kBfloat16 || c.type == kBfloat16;
  const LoopNest nest(shape, {out.strides, a.strides, b.strides, c.strides});
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    const kernels::MapMatrices all{block.matrix(1, a), block.matrix(2, b), block.matrix(3, c),
                                   block.matrix(0, out)};
    if (converts) return map_through_blocks(frame, formula, block.extent, all);
    frame.kernels().map(formula, block.extent, all);
  });
}

void run_copy(const Frame& frame, const Shape& shape, const Tensor& from, const Tensor& to) {
  const bool has_kernel = to.type == frame.kernels().type ||
                          (to.type == kBfloat16 && frame.target.bfloat16_kernels != nullptr);
  const LoopNest nest(shape, {to.strides, from.strides});
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    const AnyMatrix source = block.matrix(1, from), target = block.matrix(0, to);
    if (has_kernel) return copy_matrix(frame, block.extent, source, target);
    if (const auto move = frame.kernels().move_bits) return move(block.extent, source, target);
    for (Index row = 0; row < block.extent.rows; ++row) {
      for (Index i = 0; i < block.extent.columns; ++i)
        __builtin_memcpy(target.from(row, i).data, source.from(row, i).data,
                         element_bytes(to.type));
    }
  });
}

void run_zero(const Frame& frame, const Shape& shape, const Tensor& to) {
  double zero = 0;  // its first half is float32's too
  run_copy(frame, shape, {reinterpret_cast<std::byte*>(&zero), {}, frame.kernels().type}, to);
}

}  // namespace specconv::ops
