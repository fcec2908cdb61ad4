// Dense and depthwise layers. Padding stands for zero but is no zero byte, so a block that has some
// is first copied with it. That copy also makes bytes unsigned, and gathers them into quads.
#include "conv/int8/worker.hpp"

namespace specconv::conv::int8 {
namespace {

// Evenly spaced positions of the source along one axis, and where the first is staged.
struct Run {
  Index staged, first, step, count;
};

class DirectWorker : public Worker {
 public:
  static constexpr int kCentre = 0;

  DirectWorker(const Plan& plan, const Tensors& tensors, std::byte* memory)
      : Worker(plan, tensors, memory) {
    Index number = 0;
    const Index quads = plan.terms_of_tap(), width = plan.width;
    for (Index z = 0; z < plan.term_taps(0); ++z) {
      for (Index y = 0; y < plan.term_taps(1); ++y) {
        for (Index x = 0; x < plan.term_taps(2); ++x) {
          const Index tap = z * tap_stride(0) + y * tap_stride(1) + x * tap_stride(2);
          for (Index quad = 0; quad < quads; ++quad, ++number) {
            terms_[number] = {static_cast<std::int32_t>(tap + quad * kQuad),
                              static_cast<std::int32_t>(number * width), 0};
          }
        }
      }
    }
    for (Index row = 0; row < plan.sum_rows; ++row) sum_rows_[row] = row * width;
    if (plan.request.has_weight_zeros) pack_panel(plan, nullptr, {0, 0, 0, 0, width}, ones());
  }

  void start(Index block) {
    for (int a = kAxes - 1; a >= 0; block /= plan_.boxes(a--))
      box_[a] = part_at(block % plan_.boxes(a), plan_.box[a], plan_.axis[a].output);
    source_ = tensors_.source + block * plan_.source.stride[0];
    staged_source_ = nullptr;
    const Index* const to = plan_.destination.stride;
    Index out = block * to[0];
    for (int a = 0; a < kAxes; ++a) {
      out += box_[a].begin * to[2 + a];
      if (plan_.reads_in_place) source_ += box_[a].begin * position_stride(a);
    }
    const Index count = box_[2].size(), left_step = position_stride(2), out_step = to[4];
    rows_ = 0;
    for (Index y = 0; y < box_[1].size(); ++y, rows_ += count) {
      Index *const left_rows = left_rows_ + rows_, *const out_rows = out_rows_ + rows_;
      const Index left_line = y * position_stride(1), out_line = out + y * to[3];
      for (Index x = 0; x < count; ++x) {
        left_rows[x] = left_line + x * left_step;
        out_rows[x] = out_line + x * out_step;
      }
    }
  }

  void compute() {
    kernels::PlacedProduct<unsigned> product = start_product(plan_.terms);
    const Byte* const source = source_ + panel_.source;
    if (!plan_.reads_in_place && std::exchange(staged_source_, source) != source) stage();
    product.left = plan_.reads_in_place ? source : buffer<Byte>(plan_.buffers.staged);
    product.out = sums_;
    const bool fetches_next = tensors_.prepared != nullptr && panel_number_ + 1 < plan_.panels();
    const Index parts = ceil_div(rows_, plan_.sum_rows);
    for (Index part = 0; part < parts; ++part) {
      const Range rows = part_at(part, plan_.sum_rows, rows_);
      product.rows = rows.size();
      product.left_rows = left_rows_ + rows.begin;
      product.ahead.right = fetches_next && part == 0 ? plan_.panel_words() : 0;
      plan_.product().multiply(product);
      if (plan_.request.has_weight_zeros) apply_weight_zeros(product);
      finish(sums_, rows);
    }
  }

 private:
  bool is_depthwise() const { return plan_.method == Method::kDepthwise; }
  unsigned* ones() const { return buffer<unsigned>(plan_.buffers.ones); }

  // In the left operand's own elements.
  Index stride(int a) const { return plan_.staged[a].stride / (is_depthwise() ? kQuad : 1); }
  Index position_stride(int a) const { return plan_.staged[a].step * stride(a); }
  Index tap_stride(int a) const { return plan_.staged[a].tap_step * stride(a); }

  // Each sum loses its weights' zero times the sum of its window, which a panel of ones gives.
  void apply_weight_zeros(kernels::PlacedProduct<unsigned> product) const {
    unsigned* const windows = sums_ + plan_.sum_rows * plan_.width;
    product.right = ones();
    product.out = windows;
    product.ahead.right = 0;
    if (!is_depthwise()) product.columns = 1;
    plan_.product().multiply(product);
    const unsigned of_padding = ones()[plan_.terms * plan_.width] * static_cast<unsigned>(padding_);
    const int flip = kernels::flip_of(plan_.request.weight_type);
    const Index columns = panel_.columns, window_step = is_depthwise() ? 1 : 0;
    unsigned zeros[kernels::ColumnFactors::kMost];
    for (Index c = 0; c < columns; ++c)
      zeros[c] = (*tensors_.weight_zeros.at(0, panel_.channel + c) ^ flip) - 128U;
    for (Index row = 0; row < product.rows * plan_.width; row += plan_.width) {
      for (Index c = 0; c < columns; ++c)
        sums_[row + c] -= zeros[c] * (windows[row + c * window_step] - of_padding);
    }
  }

