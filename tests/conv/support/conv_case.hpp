// A test case as a chain:
//   ConvCase().input(2, 3, 13, 9).kernel(64, 3, 3).padding(1).expect_matches_reference();
#pragma once

#include <utility>

#include "support/case_spec.hpp"

namespace conv_test {

class ConvCase {
 public:
  ConvCase() = default;
  explicit ConvCase(CaseSpec spec) : spec_(std::move(spec)) {}

  // Comes first, since it sets the rank.
  template <class... N>
  ConvCase& input(std::int64_t batch, std::int64_t channels, N... image) {
    spec_.shape.rank = sizeof...(image);
    spec_.shape.batch = batch;
    spec_.shape.in_channels = channels;
    return per_axis(&Axis::image, {image...});
  }

  // These take a value for each axis, or one for all.
  template <class... N>
  ConvCase& kernel(std::int64_t out_channels, N... taps) {
    spec_.shape.out_channels = out_channels;
    return per_axis(&Axis::kernel, {taps...});
  }
  template <class... N>
  ConvCase& stride(N... values) {
    return per_axis(&Axis::stride, {values...});
  }
  template <class... N>
  ConvCase& dilation(N... values) {
    return per_axis(&Axis::dilation, {values...});
  }
  template <class... N>
  ConvCase& padding_before(N... values) {
    return per_axis(&Axis::padding_before, {values...});
  }
  template <class... N>
  ConvCase& padding_after(N... values) {
    return per_axis(&Axis::padding_after, {values...});
  }
  template <class... N>
  ConvCase& padding(N... values) {
    return padding_before(values...).padding_after(values...);
  }

  ConvCase& groups(std::int64_t count) { return set(spec_.shape.groups, count); }
  ConvCase& dtype(sc_dtype type) { return set(spec_.dtype, type); }
  ConvCase& bias(bool present) { return set(spec_.bias, present); }

  // In the order of Role; the rest get Layout::kDefault.
  template <class... L>
  ConvCase& layouts(L... each) {
    return set(spec_.layouts, {each...});
  }
  ConvCase& layout(Layout all) { return layouts(all, all, all); }

  ConvCase& algorithm(sc_algorithm forced) { return set(spec_.algorithm, forced); }
  ConvCase& passes(sc_passes all) { return set(spec_.planned_passes, all).run_only(all); }
  ConvCase& run_only(sc_passes subset) { return set(spec_.passes, subset); }
  ConvCase& flags(std::uint32_t bits) { return set(spec_.flags, bits); }
  ConvCase& prepared() { return set(spec_.prepared, true); }
  ConvCase& isa(sc_isa only) { return set(spec_.isa, {only}); }
  ConvCase& features(std::uint64_t bits) { return set(spec_.features, bits); }
  ConvCase& threads(int count) { return set(spec_.threads, count); }
  ConvCase& scheduler(Scheduler kind) { return set(spec_.scheduler, kind); }
  ConvCase& caches(std::size_t l1_bytes, std::size_t l2_bytes, std::size_t l3_bytes) {
    return set(spec_.cache_bytes, {{l1_bytes, l2_bytes, l3_bytes}});
  }
  ConvCase& workspace_cap(std::size_t bytes) { return set(spec_.workspace_cap_bytes, {bytes}); }
  ConvCase& seed(std::uint64_t value) { return set(spec_.seed, value); }

  // The names appear in failures.
  ConvCase& alter(std::string name, Alteration alteration) {
    return set(spec_.alteration_name, std::move(name)).set(spec_.alteration, std::move(alteration));
  }
  ConvCase& plan_maker(std::string name, PlanMaker maker) {
    return set(spec_.plan_maker_name, std::move(name)).set(spec_.plan_maker, std::move(maker));
  }

  // Lets planning answer SC_UNSUPPORTED without failing the test.
  ConvCase& may_be_unsupported() { return set(spec_.may_be_unsupported, true); }

  const CaseSpec& spec() const { return spec_; }

  // Runs on each instruction set, and checks all that find_mismatch() does, the guards, the
  // workspace cap, and that a forced algorithm was used. Returns whether any plan was made.
  bool expect_matches_reference() const;

  // The same for each algorithm that takes the kernel, auto included.
  void expect_each_algorithm_matches_reference() const;

 private:
  template <class T>
  ConvCase& set(T& field, T value) {
    field = std::move(value);
    return *this;
  }

  ConvCase& per_axis(std::int64_t Axis::*field, const Sizes& values);

  CaseSpec spec_;
};

// Along each axis, after striding.
inline constexpr std::int64_t kMostWinogradTaps = 7;

bool takes_kernel(sc_algorithm algorithm, const ConvShape& shape);

}  // namespace conv_test
