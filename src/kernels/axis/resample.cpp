// Weighted picks along an axis.
#include <algorithm>

#include "kernels/axis.hpp"
#include "kernels/strided/lanes.hpp"
#include "kernels/strided/picker.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using namespace strided;

// The job's lines, as `rows` that lie outside the axis in memory, and `width` within each position.
template <class S>
struct Box {
  S* data;
  Index row_stride, step, inner_stride;

  SPECCONV_INLINE S* at(Index row, Index position) const {
    return data + row * row_stride + position * step;
  }
};

template <class From, class To>
struct Work {
  const ResampleJob& job;
  Box<const From> from;
  Box<To> to;
  Index rows, width;
};

// For any strides, and for integers.
template <class From, class To>
void one_by_one(const Work<From, To>& work, Index first_row) {
  const ResampleJob& job = work.job;
  const Box<const From> from = work.from;
  const Box<To> to = work.to;
  const Index rows = work.rows, width = work.width;
  const Index taps = job.taps, positions = job.positions;
  const std::int32_t* const indices = job.indices;
  const double* const weights = job.weights;
  for (Index row = first_row; row < rows; ++row) {
    for (Index position = 0; position < positions; ++position) {
      To* const target = to.at(row, position);
      if constexpr (std::is_integral_v<From>) {
        const From* const source = from.at(row, indices[position]);
        if (width > kCacheLineBytes / 4 && from.inner_stride == 1 && to.inner_stride == 1) {
          __builtin_memcpy(target, source, width * sizeof(To));
          continue;
        }
        for (Index i = 0; i < width; ++i)
          target[i * to.inner_stride] = source[i * from.inner_stride];
      } else {
        using T = Computed<To>;
        for (Index i = 0; i < width; ++i) {
          const auto tapped = [&](Index tap) {
            return Stored<From>::get_one(from.at(row, indices[tap]) + i * from.inner_stride);
          };
          T sum = weights == nullptr ? tapped(position) : 0;
          for (Index tap = position * taps; weights != nullptr && tap < (position + 1) * taps;
               ++tap) {
            if (weights[tap] != 0) sum += static_cast<T>(weights[tap]) * tapped(tap);
          }
          Stored<To>::put_one(target + i * to.inner_stride, sum);
        }
      }
    }
  }
}

// Lanes hold the elements of one position, which lie side by side. With kTaps of 0, the job says.
template <Index kTaps, class From, class To, class T = Computed<To>>
void within_positions(const Work<From, To>& work) {
  const Box<const From> from = work.from;
  const Box<To> to = work.to;
  const Index taps = kTaps > 0 ? kTaps : work.job.taps, positions = work.job.positions;
  const Index rows = work.rows, width = work.width;
  const std::int32_t* const all_indices = work.job.indices;
  const double* const all_weights = work.job.weights;
  for (Index row = 0; row < rows; ++row) {
    const From* const line = from.at(row, 0);
    for (Index position = 0; position < positions; ++position) {
      To* const target = to.at(row, position);
      const std::int32_t* const indices = all_indices + position * taps;
      const From* const first = line + *indices * from.step;
      if (kTaps == 0 && all_weights == nullptr) {
        for_vectors<T>({0, width}, [=](Index i, auto access) SPECCONV_INLINE_LAMBDA {
          access.put(target + i, access.get(first + i));
        });
        continue;
      }
      const double* const weights = all_weights + position * taps;
      // Linear interpolation, the commonest, keeps its taps in registers.
      if (kTaps == 2 && weights[0] != 0 && weights[1] != 0) {
        const From* const second = line + indices[1] * from.step;
        const auto near = static_cast<T>(weights[0]), far = static_cast<T>(weights[1]);
        for_vectors<T>({0, width}, [=](Index i, auto access) SPECCONV_INLINE_LAMBDA {
          const Vec<T> term = in_register<T>(access.get(first + i) * near);
          access.put(target + i, term + access.get(second + i) * far);
        });
        continue;
      }
      for_runs<T>(width, [&](Index i, auto vectors, auto access) SPECCONV_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        Vec<T> sums[kVectors] = {};
        for (Index tap = 0; tap < taps; ++tap) {
          if (weights[tap] == 0) continue;
          const From* const source = line + indices[tap] * from.step + i;
          const auto weight = static_cast<T>(weights[tap]);
          for_each_vector<T, kVectors>([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
            sums[v] += access.get(source + lane) * weight;
          });
        }
        for_each_vector<T, kVectors>([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
          access.put(target + i + lane, sums[v]);
        });
      });
    }
  }
}

// Lanes hold results as they follow each other in memory, so each has its own taps. Those are
// worked out for a piece of a row, and then serve every row.
template <class From, class To, class T = Computed<To>>
class AlongRows {
 public:
  static constexpr Index kMostTaps = 96;  // of all vectors of a piece

