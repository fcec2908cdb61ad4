#include "ops/primitives/recurrence.hpp"

#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

using enum Recurrence::Input;
using enum Recurrence::Output;

struct Sizes {
  Index steps, samples, directions, units, gates;
  Index pitch;  // of a row of units in the scratch: whole lines, so that no two workers share one

  explicit Sizes(const Node& node)
      : steps(static_cast<Index>(node.output().shape[0])),
        samples(static_cast<Index>(node.output().shape[1])),
        directions(static_cast<Index>(node.output().shape[2])),
        units(static_cast<Index>(node.output().shape[3])),
        gates(node.attributes<Recurrence>().gates()),
        pitch(round_up(units, kLineUnits)) {}

  static constexpr Index kLineUnits = kCacheLineBytes / sizeof(float);

  // Each sample has two states that take turns, its memory, and a product for each gate.
  enum Row { kStateRows, kMemoryRow = 2, kProductRows };
  // An odd number of lines, so that neighbouring samples use different sets of the cache.
  Index sample_elements() const { return (kProductRows + gates) * pitch | kLineUnits; }
  // Of one step, in elements that would take as long to copy.
  std::int64_t work_of(Index count) const {
    return std::int64_t{count} * sample_elements() * (pitch / kLineUnits);
  }
  std::int64_t lengths_bytes() const { return whole_lines(samples * std::int64_t{sizeof(Index)}); }
};

// Kernels read rows whose elements lie side by side. Any other input is copied to the scratch.
std::int64_t copy_bytes(const Node& node, int input) {
  if (!node.has_input(input)) return 0;
  const Value& value = node.input(input);
  const int last = value.shape.rank - 1;
  return value.shape[last] > 1 && value.place.strides[last] != 1 ? whole_lines(value.bytes()) : 0;
}

std::int64_t copy_bytes_before(const Node& node, int end) {
  std::int64_t bytes = 0;
  for (int input = 0; input < end; ++input) bytes += copy_bytes(node, input);
  return bytes;
}

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  if (target.oblivious) {
    return node.label.failure(error, SC_UNSUPPORTED)
           << "a recurrent layer cannot run in oblivious mode";
  }
  const Sizes sizes(node);
  needs.scratch_bytes = copy_bytes_before(node, kLengths) + sizes.lengths_bytes() +
                        std::int64_t{sizes.directions} * sizes.samples * sizes.sample_elements() *
                            element_bytes(target.type);
  return SC_OK;
}

template <class T>
class Recurrer {
 public:
  Recurrer(const Node& node, const Frame& frame) : node_(node), frame_(frame) {}

  // Directions and samples need nothing from each other, so workers that take those never wait.
  // Sharing each step costs a barrier, but gives each worker a part of the weights to keep in its
  // cache.
  void run() const {
    if (!read_lengths()) return;
    // Reading a weight takes as long as using it for so many samples.
    constexpr Index kSamplesInRead = 4;
    // About two microseconds' worth, which is what a barrier takes.
    constexpr std::int64_t kReadsWorthSharing = 1 << 17;
    const std::int64_t weights = std::int64_t{sizes_.gates} * sizes_.units * sizes_.units;
    const Index reads = ceil_div(sizes_.samples, kSamplesInRead);
    const std::int64_t step_reads = weights * reads * sizes_.directions;
    const int workers = step_reads >= kReadsWorthSharing / (sizes_.steps + 1) ? frame_.workers : 1;
    const bool overflows_cache =
        std::uint64_t{2} * weights * sizeof(T) > frame_.target.machine.l2_bytes;
    // A sample's directions lie side by side, so with enough samples one worker takes both.
    const bool keeps_both = !overflows_cache && reads >= 2 * Index{workers};
    const Index groups =
        lesser(ceil_div<Index>(workers, keeps_both ? 1 : sizes_.directions), reads);
    const Team team(frame_.context, workers);
    if (step_reads >= kReadsWorthSharing &&
        (groups * sizes_.directions < workers || (groups > 1 && overflows_cache))) {
      return run_steps({0, sizes_.directions}, {0, sizes_.samples}, team);
    }
    team.split(sizes_.directions * groups, [&](int worker, Range tasks) {
      for (Index task = tasks.begin; task < tasks.end; ++task) {
        const Index direction = task % sizes_.directions;
        run_steps({direction, direction + 1},
                  share_of(sizes_.samples, task / sizes_.directions, groups), Team::alone(worker));
      }
    });
  }