  template <class Body>
  void for_each_run(int a, const Body& body) const {
    const Axis& axis = plan_.axis[a];
    const Range box = box_[a];
    if (!plan_.staged[a].is_by_taps) {
      const Index first = axis.input_of(box.begin, 0);
      return body(Run{0, first, 1, axis.input_of(box.end - 1, axis.taps - 1) - first + 1});
    }
    const Index taps_in_term = is_depthwise() && a == 1 ? kQuad : 1;
    for (Index tap = 0; tap < plan_.term_taps(a); ++tap) {
      body(Run{tap * plan_.box[a], axis.input_of(box.begin, tap * taps_in_term), axis.stride,
               box.size()});
    }
  }

  // Calls body(its offset in the stage, its position in the source).
  template <class Body>
  void for_each_position(int a, const Body& body) const {
    for_each_run(a, [&](Run run) {
      for (Index i = 0; i < run.count; ++i)
        body((run.staged + i) * plan_.staged[a].stride, run.first + i * run.step);
    });
  }

  void stage() const {
    const Index* const from = plan_.source.stride;
    Byte* const staged = buffer<Byte>(plan_.buffers.staged);
    // A quad holds lines below each other, or the planes of an image with few channels.
    const bool has_planes = !is_depthwise() && plan_.channels <= kQuad;
    const Index members = is_depthwise() ? kQuad : has_planes ? plan_.channels : 1;
    const Index row_step = is_depthwise() ? plan_.axis[1].dilation : 0;
    for_each_position(0, [&](Index plane, Index z) {
      for_each_position(1, [&](Index line, Index y) {
        const Byte* lines[kQuad] = {};
        for (Index k = 0; k < members; ++k, y += row_step) {
          if (z < 0 || z >= plan_.axis[0].input || y < 0 || y >= plan_.axis[1].input) continue;
          lines[k] = staged_source_ + z * from[2] + y * from[3] + (has_planes ? k * from[1] : 0);
        }
        for_each_run(2, [&](Run run) { stage_run(lines, run, staged + plane + line); });
      });
    });
  }

  // A line that is null is padding.
  void stage_run(const Byte* const (&lines)[kQuad], Run run, Byte* line) const {
    const Index pixel_bytes = plan_.staged[2].stride;
    const Index* const from = plan_.source.stride;
    const auto reaching = [&](Index x) {
      return clamped<Index>(run.step > 1 ? ceil_div(x - run.first, run.step) : x - run.first, 0,
                            run.count);
    };
    Range inside{reaching(0), reaching(plan_.axis[2].input)};
    if (lines[0] == nullptr && !is_depthwise()) inside = {};
    Byte* const to = line + (run.staged + inside.begin) * pixel_bytes;
    for (const Range padded : {Range{0, inside.begin}, Range{inside.end, run.count}}) {
      if (padded.size() == 0) continue;
      __builtin_memset(line + (run.staged + padded.begin) * pixel_bytes, padding_,
                       static_cast<std::size_t>(padded.size() * pixel_bytes));
    }
    if (inside.size() == 0) return;
    const Byte* firsts[kQuad] = {};
    for (Index k = 0; k < kQuad; ++k) {
      if (lines[k] != nullptr)
        firsts[k] = lines[k] + (run.first + inside.begin * run.step) * from[4];
    }
    const kernels::ByteRows pixels{run.step * from[4], from[1], flip_, padding_};
    auto* const quads = reinterpret_cast<unsigned*>(to);
    if (is_depthwise()) {
      kernels_.interleave({inside.size(), panel_.columns}, firsts, pixels, quads,
                          pixel_bytes / kQuad);
    } else if (plan_.channels <= kQuad) {
      kernels_.interleave({1, inside.size()}, firsts, {0, pixels.row_stride, flip_, padding_},
                          quads, 0);
    } else {
      kernels_.copy({inside.size(), plan_.channels}, firsts[0], pixels, to, pixel_bytes);
    }
  }

  Range box_[kAxes];
  Index rows_ = 0;
  const Byte* source_ = nullptr;         // of the box if that is read in place, or of its sample
  const Byte* staged_source_ = nullptr;  // the first channel of those that the stage holds
};

}  // namespace

void run(const Plan& plan, const Tensors& tensors, const sc_context& context) {
  if (kHasWinograd && plan.method == Method::kWinograd) return run_winograd(plan, tensors, context);
  run_blocks<DirectWorker>(plan, tensors, context);
}

}  // namespace specconv::conv::int8