  explicit AlongRows(const Work<From, To>& work) : work_(work) {}

  // Returns the rows that it has done.
  [[gnu::noinline]] Index run() {
    const Index row_elements = work_.job.positions * work_.width;
    // Short rows that follow each other share a vector. If there are many, they fill whole ones.
    const bool fill_vectors = row_elements < kWidth<T> && work_.rows >= kWidth<T> * kWidth<T> &&
                              kWidth<T> % row_elements != 0;
    const Index joined = work_.to.row_stride != row_elements ? 1
                         : fill_vectors                      ? kWidth<T>
                                        : clamped<Index>(kWidth<T> / row_elements, 1, work_.rows);
    const Index rows = work_.rows / joined * joined, elements = joined * row_elements;
    const Index piece = kMostTaps / work_.job.taps * kWidth<T>;
    for (Index first = 0; first < elements; first += piece) {
      const Range part{first, lesser(first + piece, elements)};
      find_taps(part.size());
      Index row = 0;
      for (; row + kMostAbreast * joined <= rows; row += kMostAbreast * joined)
        run_piece<kMostAbreast>(part, row, joined);
      for (; row < rows; row += joined) run_piece<1>(part, row, joined);
    }
    return rows;
  }

 private:
  struct Tap {
    Picker<T> picker;
    Vec<T> weights;
  };

  // For the next so many elements.
  void find_taps(Index elements) {
    const ResampleJob& job = work_.job;
    const Box<const From> from = work_.from;
    Tap* next = taps_;
    for (; elements > 0; elements -= kWidth<T>) {
      // Spare lanes repeat the last.
      Index bases[kWidth<T>], entries[kWidth<T>];
      for (Index lane = 0; lane < kWidth<T>; ++lane) {
        const bool is_spare = lane >= elements;
        bases[lane] =
            is_spare ? bases[lane - 1] : row_ * from.row_stride + inner_ * from.inner_stride;
        entries[lane] = is_spare ? entries[lane - 1] : position_ * job.taps;
        if (is_spare || ++inner_ < work_.width) continue;
        inner_ = 0;
        if (++position_ == job.positions) position_ = 0, ++row_;
      }
      for (Index tap = 0; tap < job.taps; ++tap) {
        typename Picker<T>::Offset offsets[kWidth<T>];
        T weights[kWidth<T>] = {};
        Index low = PTRDIFF_MAX, high = PTRDIFF_MIN;
        for (Index lane = 0; lane < kWidth<T>; ++lane) {
          const Index offset = bases[lane] + job.indices[entries[lane] + tap] * from.step;
          offsets[lane] = static_cast<typename Picker<T>::Offset>(offset);
          low = lesser(low, offset), high = greater(high, offset);
          if (job.weights != nullptr)
            weights[lane] = static_cast<T>(job.weights[entries[lane] + tap]);
        }
        *next++ = {{__builtin_bit_cast(Bits<T>, offsets), low, high}, load(weights)};
      }
    }
  }

  template <int kRows>
  SPECCONV_INLINE void run_piece(Range part, Index row, Index joined) const {
    using All = Abreast<T, kRows>;
    const bool weighs = work_.job.weights != nullptr;
    const Index taps = work_.job.taps;
    const Index to_stride = joined * work_.to.row_stride;
    const Index from_stride = joined * work_.from.row_stride;
    const From* const source = work_.from.at(row, 0);
    To* const target = work_.to.at(row, 0);
    const Tap* next = taps_;
    for (Index i = part.begin; i < part.end; i += kWidth<T>) {
      All sums{};
      for (const Tap* const end = next + taps; next != end; ++next) {
        const All terms = next->picker.template get<kRows>(source, from_stride);
        sums = !weighs ? terms : All::of([&](int r) SPECCONV_INLINE_LAMBDA {
          return sums[r] + choose(next->weights != 0, terms[r], Vec<T>{}) * next->weights;
        });
      }
      const Lanes<T, true> lanes{lesser(kWidth<T>, part.end - i)};
      SPECCONV_UNROLL
      for (int r = 0; r < kRows; ++r) lanes.put(target + r * to_stride + i, 1, sums[r]);
    }
  }

  const Work<From, To>& work_;
  Index row_ = 0, position_ = 0, inner_ = 0;  // of the next element that find_taps() meets
  Tap taps_[kMostTaps];
};

