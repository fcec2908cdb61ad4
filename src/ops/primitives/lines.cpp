// Running totals, and the best positions, along the middle one of three axes.
#include <algorithm>

#include "ops/primitives/loops.hpp"
#include "ops/primitives/typed.hpp"

namespace specconv::ops {
namespace {

// Lines that are searched side by side, and how far they go in one block.
constexpr Index kLanes = sizeof(Index) == 8 ? 64 : 8, kDepth = 16;

const kernels::TypedKernels& kernels_of(const Frame& frame) {
  return kernels::typed_kernels_for(frame.target.machine.isa);
}

// Calls body(worker, extent, from, to), where each row of the two matrices is a line.
template <class Body>
void for_all_lines(const Node& node, const Frame& frame, const Body& body) {
  const Value &input = node.input(), &output = node.output();
  const Shape& shape = input.shape;
  const int across = shape[2] >= lesser<std::int64_t>(shape[0], kLanes) ? 2 : 0, other = 2 - across;
  const auto lines = static_cast<Index>(shape[across]), length = static_cast<Index>(shape[1]);
  const Index most = 16 * kLanes, enough = ceil_div(most * kDepth, length);
  const Index run = input.place.strides[across] == 1 ? most : clamped<Index>(enough, 1, most);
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

struct Candidate {
  std::int64_t key, position;

  // The better comes first.
  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

// Finds the best elements by their keys, which sort alike for every type.
class Search {
 public:
  Search(const kernels::TypedKernels& kernels, Top top)
      : kernels_(kernels), flip_(top.takes_greatest ? 0 : -1) {}

  // Of each row, with the rows in the lanes.
  void best_of_rows(Extent extent, const AnyMatrix& from, kernels::Matrix<std::int64_t> to) {
    for (Index first = 0; first < extent.rows; first += kLanes) {
      const Index lanes = lesser(kLanes, extent.rows - first);
      search_columns({extent.columns, lanes},
                     {from.from(first, 0).data, from.type, from.column_stride, from.row_stride});
      for (Index i = 0; i < lanes; ++i) *to.at(first + i) = rows_[i];
    }
  }

  // Of one long row, which is wrapped around the lanes.
  std::int64_t best_of_row(Index length, const AnyMatrix& row) {
    const Index turns = length / kLanes;
    search_columns({turns, kLanes},
                   {row.data, row.type, kLanes * row.column_stride, row.column_stride});
    Candidate best{best_[0], rows_[0] * kLanes};
    for (Index i = 1; i < kLanes; ++i)
      best = lesser(best, Candidate{best_[i], rows_[i] * kLanes + i});
    for_each_key({turns * kLanes, length}, row, [&](Candidate next) { best = lesser(best, next); });
    return best.position;
  }

  // Leaves the best `count` in order, at the front of `room`. Whenever that fills up, the rest are
  // dropped, and the worst that is kept bars later ones.
  void sort_best(Index length, const AnyMatrix& row, Index count, std::span<Candidate> room) {
    if (count <= kFewCandidates) return insert_best(length, row, room.first(count));
    auto end = room.begin();
    bool has_bar = false;
    const auto cut = [&] {
      std::nth_element(room.begin(), room.begin() + count - 1, end);
      end = room.begin() + count;
      has_bar = true;
    };
    for_each_key({0, length}, row, [&](Candidate next) {
      if (has_bar && next.key <= room[count - 1].key) return;
      *end++ = next;
      if (end == room.end()) cut();
    });
    cut();
    std::sort(room.begin(), end);
  }

 private:
  static constexpr Index kFewCandidates = 16;

  void insert_best(Index length, const AnyMatrix& row, std::span<Candidate> best) {
    std::size_t held = 0;
    for_each_key({0, length}, row, [&](Candidate next) {
      if (held == best.size() && next.key <= best.back().key) return;
      std::size_t place = held < best.size() ? held++ : held - 1;
      for (; place > 0 && best[place - 1].key < next.key; --place) best[place] = best[place - 1];
      best[place] = next;
    });
  }

  void find_keys(Extent extent, const AnyMatrix& from) {
    kernels_.map(Exact::kOrder, extent,
                 {from, {}, {}, dense_matrix(keys_, SC_ELEMENT_INT64, extent)});
  }

  void search_columns(Extent extent, const AnyMatrix& from) {
    for (Index i = 0; i < extent.columns; ++i) best_[i] = INT64_MIN, rows_[i] = 0;
    for (Index row = 0; row < extent.rows; row += kDepth) {
      const Extent block{lesser(kDepth, extent.rows - row), extent.columns};
      find_keys(block, from.from(row, 0));
      kernels_.take_best(block, keys_, flip_, row, best_, rows_);
    }
  }

  template <class Body>
  void for_each_key(Range positions, const AnyMatrix& row, const Body& body) {
    const std::int64_t flip = flip_;
    for (Index first = positions.begin; first < positions.end; first += kLanes * kDepth) {
      const Index count = lesser(kLanes * kDepth, positions.end - first);
      find_keys({1, count}, row.from(0, first));
      for (Index i = 0; i < count; ++i) body(Candidate{keys_[i] ^ flip, first + i});
    }
  }

  const kernels::TypedKernels& kernels_;
  std::int64_t flip_;
  alignas(kCacheLineBytes) std::int64_t keys_[kLanes * kDepth], best_[kLanes], rows_[kLanes];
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
    Search search(kernels_of(frame), node.attributes<Top>());
    const auto positions = to.of<std::int64_t>();
    const bool are_rows_long =
        extent.columns >= 4 * kLanes && (from.column_stride == 1 || extent.rows < kLanes / 4);
    if (count == 1 && !are_rows_long) return search.best_of_rows(extent, from, positions);
    for (Index row = 0; row < extent.rows; ++row) {
      if (count == 1) {
        *positions.at(row) = search.best_of_row(extent.columns, from.from(row, 0));
        continue;
      }
      auto* const best = reinterpret_cast<Candidate*>(
          frame.scratch() + worker * whole_lines(static_cast<Index>(room * sizeof(Candidate))));
      search.sort_best(extent.columns, from.from(row, 0), count, {best, room});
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
