// Convolutions of bytes, with exact sums of 32 bits. Nothing rounds before the epilogue, so they
// need no guards, and every method gives the same bits.
//
// The destination is cut into *blocks* of positions and *panels* of channels. A worker brings a
// block of the source into the form that the in-place product reads, takes it through some panels,
// and finishes their sums while those are in the cache.
#pragma once

#include "conv/problem.hpp"
#include "kernels/int8.hpp"

namespace specconv::conv::int8 {

using Byte = std::uint8_t;
using kernels::ExactTile;

inline constexpr Index kQuad = 4;
// A small device has neither the memory nor the flash for it.
inline constexpr bool kHasWinograd = !is_built(SC_ISA_SCALAR);

struct Request {
  Problem problem;
  // From the problem's output to its input, in one group, with windows that tile that.
  bool is_transposed;
  sc_element_type source_type, weight_type, destination_type;
  bool has_weight_zeros;  // unless each is sure to be the middle of its type: 0, or 128
  bool may_prepare;
  sc_algorithm algorithm;
};

enum class Method {
  kDense,      // a term is a tap of four channels
  kDepthwise,  // a term is four taps, one below the other
  kWinograd    // at each frequency, a term is two channels
};

// Tap t of position p of a block is staged at p * step + t * tap_step, of `extent`.
struct StagedAxis {
  Index step, tap_step, extent;
  bool is_by_taps;  // each tap has a run of its own, since the windows leave most of their span out
  Index stride;     // in bytes
};

// A part of the weights that lies together. After its last term come each column's sum and, under
// Winograd, that of its magnitudes.
struct Panel {
  Index source, weights, destination;  // offsets of its first channel
  Index channel;                       // of the destination
  Index columns;
};

// Within one worker's part of the workspace, in bytes.
struct Buffers {
  Index terms, left_rows, sum_rows, out_rows, staged, sums, spectra, panel, ones, end;
};

// A transposed layer is a pointwise one for each tap. A bundle is that, or a group.
struct Plan {
  const kernels::Int8Kernels* kernels;
  Request request;
  Method method;
  TensorLayout source, destination;
  TensorLayout weight;  // by columns, channels and taps
  Axis axis[kAxes];
  Index bundles, columns, channels;  // the last two of each bundle
  Index width;                       // of a panel
  Index terms;                       // of a panel, at all frequencies

  bool reads_in_place;
  Index box[kAxes];  // a direct block, within one sample
  StagedAxis staged[kAxes];
  Index blocks;
  Index block_rows;  // of a product: positions, or tiles
  Index sum_rows;    // that are held at once

  bool prefetches;  // under Winograd, tensors that do not fit in L2
  int workers;
  double cycles;
  Buffers buffers;

  const kernels::PlacedKernel<unsigned>& product() const {
    const kernels::Int8Products& all = kernels->products;
    return method == Method::kDense       ? all.quads
           : method == Method::kDepthwise ? all.depthwise
                                          : all.pairs;
  }
  Index panels() const { return bundles * ceil_div(columns, width); }
  Panel panel_at(Index number) const;
  Index panel_words() const { return (terms + 2) * width; }
  Index prepared_bytes() const { return panels() * panel_words() * kQuad; }
  Index workspace_bytes() const { return workers * buffers.end; }
  // Equal for plans that prepare the same weights alike.
  std::uint64_t form() const;

  // Along an axis, as the terms count them.
  Index term_taps(int a) const {
    return method == Method::kDepthwise && a == 1 ? ceil_div(axis[a].taps, kQuad) : axis[a].taps;
  }
  Index terms_of_tap() const { return ceil_div(channels, kQuad); }
  Index pairs() const { return ceil_div<Index>(channels, 2); }
  Index boxes(int a) const { return ceil_div(axis[a].output, box[a]); }
  Index tiles(int a) const { return ceil_div(axis[a].output, ExactTile::kStep); }
  // Of a block's tiles, in pairs. Frequencies lie off a power of two.
  Index tile_stride() const { return round_up(pairs(), kernels->lanes); }
  Index frequency_stride() const { return block_rows * tile_stride() + kernels->lanes; }
};

// False if it would need more memory than offsets can reach.
bool make_plan(const Request& request, const sc_machine& machine, Plan& plan);

// Each matrix is one row, with a column for each channel of the destination.
struct Tensors {
  const Byte *source, *weights;
  const std::byte* prepared;  // or null
  void* destination;
  kernels::Steps source_steps;
  kernels::Matrix<const float> weight_scales, bias;  // as in ColumnTerms
  kernels::Matrix<const Byte> weight_zeros;
  kernels::Rounding rounding;
  const Byte* table;  // as in SumRows
};

// With null weights, every one is 1.
void pack_panel(const Plan& plan, const Byte* weights, const Panel& panel, unsigned* packed);
void prepare(const Plan& plan, const Byte* weights, std::byte* prepared, const sc_context& context);
void run(const Plan& plan, const Tensors& tensors, const sc_context& context);

}  // namespace specconv::conv::int8
