// A trial is one call of a kernel, on seeded arguments, in one precision and instruction set.
//
//   run_trials(20, []<class T>(Trial<T>& t) {
//     auto& out = t.poisoned("out", 2);
//     const std::uint8_t bytes[] = {0, 51};
//     t.kernels.training.widen_bytes(bytes, out.data(), 2);
//     for (Index i = 0; i < 2; ++i) out.add_term(i, bytes[i] / 255.0);
//   });
//
// When it ends, every element of every array must be as expected. One for which nothing was
// expected must have kept its bits.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <limits>
#include <string>
#include <vector>

#include "kernels/table.hpp"
#include "support/random.hpp"

namespace specconv::kernels {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ReLU, which lets NaN through.
inline double rectified(double x) { return x <= 0 ? 0 : x; }

// Guard values come before its first element, and an unreadable page after its last.
template <class T>
class Array {
 public:
  // Arrays that exist at the same time need different slots of memory.
  Array(const char* name, Index size, std::size_t slot);

  T* data() const { return data_; }
  Index size() const { return size_; }

  void set(Index at, double value);
  double operator[](Index at) const;  // as it was set, even after the kernel has written there
  double result(Index at) const;

  // A result may be off by kRoundings * epsilon * magnitude. NaN expects NaN.
  static constexpr double kRoundings = 8;
  void expect(Index at, double value, double magnitude = 0);
  // Expects the sum of the terms, whose magnitudes add up too.
  void add_term(Index at, double term);
  void add_term(Index at, double term, double magnitude);
  void expect_finite(Index at);
  void allow_anything();

  // Empty, or else what is wrong with the first wrong element.
  std::string fault() const;

 private:
  struct Expectation {
    bool written = false;
    double value = 0;
    double magnitude = 0;
  };

  const char* name_;
  Index size_;
  T* data_;
  std::vector<T> before_;
  std::vector<Expectation> expected_;
  bool is_scratch_ = false;
};

template <class T>
class Trial : public conv_test::Random {
 public:
  Trial(sc_isa set, int trial_number);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();  // checks the arrays

  Array<T>& poisoned(const char* name, Index size);  // with NaN
  Array<T>& random(const char* name, Index size, double low = -1, double high = 1);

  const sc_isa isa;
  const int number;
  const Table<T> kernels;
  const Index lanes;

 private:
  testing::ScopedTrace trace_;
  std::deque<Array<T>> arrays_;
};

// With the trial's number as a length, so many go from none to past two of the widest vectors.
inline constexpr int kEveryLength = 2 * kMaxLanes + 4;

// Each that this CPU has, or the one that SPECCONV_ISA names.
std::vector<sc_isa> isas_to_test();

// Stops at the first trial that fails.
template <class Body>
void run_trials(int count, const Body& body) {
  for (const sc_isa isa : isas_to_test()) {
    for (int number = 0; number < count && !testing::Test::HasFailure(); ++number) {
      {
        Trial<float> trial(isa, number);
        body(trial);
      }
      Trial<double> trial(isa, number);
      body(trial);
    }
  }
}

}  // namespace specconv::kernels
