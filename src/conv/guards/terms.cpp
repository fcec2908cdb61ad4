#include "conv/guards/terms.hpp"

#include <initializer_list>

#include "base/team.hpp"
#include "conv/elements.hpp"
#include "conv/guards/survey.hpp"

namespace specconv::conv {
namespace {

template <class T>
struct Tensor {
  const TensorLayout& layout;
  T* values;

  T* at(Index first, Index second, const Index (&place)[kAxes]) const {
    const Index* stride = layout.stride;
    return values + first * stride[0] + second * stride[1] + place[0] * stride[2] +
           place[1] * stride[3] + place[2] * stride[4];
  }
};

// Calls body(position, value) for the outliers of these channels.
template <class T, class Body>
void for_each_outlier(Tensor<const T> tensor, Range channels, T limit, const Body& body) {
  TensorLayout part = tensor.layout;
  part.size[1] = channels.size();
  const T* const first = tensor.at(0, channels.begin, {});
  for_each_element(part, {0, part.size[0]}, [&](const Position& at, Index offset) {
    if (is_outlier(first[offset], limit))
      body({at[0], channels.begin + at[1], at[2], at[3], at[4]}, first[offset]);
  });
}

// How many outliers with this many terms each take about as long as a round.
double most_outliers(const SweepPlan& plan, double terms_each) {
  constexpr double kCyclesPerTerm = 6;
  return plan.cycles * plan.schedule.workers / (kCyclesPerTerm * terms_each);
}

double image_points(const TensorLayout& layout) {
  return real(layout.size[2]) * real(layout.size[3]) * real(layout.size[4]);
}

// Calls body(index along each axis) for each point of a box.
template <class Body>
void for_each_point(const Range (&box)[kAxes], const Body& body) {
  Index at[kAxes];
  for (at[0] = box[0].begin; at[0] < box[0].end; ++at[0]) {
    for (at[1] = box[1].begin; at[1] < box[1].end; ++at[1]) {
      for (at[2] = box[2].begin; at[2] < box[2].end; ++at[2]) body(at);
    }
  }
}

template <class T>
class GradientTerms {
 public:
  explicit GradientTerms(const Run<T>& run) : run_(run) {}

  bool try_adding() const {
    double share = 0;  // of a round's time
    for (const bool is_input : {true, false}) {
      if (!has_outliers(is_input)) continue;
      const double channels = real(is_input ? outputs_ : inputs_);
      const double most = most_outliers(run_.plan, (channels + 2) * image_points(request_.weight));
      const auto [layout, values] = tensor(is_input);
      share += count_outliers(layout, values, nullptr, limit_, most) / most;
    }
    if (share > 1) return false;
    // Workers share the channels, since no two channels add to the same part of the gradient.
    for (const bool is_input : {true, false}) {
      if (!has_outliers(is_input)) continue;
      Team(run_.context, run_.plan.schedule.workers)
          .split(tensor(is_input).layout.size[1], [&](int, Range channels) {
            for_each_outlier(tensor(is_input), channels, limit_,
                             [&](const Position& at, T value) { add_terms(is_input, at, value); });
          });
    }
    return true;
  }

 private:
  bool is_source(bool is_input) const { return is_input == sweep_.is_forward(); }
  bool has_outliers(bool is_input) const {
    return run_.findings.outliers_of(is_source(is_input) ? Operand::kSource
                                                         : Operand::kCotangent) != 0;
  }
  Tensor<const T> tensor(bool is_input) const {
    return is_source(is_input)
               ? Tensor<const T>{request_.source, typed<T>(run_.tensors.source)}
               : Tensor<const T>{request_.cotangent, typed<T>(run_.tensors.cotangent)};
  }