 private:
  // What one worker does in one step.
  struct Part {
    Index step, direction;
    Range samples, units;
  };
  using Step = typename kernels::RecurrentKernels<T>::Step;

  Tensor with_dense_rows(int input) const {
    if (!node_.has_input(input)) return {};
    const Value& value = node_.input(input);
    const Tensor given = tensor_of(frame_, value);
    if (copy_bytes(node_, input) == 0) return given;
    const Tensor copy{frame_.scratch() + copy_bytes_before(node_, input),
                      dense_strides(value.shape), value.type};
    run_copy(frame_, value.shape, given, copy);
    return copy;
  }

  // Null for a tensor that is absent.
  static T* element_of(const Tensor& tensor, Index i, Index j = 0, Index k = 0) {
    if (tensor.data == nullptr) return nullptr;
    const Strides& strides = tensor.strides;
    return reinterpret_cast<T*>(tensor.data) + i * strides[0] + j * strides[1] + k * strides[2];
  }

  T* row_of(Index direction, Index sample, Index row) const {
    return rows_ + (direction * sizes_.samples + sample) * sizes_.sample_elements() +
           row * sizes_.pitch;
  }

  // They are read once, so a caller that changes them meanwhile cannot get past the check.
  bool read_lengths() const {
    for (Index s = 0; s < sizes_.samples; ++s) {
      lengths_[s] = sizes_.steps;
      if (!node_.has_input(kLengths)) continue;
      const Tensor given = tensor_of(frame_, node_.input(kLengths)).moved(0, s);
      lengths_[s] = *reinterpret_cast<const std::int32_t*>(given.data);
      if (lengths_[s] >= 0 && lengths_[s] <= sizes_.steps) continue;
      frame_.report(node_) << "sequence_lens has " << lengths_[s] << " for sample " << s
                           << ", but must be from 0 to the input's " << sizes_.steps << " steps";
      return false;
    }
    return true;
  }

  void run_steps(Range directions, Range samples, const Team& team) const {
    const auto for_each_sequence = [&](const auto& body) {
      for (Index d = directions.begin; d < directions.end; ++d) {
        for (Index s = samples.begin; s < samples.end; ++s) body(d, s);
      }
    };
    for_each_sequence([&](Index d, Index s) { start(d, s); });
    Index longest = 0;
    for (Index s = samples.begin; s < samples.end; ++s) longest = greater(longest, lengths_[s]);
    StopCheck check(frame_.context);
    const Range all_gates{0, sizes_.gates}, last_gate{sizes_.gates - 1, sizes_.gates};
    for (Index step = 0; step < longest; ++step) {
      if (check.stops_before(sizes_.work_of(samples.size()))) return;
      const auto share = [&](Range gates, Index state_row, Step kernel) {
        for_each_part(step, directions, samples, team, [&](const Part& part) {
          multiply(part, gates, state_row);
          update(part, kernel);
        });
      };
      if (how_.is_lstm || how_.cells[0].resets_product) {
        share(all_gates, step % 2, how_.is_lstm ? kernels_.lstm : kernels_.gru);
      } else {  // the last gate's product needs every unit's reset gate
        share({0, last_gate.begin}, step % 2, kernels_.reset_gru);
        share(last_gate, Sizes::kMemoryRow, kernels_.gru);
      }
    }
    for_each_sequence([&](Index d, Index s) { finish(d, s); });
  }

  // Workers share the directions' units. Each takes as many samples at once as stay in its cache.
  template <class Body>
  void for_each_part(Index step, Range directions, Range samples, const Team& team,
                     const Body& body) const {
    constexpr Index kMostSamples = 32, kLine = Sizes::kLineUnits;
    const Index lines = sizes_.pitch / kLine;
    team.split(directions.size() * lines, [&](int, Range own) {
      StopCheck check(frame_.context);
      for (Index i = 0; i < directions.size(); ++i) {
        const Range units{greater<Index>(own.begin - i * lines, 0) * kLine,
                          lesser((own.end - i * lines) * kLine, sizes_.units)};
        for (Index s = samples.begin; s < samples.end && units.size() > 0; s += kMostSamples) {
          const Range few{s, lesser(s + kMostSamples, samples.end)};
          if (check.stops_before(sizes_.work_of(few.size()))) return;
          body(Part{step, directions.begin + i, few, units});
        }
      }
    });
  }

