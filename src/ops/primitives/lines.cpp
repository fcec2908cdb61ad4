// Running totals, and the best positions, along the middle one of three axes.
#include <algorithm>

#include "ops/primitives/loops.hpp"
#include "ops/primitives/typed.hpp"

namespace specconv::ops {
namespace {

using kernels::Candidate;

const kernels::TypedKernels& kernels_of(const Frame& frame) {
  return kernels::typed_kernels_for(frame.target.machine.isa);
}

// Calls body(worker, extent, from, to), where each row of the two matrices is a line.
template <class Body>
void for_all_lines(const Node& node, const Frame& frame, const Body& body) {
  // A task takes many lines that lie side by side, or else enough to pay for its call.
  constexpr Index kManyLines = 64, kMostLines = 1024, kTaskElements = 16384;
  const Value &input = node.input(), &output = node.output();
  const Shape& shape = input.shape;
  const int across = shape[2] >= lesser<std::int64_t>(shape[0], kManyLines) ? 2 : 0,
            other = 2 - across;
  const auto lines = static_cast<Index>(shape[across]), length = static_cast<Index>(shape[1]);
  const Index run = input.place.strides[across] == 1
                        ? kMostLines
                        : lesser(ceil_div(kTaskElements, length), kMostLines);
  const Index runs = ceil_div(lines, run);
  const Team team = team_for(shape.elements(), frame);
  team.split(static_cast<Index>(shape[other]) * runs, [&](int worker, Range share) {
    StopCheck check(frame.context);
    for (Index task = share.begin; task < share.end; ++task) {
      const Range part = part_at(task % runs, run, lines);
      const auto matrix = [&](const Value& value) {
        const Tensor at =
            tensor_of(frame, value).moved(other, task / runs).moved(across, part.begin);
        return AnyMatrix{at.data, at.type, static_cast<Index>(at.strides[across]),
                         value.shape[1] > 1 ? static_cast<Index>(at.strides[1]) : 0};
      };
      if (check.stops_before(part.size() * length)) return;
      body(worker, Extent{part.size(), length}, matrix(input), matrix(output));
    }
  });
}

void scan(const Node& node, const Frame& frame) {
  for_all_lines(node, frame, [&](int, Extent extent, const AnyMatrix& from, const AnyMatrix& to) {
    kernels_of(frame).scan(node.attributes<Exact>(), extent, from, to);
  });
}

// Finds a row's best few elements. The worst that it keeps bars later ones, so that the kernel
// passes few of those on.
class Shortlist {
 public:
  Shortlist(const kernels::TypedKernels& kernels, Top top, Index count, std::span<Candidate> room)
      : kernels_(kernels), top_(top), count_(count), room_(room) {}

  // Leaves them in order, at the front of the room.
  void fill(Index length, const AnyMatrix& row) {
    held_ = 0, has_bar_ = false;
    // The bar rises quickly at first, so the parts start short.
    for (Range part{0, 0}; part.end < length;) {
      part = {part.end, part.end + lesser(length - part.end, clamped(part.end, kPart / 8, kPart))};
      const std::int64_t bar = has_bar_ ? lesser(worst_key(), INT64_MAX - 1) + 1 : INT64_MIN;
      for (const Candidate next :
           std::span(passed_, kernels_.sift(top_, part, row, bar, passed_))) {
        if (has_bar_ && next.key <= worst_key()) continue;
        count_ <= kFewCandidates ? insert(next) : append(next);
      }
    }
    if (count_ <= kFewCandidates) return;
    cut();
    std::sort(room_.begin(), room_.begin() + count_);
  }

 private:
  static constexpr Index kFewCandidates = 16, kPart = kHasVectors ? 512 : 32;

  std::int64_t worst_key() const { return room_[count_ - 1].key; }

  void insert(Candidate next) {
    Index place = held_ < count_ ? held_++ : held_ - 1;
    for (; place > 0 && room_[place - 1].key < next.key; --place) room_[place] = room_[place - 1];
    room_[place] = next;
    has_bar_ = held_ == count_;
  }

  void append(Candidate next) {
    room_[held_++] = next;
    if (held_ == std::ssize(room_)) cut();
  }

  void cut() {
    std::nth_element(room_.begin(), room_.begin() + count_ - 1, room_.begin() + held_);
    held_ = count_, has_bar_ = true;
  }

  const kernels::TypedKernels& kernels_;
  Top top_;
  Index count_, held_ = 0;
  bool has_bar_ = false;
  std::span<Candidate> room_;
  Candidate passed_[kPart];
};

// For each worker.
std::int64_t candidates_for(const Node& node) {
  const std::int64_t count = node.output().shape[1];
  return count > 1 ? lesser(2 * count + 8, node.input().shape[1] + 1) : 0;
}

sc_status plan_top(const Node& node, const Target& target, Needs& needs, sc_error*) {
  const Shape& shape = node.input().shape;
  needs.scratch_bytes = lesser<std::int64_t>(target.machine.threads, shape[0] * shape[2]) *
                        whole_lines(candidates_for(node) * std::int64_t{sizeof(Candidate)});
  return SC_OK;
}

void find_top(const Node& node, const Frame& frame) {
  const auto count = static_cast<Index>(node.output().shape[1]);
  const auto room = static_cast<std::size_t>(candidates_for(node));
  for_all_lines(node, frame, [&](int worker, Extent extent, AnyMatrix from, AnyMatrix to) {
    const Top top = node.attributes<Top>();
    const auto positions = to.of<std::int64_t>();
    if (count == 1) return kernels_of(frame).find_best(top, extent, from, positions);
    auto* const best = reinterpret_cast<Candidate*>(
        frame.scratch() + worker * whole_lines(static_cast<Index>(room * sizeof(Candidate))));
    Shortlist shortlist(kernels_of(frame), top, count, {best, room});
    for (Index row = 0; row < extent.rows; ++row) {
      shortlist.fill(extent.columns, from.from(row, 0));
      for (Index i = 0; i < count; ++i) *positions.at(row, i) = best[i].position;
    }
  });
}

void place(const Node& node) { give_own_memory(node.output(), fastest_axis(node.input())); }

}  // namespace

constexpr Operator kScan{
    .name = "Scan",
    .attribute_bytes = sizeof(Exact),
    .place = place,
    .writes_any_strides = true,
    .run = scan,
};

constexpr Operator kTop{
    .name = "Top",
    .attribute_bytes = sizeof(Top),
    .plan = plan_top,
    .place = place,
    .writes_any_strides = true,
    .run = find_top,
};

}  // namespace specconv::ops
