// A network with its memory and some seeded data, so that a test is a few lines.
#pragma once

#include <gtest/gtest.h>
#include <specconv/host.h>
#include <specconv/net.h>

#include <array>
#include <cmath>
#include <random>
#include <string>
#include <vector>

namespace specconv::test {

sc_layer layer(sc_layer_kind kind, const char* name = nullptr, const char* input = nullptr);
sc_layer conv(int outputs, int kernel, int padding = 0, int stride = 1);
sc_layer linear(int outputs);
sc_layer pool(sc_layer_kind kind, int kernel, int stride = 0, int padding = 0);
sc_layer dropout(double rate);
sc_layer add(const char* first, const char* second);
sc_layer named(const char* name, sc_layer layer, const char* input = nullptr);
sc_layer flagged(std::uint32_t flags, sc_layer layer);
std::vector<sc_layer> lenet5();

std::vector<sc_isa> supported_isas();

struct Spec {
  std::vector<sc_layer> layers;
  std::array<std::int64_t, 3> input = {2, 8, 6};
  std::int64_t batch = 19;  // more than a shard, and not a whole number of them
  std::int32_t schedule = SC_SCHEDULE_AUTO;
  std::int32_t mode = SC_NET_TRAINING;
  std::int32_t loss = SC_LOSS_CROSS_ENTROPY;
  std::uint32_t flags = 0;
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  sc_isa isa = supported_isas().back();
  std::int32_t threads = 2;
  std::uint64_t option_flags = 0;
  std::size_t workspace_cap_bytes = 0;
  std::int64_t frozen_layers = 0;
};

// Of four channels, after a layer called "stem" that gives so many.
std::vector<sc_layer> layers_that_keep_their_shape();
Spec long_run_of(const sc_layer& repeated);
// A stem, some of those layers, one that shrinks the image, and a linear layer.
Spec random_spec(std::mt19937& random);

template <class T>
class TestNet {
 public:
  // If planning succeeds, the weights, images and labels are random. Both types get the same ones.
  explicit TestNet(const Spec& spec);
  TestNet(const TestNet&) = delete;
  TestNet& operator=(const TestNet&) = delete;

  // Each call gets a workspace full of NaN, at an odd address, and checks the bytes after it.
  sc_status predict();
  sc_status differentiate();
  sc_status train(sc_optimizer optimizer);

  std::string message() const { return error.message; }

  sc_status planned;
  sc_error error = {};
  sc_net* net = nullptr;
  sc_net_info info = SC_NET_INFO_INIT;
  sc_batch batch = SC_BATCH_INIT;
  sc_net_result result = SC_NET_RESULT_INIT;
  sc_context context = SC_CONTEXT_INIT;
  std::vector<T> weights, images, logits, gradient, moments;
  std::vector<std::int32_t> labels;

 private:
  template <class Call>
  sc_status guarded(const Call& call);

  std::vector<unsigned char> memory_, workspace_;
};

// ‖a − b‖ / ‖b‖
template <class A, class B>
double relative_error(const std::vector<A>& a, const std::vector<B>& b) {
  EXPECT_EQ(a.size(), b.size());
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    difference += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
    norm += double{b[i]} * b[i];
  }
  return std::sqrt(difference / norm);
}

}  // namespace specconv::test