  void start(Index direction, Index sample) const {
    const auto load = [&](int input, T* row) {
      const Tensor given =
          node_.has_input(input) ? tensor_of(frame_, node_.input(input)) : Tensor{};
      const T* const first = element_of(given, direction, sample);
      for (Index i = 0; i < sizes_.units; ++i)
        row[i] = first != nullptr ? first[i * given.strides[2]] : 0;
    };
    load(kState, row_of(direction, sample, Sizes::kStateRows));
    load(kMemory, row_of(direction, sample, Sizes::kMemoryRow));
  }

  void multiply(const Part& part, Range gates, Index state_row) const {
    const Index stride = sizes_.sample_elements(), first = part.samples.begin;
    for (Index i = 0; i < gates.size(); ++i) {
      // Every other step goes backward, to start with the weights that are still in the cache.
      const Index gate = part.step % 2 == 0 ? gates.begin + i : gates.end - 1 - i;
      const Index unit = gate * sizes_.units + part.units.begin;
      kernels_.multiply({part.samples.size(), part.units.size(), sizes_.units,
                         row_of(part.direction, first, state_row), stride,
                         element_of(weights_, part.direction, unit),
                         static_cast<Index>(weights_.strides[1]),
                         row_of(part.direction, first, Sizes::kProductRows) + unit, stride});
    }
  }

  void update(const Part& part, Step kernel) const {
    const auto& [step, direction, samples, units] = part;
    const bool is_reversed = direction == 1 || how_.direction == Recurrence::kReverse;
    for (Index s = samples.begin; s < samples.end; ++s) {
      const Index length = lengths_[s], time = is_reversed ? length - 1 - step : step;
      if (step >= length) continue;
      kernel(how_.cells[direction],
             {units, sizes_.units, element_of(from_input_, time, s, direction),
              row_of(direction, s, Sizes::kProductRows), element_of(bias_, direction),
              element_of(peepholes_, direction), row_of(direction, s, step % 2),
              row_of(direction, s, Sizes::kMemoryRow), row_of(direction, s, (step + 1) % 2),
              element_of(states_, time, s, direction)});
    }
  }

  // An empty sequence ends in zeros, as in ONNX Runtime.
  void finish(Index direction, Index sample) const {
    const Index length = lengths_[sample], bytes = sizes_.units * Index{sizeof(T)};
    const auto store = [&](int output, Index row) {
      T* const to = element_of(tensor_of(frame_, node_.output(output)), direction, sample);
      length > 0 ? __builtin_memcpy(to, row_of(direction, sample, row), bytes)
                 : __builtin_memset(to, 0, bytes);
    };
    store(kLastState, length % 2);
    if (how_.is_lstm) store(kLastMemory, Sizes::kMemoryRow);
    for (Index time = length; time < sizes_.steps; ++time)
      __builtin_memset(element_of(states_, time, sample, direction), 0, bytes);
  }

  const Node& node_;
  const Frame& frame_;
  const Recurrence& how_ = node_.attributes<Recurrence>();
  const Sizes sizes_{node_};
  const kernels::RecurrentKernels<T>& kernels_ =
      kernels::recurrent_kernels_for<T>(frame_.target.machine.isa);
  const Tensor from_input_ = with_dense_rows(kFromInput), weights_ = with_dense_rows(kWeights);
  const Tensor bias_ = with_dense_rows(kBias), peepholes_ = with_dense_rows(kPeepholes);
  const Tensor states_ = tensor_of(frame_, node_.output(kStates));
  std::byte* const after_copies_ = frame_.scratch() + copy_bytes_before(node_, kLengths);
  Index* const lengths_ = reinterpret_cast<Index*>(after_copies_);
  T* const rows_ = reinterpret_cast<T*>(after_copies_ + sizes_.lengths_bytes());
};

void run(const Node& node, const Frame& frame) {
  frame.target.type == SC_ELEMENT_FLOAT64 ? Recurrer<double>(node, frame).run()
                                          : Recurrer<float>(node, frame).run();
}

}  // namespace

constexpr Operator kRecurrence{
    .name = "Recurrence",
    .inputs = kInputs,
    .attribute_bytes = sizeof(Recurrence),
    .plan = plan,
    .request = [](const Node& node) { want_fastest(node.input(kFromInput), 3); },
    .place =
        [](const Node& node) {
          for (Value& output : node.outputs) give_own_memory(output, kAnyAxis);
        },
    .run = run,
};

}  // namespace specconv::ops
