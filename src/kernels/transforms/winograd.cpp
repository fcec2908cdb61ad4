// Winograd's transforms of any tile, a line at a time.
#include "kernels/table.hpp"
#include "kernels/transforms/separable.hpp"
#include "kernels/transforms/winograd_squares.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

constexpr int kLargestSize = 8;

template <class T, int kSize, int kExtent, bool kIsData>
void forward_lines(const Lines<T>& given) {
  const Lines<T> lines = given;
  for (Index line = 0; line < lines.count; ++line) {
    const T* in = lines.points + line * lines.point_next;
    T* out = lines.frequencies + line * lines.frequency_next;
    Vec<T> x[kExtent];
    SPECCONV_UNROLL
    for (int n = 0; n < kExtent; ++n) x[n] = load(in + n * lines.point_step);
    winograd::forward_line<T, kSize, kIsData>(x, [&](int k, Vec<T> value) SPECCONV_INLINE_LAMBDA {
      store(out + k * lines.frequency_step, value);
    });
  }
}

template <class T, int kSize, int kExtent>
void inverse_lines(const Lines<T>& given) {
  const Lines<T> lines = given;
  for (Index line = 0; line < lines.count; ++line) {
    const T* in = lines.frequencies + line * lines.frequency_next;
    T* out = lines.points + line * lines.point_next;
    winograd::inverse_line<T, kSize, kExtent>(
        [&](int k) SPECCONV_INLINE_LAMBDA { return load(in + k * lines.frequency_step); },
        [&](int n, Vec<T> value)
            SPECCONV_INLINE_LAMBDA { store(out + n * lines.point_step, value); });
  }
}

enum class Role { kData, kFactor, kInverse };

template <class T, Role kRole>
struct Method {
  static constexpr int kParts = 1;
  const Basis<T>& basis;

  // By size and extent.
  struct Codelets {
    void (*of[kLargestSize / 2 + 1][kLargestSize + 1])(const Lines<T>&) = {};

    constexpr Codelets() {
      add<kWinogradSizes[0]>();
      add<kWinogradSizes[1]>();
      add<kWinogradSizes[2]>();
    }

    template <int kSize, int kExtent = kSize>
    constexpr void add() {
      if constexpr (kRole == Role::kInverse) {
        of[kSize / 2][kExtent] = inverse_lines<T, kSize, kExtent>;
      } else {
        of[kSize / 2][kExtent] = forward_lines<T, kSize, kExtent, kRole == Role::kData>;
      }
      if constexpr (kRole != Role::kData && kExtent > 1) add<kSize, kExtent - 1>();
    }
  };

  static Slots grow(Slots slots, Index size) { return {slots.real * size, 0}; }

  SPECCONV_INLINE void real(int axis, const Lines<T>& lines) const {
    static constexpr Codelets kCodelets;
    kCodelets.of[basis.size[axis] >> 1][lines.extent](lines);
  }
};

// A square tile runs the same code whether it was staged or not, so both give the same bits.
template <class T, Role kRole, int kSize>
SPECCONV_INLINE bool try_square(const Basis<T>& basis, const Tile<T>& tile, Spectrum<T> spectrum) {
  using Square = winograd::Square<T, kSize>;
  constexpr int kExtent = kRole == Role::kData ? kSize : Square::kStep;
  if (basis.size[1] != kSize || basis.size[2] != kSize) return false;
  if (tile.extent[1] != kExtent || tile.extent[2] != kExtent) return false;
  const winograd::Place place{0, tile.stride[1], tile.stride[2], ~winograd::PointSet{}};
  if constexpr (kRole == Role::kInverse) {
    Square::inverse(spectrum, place, WholeVector<T>{}, winograd::Finishing<T>::nothing(),
                    tile.data);
  } else {
    Square::template forward<kRole == Role::kData>(tile.data, place, WholeVector<T>{}, spectrum,
                                                   Bits<T>{});
  }
  return true;
}

template <class T, Role kRole>
void transform(const Basis<T>& basis, const Tile<T>& tile, Spectrum<T> spectrum, T* scratch) {
  if constexpr (kLanes<T> != 1) {
    if (basis.rank == 2 && (try_square<T, kRole, 4>(basis, tile, spectrum) ||
                            try_square<T, kRole, 6>(basis, tile, spectrum) ||
                            try_square<T, kRole, 8>(basis, tile, spectrum)))
      return;
  }
  run_passes<kRole == Role::kInverse>(basis, tile, spectrum, scratch, Method<T, kRole>{basis});
}

template <class T, int kSize>
constexpr PlacedTransforms<T> kPlaced = {winograd::Squares<T, kSize>::template forward<true>,
                                         winograd::Squares<T, kSize>::template forward<false>,
                                         winograd::Squares<T, kSize>::inverse};

// A device without vectors has little room for code.
template <class T>
const PlacedTransforms<T>* placed([[maybe_unused]] Index size) {
  if constexpr (kLanes<T> != 1) {
    return size == 4 ? &kPlaced<T, 4> : size == 6 ? &kPlaced<T, 6> : &kPlaced<T, 8>;
  }
  return nullptr;
}

}  // namespace

template <class T>
constinit const WinogradKernels<T> Kernels<T>::winograd = {transform<T, Role::kData>,
                                                           transform<T, Role::kFactor>,
                                                           transform<T, Role::kInverse>, placed<T>};
SPECCONV_INSTANTIATE_PART(winograd);

}  // namespace specconv::kernels::SPECCONV_ISA
