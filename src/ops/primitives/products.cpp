// Products of many pairs of matrices, as attention has them.
#include "conv/toolkit.hpp"
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

// A block of B, of up to kDepth by kColumns, stays in L2 while the rows of A pass it.
constexpr Index kDepth = 256, kColumns = 256, kRows = 96;

// Not through the toolkit, which on a small device may lack it.
template <class T>
const kernels::PlacedKernel<T>& kernel_for(sc_isa isa) {
#define SPECCONV_FIND_KERNEL(name, constant) \
  if (isa == (constant)) return kernels::name::Kernels<T>::placed_dense;
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_KERNEL)
#undef SPECCONV_FIND_KERNEL
  __builtin_trap();
}

struct Sizes {
  Index rows, depth, columns, matrices;
  Index block_depth, block_columns;
  int workers;

  Sizes(const Node& node, int threads) {
    constexpr std::int64_t kProductsForAnElement = 16;
    const Shape& shape = node.output().shape;
    rows = static_cast<Index>(shape[shape.rank - 2]);
    columns = static_cast<Index>(shape[shape.rank - 1]);
    depth = static_cast<Index>(node.input(kA).shape[shape.rank - 1]);
    matrices = static_cast<Index>(shape.elements()) / (rows * columns);
    block_depth = ceil_div(depth, ceil_div(depth, kDepth));
    block_columns =
        lesser(round_up<Index>(columns, kernels::kMostPanelVectors * kernels::kMaxLanes), kColumns);
    workers = workers_for(shape.elements() * ceil_div<std::int64_t>(depth, kProductsForAnElement),
                          threads);
  }

  std::int64_t worker_bytes(sc_element_type type) const {
    return whole_lines(block_depth * block_columns * element_bytes(type));
  }
};

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error*) {
  const Sizes sizes(node, target.machine.threads);
  needs.scratch_bytes = sizes.workers * sizes.worker_bytes(node.output().type);
  return SC_OK;
}

// One worker's.
template <class T>
class Multiplier {
 public:
  Multiplier(const Node& node, const Frame& frame, const Sizes& sizes, int worker)
      : node_(node),
        frame_(frame),
        sizes_(sizes),
        kernel_(kernel_for<T>(frame.target.machine.isa)),
        lanes_(frame.target.toolkit->table<T>(frame.target.machine.isa).lanes),
        panel_columns_(kernel_.panel_vectors * lanes_),
        a_(first_matrix(node.input(kA))),
        b_(first_matrix(node.input(kB))),
        out_(first_matrix(node.output())),
        packed_(frame.scratch() + worker * sizes.worker_bytes(out_.type)),
        // A copy lies on cache lines and without gaps, which pays if many rows read it.
        packs_((b_.column_stride != 1 && sizes.columns > 1) || sizes.rows > kRows / 2),
        check_(frame.context) {
    const Index term_stride = packs_ ? panel_columns_ : b_.row_stride;
    for (Index i = 0; i < sizes.block_depth; ++i) {
      terms_[i] = {static_cast<std::int32_t>(i * a_.column_stride),
                   static_cast<std::int32_t>(i * term_stride), 0};
    }
    for (Index i = 0; i < lesser(sizes.rows, kRows); ++i)
      left_rows_[i] = i * a_.row_stride, out_rows_[i] = i * out_.row_stride;
  }

  // Rows are counted through all matrices.
  void run(Range rows) {
    while (rows.size() > 0 && !check_.is_stopped()) {
      const Index first = rows.begin % sizes_.rows,
                  count = lesser(sizes_.rows - first, rows.size());
      AnyMatrix a = a_, b = b_, out = out_;
      const Shape& shape = node_.output().shape;
      Index rest = rows.begin / sizes_.rows;
      for (int axis = shape.rank - 3; rest > 0; rest /= shape[axis--]) {
        const std::int64_t bytes = rest % shape[axis] * std::int64_t{sizeof(T)};
        a.data += bytes * node_.input(kA).place.strides[axis];
        b.data += bytes * node_.input(kB).place.strides[axis];
        out.data += bytes * node_.output().place.strides[axis];
      }
      multiply(count, a.from(first, 0), b, out.from(first, 0));
      rows.begin += count;
    }
  }

 private:
  AnyMatrix first_matrix(const Value& value) const {
    const int last = value.shape.rank - 1;
    return {frame_.address(value), value.type, static_cast<Index>(value.place.strides[last - 1]),
            static_cast<Index>(value.place.strides[last])};
  }

  void pack(Extent block, const AnyMatrix& b) const {
    for (Index column = 0; column < block.columns; column += panel_columns_) {
      frame_.kernels().copy({block.rows, lesser(panel_columns_, block.columns - column)},
                            b.from(0, column),
                            {packed_ + column * block.rows * sizeof(T), b.type, panel_columns_, 1});
    }
  }

  void multiply(Index rows, const AnyMatrix& a, const AnyMatrix& b, const AnyMatrix& out) {
    const Extent most{sizes_.block_depth, sizes_.block_columns / panel_columns_ * panel_columns_};
    for_each_block(
        {sizes_.depth, sizes_.columns}, most, [&](Index term, Index column, Extent block) {
          if (packs_ && !check_.is_stopped()) pack(block, b.from(term, column));
          for (Index row = 0; row < rows; row += kRows) {
            const Index count = lesser(kRows, rows - row);
            if (check_.stops_before(count * block.rows * block.columns)) return;
            kernel_.multiply({.rows = count,
                              .columns = block.columns,
                              .panel_vectors = lesser<Index>(
                                  kernel_.panel_vectors, ceil_div<Index>(block.columns, lanes_)),
                              .terms = terms_,
                              .term_count = block.rows,
                              .left = a.from(row, term).data,
                              .left_rows = left_rows_,
                              .right = packs_ ? packed_ : b.from(term, column).data,
                              .right_panel_stride = panel_columns_ * (packs_ ? block.rows : 1),
                              .out = out.from(row, column).data,
                              .out_rows = out_rows_,
                              .out_panel_stride = panel_columns_,
                              .group_size = 1,
                              .accumulate = term > 0,
                              .ahead = {},
                              .epilogue = nullptr,
                              .rows_are_channels = false,
                              .out_type = dtype_of(out.type)});
          }
        });
  }

  const Node& node_;
  const Frame& frame_;
  const Sizes& sizes_;
  const kernels::PlacedKernel<T>& kernel_;
  Index lanes_, panel_columns_;
  AnyMatrix a_, b_, out_;
  std::byte* packed_;
  bool packs_;
  StopCheck check_;
  kernels::Term terms_[kDepth];
  Index left_rows_[kRows], out_rows_[kRows];
};

void run(const Node& node, const Frame& frame) {
  const Sizes sizes(node, frame.workers);
  Team(frame.context, sizes.workers)
      .split(sizes.matrices * sizes.rows, [&](int worker, Range rows) {
        with_precision(dtype_of(node.output().type),
                       [&]<class T>(T) { Multiplier<T>(node, frame, sizes, worker).run(rows); });
      });
}

}  // namespace

constexpr Operator kMatrixProducts{
    .name = "MatrixProducts",
    .inputs = 2,
    .plan = plan,
    .place = [](const Node& node) { give_own_memory(node.output(), kAnyAxis); },
    .can_fold = false,
    .run = run,
};

}  // namespace specconv::ops
