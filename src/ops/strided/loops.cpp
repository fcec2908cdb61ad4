#include "ops/strided/loops.hpp"

namespace specconv::ops::strided {
namespace {

Index magnitude(Index stride) { return stride < 0 ? -stride : stride; }

// The output's axis that an input's is, or the reverse with the ranks exchanged.
int aligned(int axis, const Value& from, const Value& to) {
  return axis == kAnyAxis ? kAnyAxis : axis + to.shape.rank - from.shape.rank;
}

template <class P, class T = typename P::Storage>
void map_narrow(const Frame<P>& frame, const Formula& formula, const MapTensors& tensors,
                const LoopNest::Block& block) {
  constexpr Index kElements = 4096 / sizeof(T);
  alignas(kCacheLineBytes) T stage[4][kElements];
  const Operand<T> all[] = {block.operand<T>(0, tensors.out), block.operand<T>(1, tensors.a),
                            block.operand<T>(2, tensors.b), block.operand<T>(3, tensors.c)};
  for_each_block(block.extent, block_of(block.extent, kElements),
                 [&](Index row, Index column, kernels::Extent extent) {
                   const auto read = [&](int i) {
                     return all[i].from(row, column).read(frame.narrow, extent, stage[i]);
                   };
                   const Operand<T> out = all[0].from(row, column);
                   frame.strided->map(formula, extent,
                                      {read(1), read(2), read(3), out.target(extent, stage[0])});
                   out.finish(frame.narrow, extent, stage[0]);
                 });
}

}  // namespace

LoopNest::LoopNest(const Shape& shape, std::span<const Strides> tensors)
    : tensors_(static_cast<int>(tensors.size())) {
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
}

int LoopNest::shared_loop(int workers) const {
  Index elements = 1;
  int longest = 0;
  for (int loop = 0; loop < count_; ++loop) {
    elements *= loops_[loop].size;
    if (loops_[loop].size > loops_[longest].size) longest = loop;
  }
  if (workers == 1 || !is_worth_sharing(elements)) return -1;
  for (int loop = count_ - 1; loop > 0; --loop) {
    if (loops_[loop].size % workers == 0 || loops_[loop].size >= 8 * workers) return loop;
  }
  return longest;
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
  if (input->is_narrow == output.is_narrow && input->has_one_reader() &&
      input->shape == output.shape && fastest_axis(*input) == axis) {
    share_memory(output, *input, input->place.strides);
    output.place.is_whole = true;
  }
}

template <class P>
void run_map(const Frame<P>& frame, const Formula& formula, const Shape& shape,
             const MapTensors& tensors) {
  using T = typename P::Storage;
  const LoopNest nest(
      shape, {tensors.out.strides, tensors.a.strides, tensors.b.strides, tensors.c.strides});
  if (tensors.out.is_narrow || tensors.a.is_narrow || tensors.b.is_narrow || tensors.c.is_narrow) {
    return nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
      map_narrow(frame, formula, tensors, block);
    });
  }
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    frame.strided->map(
        formula, block.extent,
        {block.matrix<const T>(1, tensors.a.data), block.matrix<const T>(2, tensors.b.data),
         block.matrix<const T>(3, tensors.c.data), block.matrix<T>(0, tensors.out.data)});
  });
}

template <class P>
void run_copy(const Frame<P>& frame, const Shape& shape, sc_element_type type, const Tensor& from,
              const Tensor& to) {
  const LoopNest nest(shape, {to.strides, from.strides});
  using T = typename P::Storage;
  const auto copy_as = [&]<class Item>(Item, const LoopNest::Block& block) {
    const auto source = block.matrix<Item>(1, from.data), target = block.matrix<Item>(0, to.data);
    for (Index row = 0; row < block.extent.rows; ++row) {
      for (Index i = 0; i < block.extent.columns; ++i) {
        __builtin_memcpy(target.at(row, i), source.at(row, i), sizeof(Item));
      }
    }
  };
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    if (from.is_narrow || to.is_narrow) {
      return frame.narrow->convert(block.extent, block.operand<T>(1, from).typed(),
                                   block.operand<T>(0, to).typed());
    }
    if (type == kElementOf<P>) {
      return frame.strided->copy(block.extent, block.matrix<const T>(1, from.data),
                                 block.matrix<T>(0, to.data));
    }
    if (type == SC_ELEMENT_BOOL) return copy_as(std::uint8_t{}, block);
    element_bytes(type) == 4 ? copy_as(std::int32_t{}, block) : copy_as(std::int64_t{}, block);
  });
}

#define SPECCONV_INSTANTIATE(P)                                                            \
  template void run_map(const Frame<P>&, const Formula&, const Shape&, const MapTensors&); \
  template void run_copy(const Frame<P>&, const Shape&, sc_element_type, const Tensor&,    \
                         const Tensor&);
SPECCONV_FOR_EACH_PRECISION(SPECCONV_INSTANTIATE)

}  // namespace specconv::ops::strided