// Lanes hold rows, between two transposes. That suits picks from all over a short row, as in a
// shuffle of channels, for which a Picker would load the whole row again for each vector.
template <class From, class To, class T = Computed<To>>
class AcrossRows {
 public:
  // Returns the rows that it has done.
  [[gnu::noinline]] static Index run(const Work<From, To>& work) {
    const Index length = scattered_length(work), positions = work.job.positions;
    if (length == 0) return 0;
    const std::int32_t* const indices = work.job.indices;
    const Box<const From> from = work.from;
    const Box<To> to = work.to;
    alignas(kCacheLineBytes) T stage[kLongestRow][kWidth<T>];
    for_squares(work.rows, [&](Index row) SPECCONV_INLINE_LAMBDA {
      for_squares(length, [&](Index first) SPECCONV_INLINE_LAMBDA {
        move_square([&](Index i) { return Stored<From>::get(from.at(row + i, 0) + first); },
                    [&](Index i, Vec<T> x) { store(stage[first + i], x); });
      });
      for_squares(positions, [&](Index first) SPECCONV_INLINE_LAMBDA {
        move_square([&](Index i) { return load(stage[indices[first + i]]); },
                    [&](Index i, Vec<T> x) { Stored<To>::put(to.at(row + i, 0) + first, x); });
      });
    });
    return work.rows;
  }

 private:
  static constexpr Index kLongestRow = 32768 / sizeof(Vec<T>);  // so the stage is in the L1 cache

  // The last square may overlap the one before it.
  template <class Body>
  SPECCONV_INLINE static void for_squares(Index size, const Body& body) {
    for (Index first = 0; first < size; first += kWidth<T>) body(lesser(first, size - kWidth<T>));
  }

  template <class Get, class Put>
  SPECCONV_INLINE static void move_square(const Get& get, const Put& put) {
    Vec<T> square[kWidth<T>];
    SPECCONV_UNROLL
    for (Index i = 0; i < kWidth<T>; ++i) square[i] = get(i);
    transpose<T>(square);
    SPECCONV_UNROLL
    for (Index i = 0; i < kWidth<T>; ++i) put(i, square[i]);
  }

  // How much of a row the picks reach, or 0 if another way is quicker.
  static Index scattered_length(const Work<From, To>& work) {
    const ResampleJob& job = work.job;
    if (job.weights != nullptr || work.width > 1 || work.from.step != 1 ||
        job.positions < kWidth<T> || work.rows < kWidth<T>)
      return 0;
    const auto [low, high] = std::minmax_element(job.indices, job.indices + kWidth<T>);
    if (*high - *low < 4 * kWidth<T>) return 0;
    const Index length = *std::max_element(job.indices, job.indices + job.positions) + 1;
    return length <= lesser(kLongestRow, 2 * job.positions) ? length : 0;
  }
};

template <class From, class To>
void run_box(const Work<From, To>& work) {
  Index done = 0;
  if constexpr (!kIsScalar && !std::is_integral_v<From>) {
    constexpr Index kRowsToPayForTaps = 3;
    const bool has_runs =
        work.width > 1 && work.from.inner_stride == 1 && work.to.inner_stride == 1;
    const bool has_rows = work.to.step == work.width && work.to.inner_stride == 1 &&
                          work.rows >= kRowsToPayForTaps &&
                          work.job.taps <= AlongRows<From, To>::kMostTaps;
    // Empty lanes cost less than it does to find each lane's taps, unless many rows share those.
    constexpr Index kManyRows = 24, kFull = kWidth<Computed<To>>;
    const bool fills_lanes = work.width >= (work.rows < kManyRows ? kFull / 4 : kFull);
    if (has_runs && (fills_lanes || !has_rows)) {
      return work.job.taps == 2 ? within_positions<2>(work) : within_positions<0>(work);
    }
    if (has_rows) done = AcrossRows<From, To>::run(work);
    if (has_rows && done == 0) done = AlongRows<From, To>(work).run();
  }
  one_by_one(work, done);
}

template <class From, class To = From>
void run(const ResampleJob& job) {
  const Matrix<const From> from = job.from.starts.of<const From>();
  const Matrix<To> to = job.to.starts.of<To>();
  if (job.extent.columns > 1 && to.column_stride < job.to.step) {
    return run_box<From, To>({job,
                              {from.data, from.row_stride, job.from.step, from.column_stride},
                              {to.data, to.row_stride, job.to.step, to.column_stride},
                              job.extent.rows,
                              job.extent.columns});
  }
  for (Index row = 0; row < job.extent.rows; ++row) {
    run_box<From, To>({job,
                       {from.at(row), from.column_stride, job.from.step, 1},
                       {to.at(row), to.column_stride, job.to.step, 1},
                       job.extent.columns,
                       1});
  }
}

}  // namespace

// Moving an integer as a real number of its size keeps every bit.
void perform_job(const ResampleJob& job) {
  const sc_element_type type = job.from.starts.type;
  if constexpr (!kIsScalar) {
    if (type == kBfloat16)
      return job.to.starts.type == type ? run<Bfloat16>(job) : run<Bfloat16, float>(job);
  }
  switch (element_bytes(type)) {
    case 1:
      return run<std::uint8_t>(job);
    case 2:
      return run<std::uint16_t>(job);
    case 4:
      return run<float>(job);
    default:
      return run<double>(job);
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA
