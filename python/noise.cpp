// Dropout's noise from PyTorch's Mersenne Twister, drawn in blocks so that it vectorises.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "arguments.hpp"
#include "module.hpp"

namespace specconv::python {
namespace {

// MT19937, as Matsumoto and Nishimura define it.
constexpr int kWords = 624, kShift = 397;

// The front of what torch.get_rng_state() returns.
struct TorchState {
  std::uint64_t seed;
  std::int32_t unread_plus_one, is_seeded;
  std::uint64_t next, words[kWords];
};

class Twister {
 public:
  explicit Twister(const TorchState& state) : next_(kWords + 1 - state.unread_plus_one) {
    std::copy_n(state.words, kWords, words_);
  }

  void store(TorchState& state) const {
    std::copy_n(words_, kWords, state.words);
    state.next = next_;
    state.unread_plus_one = kWords + 1 - next_;
  }

  void draw(std::uint32_t* results, int count) {
    while (count > 0) {
      if (next_ == kWords) twist();
      const int taken = std::min(count, kWords - next_);
      results = std::transform(words_ + next_, words_ + next_ + taken, results,
                               [](std::uint32_t word) { return tempered(word); });
      next_ += taken;
      count -= taken;
    }
  }

 private:
  static std::uint32_t tempered(std::uint32_t word) {
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680;
    word ^= (word << 15) & 0xefc60000;
    return word ^ (word >> 18);
  }

  void renew(int word, int following, int far) {
    const std::uint32_t joined = (words_[word] & 0x80000000) | (words_[following] & 0x7fffffff);
    words_[word] = words_[far] ^ (joined >> 1) ^ (-(joined & 1) & 0x9908b0df);
  }

  void twist() {
    for (int i = 0; i < kWords - kShift; ++i) renew(i, i + 1, i + kShift);
    for (int i = kWords - kShift; i < kWords - 1; ++i) renew(i, i + 1, i + kShift - kWords);
    renew(kWords - 1, 0, kShift - 1);
    next_ = 0;
  }

  std::uint32_t words_[kWords];
  int next_;
};

template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// PyTorch reads two words as a fraction of 53 bits, and keeps an element if that is under `chance`.
template <class T>
void draw_noise(const Vector<std::uint8_t>& state_bytes, double chance, T kept,
                const Vector<T>& noise) {
  TorchState state{};
  if (state_bytes.size() >= sizeof state) std::memcpy(&state, state_bytes.data(), sizeof state);
  if (state.unread_plus_one < 1 || state.unread_plus_one > kWords || !(chance >= 0 && chance <= 1))
    throw nb::value_error("draw_noise needs the state of PyTorch's generator, and a probability");
  const auto bound = static_cast<std::uint64_t>(std::ceil(std::ldexp(chance, 53)));
  const auto bound_high = static_cast<std::uint32_t>(bound >> 32);
  const auto bound_low = static_cast<std::uint32_t>(bound);
  const nb::gil_scoped_release unlocked;
  Twister twister(state);
  for (std::size_t done = 0; done < noise.size(); done += kWords) {
    const std::size_t count = std::min<std::size_t>(kWords, noise.size() - done);
    std::uint32_t words[2 * kWords];
    twister.draw(words, static_cast<int>(2 * count));
    T* const block = noise.data() + done;
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint32_t high = words[2 * i] & 0x1fffff, borrow = words[2 * i + 1] < bound_low;
      block[i] = high < bound_high + borrow ? kept : 0;
    }
  }
  twister.store(state);
  std::memcpy(state_bytes.data(), &state, sizeof state);
}

template <class T>
void define_for(nb::module_& module) {
  module.def("draw_noise", &draw_noise<T>, nb::arg().noconvert(), nb::arg(), nb::arg(),
             nb::arg().noconvert());
}

}  // namespace

void define_noise(nb::module_& module) {
  define_for<float>(module);
  define_for<double>(module);
}

}  // namespace specconv::python
