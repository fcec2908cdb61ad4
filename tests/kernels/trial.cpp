#include "trial.hpp"

#include <specconv/host.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "support/guarded_buffer.hpp"

namespace specconv::kernels {
namespace {

constexpr std::size_t kGuardBytes = 256;

// The last `bytes` of a slot, and the guard before them, as poison. Slots keep their pages, since
// mapping them would take longer than a trial.
std::byte* poisoned_memory(std::size_t slot, std::size_t bytes) {
  static std::deque<conv_test::GuardedBuffer> slots;
  while (slots.size() <= slot) slots.emplace_back();
  conv_test::GuardedBuffer& buffer = slots[slot];
  if (buffer.bytes() < kGuardBytes + bytes) buffer.reset(2 * (kGuardBytes + bytes), {});
  std::byte* const data = buffer.data() + buffer.bytes() - bytes;
  std::fill(data - kGuardBytes, data + bytes, conv_test::kNanPoison);
  return data;
}

const std::byte* bytes_of(const void* memory) { return static_cast<const std::byte*>(memory); }

}  // namespace

template <class T>
Array<T>::Array(const char* name, Index size, std::size_t slot)
    : name_(name),
      size_(size),
      data_(reinterpret_cast<T*>(poisoned_memory(slot, size * sizeof(T)))),
      before_(data_, data_ + size),
      expected_(size) {}

template <class T>
void Array<T>::set(Index at, double value) {
  before_.at(at) = static_cast<T>(value);
  data_[at] = before_[at];
}

template <class T>
double Array<T>::operator[](Index at) const {
  return before_.at(at);
}

template <class T>
double Array<T>::result(Index at) const {
  return data_[at];
}

template <class T>
void Array<T>::expect(Index at, double value, double magnitude) {
  expected_.at(at) = {true, value, magnitude};
}

template <class T>
void Array<T>::add_term(Index at, double term) {
  add_term(at, term, std::abs(term));
}

template <class T>
void Array<T>::add_term(Index at, double term, double magnitude) {
  expect(at, expected_.at(at).value + term, expected_[at].magnitude + magnitude);
}

template <class T>
void Array<T>::expect_finite(Index at) {
  expect(at, 0, std::numeric_limits<T>::max());
}

template <class T>
void Array<T>::allow_anything() {
  is_scratch_ = true;
}

template <class T>
std::string Array<T>::fault() const {
  const auto is_poison = [](std::byte byte) { return byte == conv_test::kNanPoison; };
  if (!std::all_of(bytes_of(data_) - kGuardBytes, bytes_of(data_), is_poison)) {
    return std::string(name_) + " was written before its start";
  }
  for (Index at = 0; at < size_ && !is_scratch_; ++at) {
    const auto [written, value, magnitude] = expected_[at];
    const double actual = data_[at];
    const double tolerance = kRoundings * std::numeric_limits<T>::epsilon() * magnitude;
    const bool right =
        !written ? std::memcmp(bytes_of(data_ + at), bytes_of(&before_[at]), sizeof(T)) == 0
        : std::isnan(value) ? std::isnan(actual)
        : std::isinf(value) ? actual == value
                            : std::abs(actual - value) <= tolerance;
    if (right) continue;
    testing::Message message;
    message << name_ << "[" << at << "] is " << actual;
    if (!written) return (message << ", but was not to be written").GetString();
    return (message << ", not within " << tolerance << " of " << value).GetString();
  }
  return {};
}

template <class T>
Trial<T>::Trial(sc_isa set, int trial_number)
    : Random(trial_number),
      isa(set),
      number(trial_number),
      kernels(table_for<T>(set)),
      lanes(kernels.lanes),
      trace_(__FILE__, __LINE__,
             std::string(sc_isa_name(set)) + ", float" + std::to_string(8 * sizeof(T)) +
                 ", trial " + std::to_string(trial_number)) {}

template <class T>
Trial<T>::~Trial() {
  for (const Array<T>& array : arrays_) {
    if (const std::string fault = array.fault(); !fault.empty()) ADD_FAILURE() << fault;
  }
}

template <class T>
Array<T>& Trial<T>::poisoned(const char* name, Index size) {
  return arrays_.emplace_back(name, size, arrays_.size());
}

template <class T>
Array<T>& Trial<T>::random(const char* name, Index size, double low, double high) {
  Array<T>& array = poisoned(name, size);
  for (Index at = 0; at < size; ++at) array.set(at, low + (high - low) * (signed_unit() + 1) / 2);
  return array;
}

std::vector<sc_isa> isas_to_test() {
  sc_machine machine = SC_MACHINE_INIT;
  EXPECT_EQ(sc_host_machine(&machine, nullptr), SC_OK);
  if (std::getenv("SPECCONV_ISA") != nullptr) return {machine.isa};
  std::vector<sc_isa> isas;
  for (const sc_isa isa : kBuiltIsas) {
    if (sc_host_supports(isa) != 0) isas.push_back(isa);
  }
  EXPECT_FALSE(isas.empty());
  return isas;
}

template class Array<float>;
template class Array<double>;
template class Trial<float>;
template class Trial<double>;

}  // namespace specconv::kernels
