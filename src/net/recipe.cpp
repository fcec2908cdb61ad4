// What surrounds the training steps: first weights, the order of samples and the learning rate.
#include "base/checks.hpp"
#include "base/random.hpp"
#include "base/scalar.hpp"
#include "kernels/precision.hpp"
#include "net/net.hpp"

namespace specconv::net {
namespace {

template <class T>
void randomize(const sc_net& net, std::uint64_t seed, T* weights) {
  for (const Layer& layer : net.layers) {
    Random random(seed, Purpose::kWeights,
                  static_cast<std::uint64_t>(&layer - net.layers.data()) + 1);
    for (const Tensor& tensor : layer.tensors) {
      if (!tensor.is_random) continue;
      T* const values = weights + tensor.offset;
      const Index count = tensor.shape.elements();
      for (Index i = 0; i < count; ++i) {
        values[i] =
            static_cast<T>(tensor.bound > 0 ? tensor.bound * random.symmetric() : tensor.constant);
      }
      tensor.clear_unconnected(weights);
    }
  }
}

// From `from` at progress 0 to `to` at 1.
double anneal(double from, double to, double progress) {
  return to + (from - to) * (1 + cos_pi(clamped(progress, 0.0, 1.0))) / 2;
}

}  // namespace
}  // namespace specconv::net

using namespace specconv;

sc_status sc_net_randomize(const sc_net* net, uint64_t seed, void* weights, sc_error* error) {
  SPECCONV_TRY(check_not_null(net, "net", error));
  SPECCONV_TRY(check_not_null(weights, "weights", error));
  with_precision(dtype_of(net->target.type), [&]<class T>(T) {
    specconv::net::randomize(*net, seed, static_cast<T*>(weights));
  });
  return SC_OK;
}

double sc_one_cycle(int64_t step, int64_t steps) {
  constexpr double kFirst = 1.0 / 25;
  constexpr double kLast = kFirst / 1e4;
  const auto now = static_cast<double>(step);
  const double peak = 0.3 * static_cast<double>(steps) - 1;
  if (steps <= 1) return 1;
  if (now < peak && peak > 0) return net::anneal(kFirst, 1, now / peak);
  return net::anneal(1, kLast, (now - peak) / (static_cast<double>(steps - 1) - peak));
}

void sc_shuffle(uint32_t* order, uint32_t count, uint64_t seed, uint64_t epoch) {
  Random random(seed, Purpose::kShuffle, epoch);
  for (uint32_t i = 0; order != nullptr && i < count; ++i) {
    const uint32_t other = random.below(i + 1);
    order[i] = other < i ? order[other] : i;
    order[other] = i;
  }
}