  // A term of two outliers is added with the input's.
  void add_terms(bool is_input, const Position& at, T value) const {
    const Tensor<const T> other = tensor(!is_input);
    const Tensor<T> gradient{request_.weight_grad, run_.tensors.weight_grad};
    const Index group = at[1] / (is_input ? inputs_ : outputs_);
    const Index count = is_input ? outputs_ : inputs_;
    const Index* taps = request_.weight.size + 2;
    for_each_point({{0, taps[0]}, {0, taps[1]}, {0, taps[2]}}, [&](const Index(&tap)[kAxes]) {
      Index place[kAxes];
      for (int a = 0; a < kAxes; ++a) {
        const Axis& axis = sweep_.real_axis[a];
        const Index shift = tap[a] * axis.dilation - axis.padding;
        if (is_input && (at[2 + a] - shift) % axis.stride != 0) return;
        place[a] = is_input ? (at[2 + a] - shift) / axis.stride : at[2 + a] * axis.stride + shift;
        if (place[a] < 0 || place[a] >= other.layout.size[2 + a]) return;
      }
      const T* factors = other.at(at[0], group * count, place);
      T* sums =
          is_input ? gradient.at(group * count, at[1] % inputs_, tap) : gradient.at(at[1], 0, tap);
      for (Index i = 0; i < count; ++i) {
        const T factor = factors[i * other.layout.stride[1]];
        if (!is_input && is_outlier(factor, limit_)) continue;
        sums[i * gradient.layout.stride[is_input ? 0 : 1]] += value * factor;
      }
    });
  }

  const Run<T>& run_;
  const Request& request_ = run_.plan.request;
  const Sweep& sweep_ = request_.sweep;
  const Index inputs_ = request_.weight.size[1];  // of a group
  const Index outputs_ = request_.weight.size[0] / sweep_.groups;
  const T limit_ = outlier_limit<T>(run_.plan);
};

}  // namespace

template <class T>
bool has_few_weight_outliers(const Run<T>& first) {
  const Request& request = first.plan.request;
  const TensorLayout& outputs = request.sweep.is_forward() ? request.destination : request.source;
  const Index samples = round_up<Index>(outputs.size[0], first.plan.schedule.workers);
  const double most = most_outliers(first.plan, real(samples) * image_points(outputs));
  const T limit = outlier_limit<T>(first.plan);
  return count_outliers(request.weight, first.tensors.weight, nullptr, limit, most) <= most;
}

template <class T>
void add_weight_outliers(const Run<T>& first) {
  const Request& request = first.plan.request;
  const Sweep& sweep = request.sweep;
  const Tensor<const T> source{request.source, typed<T>(first.tensors.source)};
  const Tensor<T> destination{request.destination, typed<T>(first.tensors.destination)};
  const Tensor<const T> weights{request.weight, first.tensors.weight};
  const T limit = outlier_limit<T>(first.plan);
  const Index group_outputs = request.weight.size[0] / sweep.groups;
  const auto add_terms = [&](Index sample, const Position& at, T weight) {
    const Index output_channel = at[0];
    const Index input_channel = at[0] / group_outputs * request.weight.size[1] + at[1];
    Range box[kAxes];
    for (int a = 0; a < kAxes; ++a) box[a] = sweep.real_axis[a].outputs_of_tap(at[2 + a]);
    for_each_point(box, [&](const Index(&output)[kAxes]) {
      Index input[kAxes];
      for (int a = 0; a < kAxes; ++a) input[a] = sweep.real_axis[a].input_of(output[a], at[2 + a]);
      if (sweep.is_forward()) {
        *destination.at(sample, output_channel, output) +=
            weight * *source.at(sample, input_channel, input);
      } else {
        *destination.at(sample, input_channel, input) +=
            weight * *source.at(sample, output_channel, output);
      }
    });
  };
  Team(first.context, first.plan.schedule.workers).split(sweep.batch, [&](int, Range samples) {
    for_each_outlier(weights, {0, request.weight.size[1]}, limit, [&](const Position& at, T value) {
      for (Index sample = samples.begin; sample < samples.end; ++sample) {
        add_terms(sample, at, value);
      }
    });
  });
}

template <class T>
bool try_adding_gradient_outliers(const Run<T>& first) {
  return GradientTerms<T>(first).try_adding();
}

SPECCONV_INSTANTIATE(has_few_weight_outliers);
SPECCONV_INSTANTIATE(add_weight_outliers);
SPECCONV_INSTANTIATE(try_adding_gradient_outliers);

}  // namespace specconv::conv
