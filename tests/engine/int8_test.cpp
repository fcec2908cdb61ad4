// Quantised layers on each instruction set: the sums against a naive loop, and the rest against the
// same arithmetic in float32.
#include "../conv/support/random.hpp"
#include "host/cpu.hpp"
#include "network.hpp"

namespace specconv::test {
namespace {

using conv_test::Random;
using std::int64_t;

template <class Body>
void on_each_machine(const Body& body) {
  for (const sc_isa isa : supported_isas()) {
    for (const std::uint64_t features : {0, +SC_FEATURE_VNNI}) {
      sc_machine machine = SC_MACHINE_INIT;
      machine.isa = isa;
      machine.features = features;
      if (host::check_cpu_runs(machine, nullptr) != SC_OK) continue;
      SCOPED_TRACE(testing::Message() << sc_isa_name(isa) << ", features " << features);
      body(isa, features);
    }
  }
}

int64_t product_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1L, std::multiplies());
}

Sizes joined(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Bytes {
  sc_element_type type;
  std::vector<int> values;

  // A third of all tensors hold only the ends of their type, and some only one of those.
  static Bytes draw(Random& random, sc_element_type type, int64_t count) {
    const int least = type == SC_ELEMENT_INT8 ? -128 : 0;
    const int64_t kind = random.between(0, 8);
    Bytes bytes{type, std::vector<int>(count)};
    for (int& value : bytes.values)
      value = least + (kind < 2    ? 255 * kind
                       : kind == 2 ? random.pick({0, 255})
                                   : random.between(0, 255));
    return bytes;
  }

  void add_to(Network& network, const char* name, const Sizes& shape) const {
    auto& kept = network.graph.keep(std::vector<std::uint8_t>(values.begin(), values.end()));
    network.graph.add_constant(network.graph.make_tensor(name, type, shape, kept.data()));
  }
};

struct Layer {
  int64_t samples = 1, groups = 1, inputs = 1, outputs = 1;  // the last two of a group
  Sizes image{}, taps{}, strides{}, dilations{}, pads{};
  bool is_channels_last = true, is_prepared = true;
  int threads = 1;
  Bytes x{}, weights{}, zero{}, weight_zeros{};

  std::size_t rank() const { return image.size(); }

  void draw_numbers(Random& random, bool has_weight_zeros) {
    const auto any_type = [&] { return random.pick({SC_ELEMENT_UINT8, SC_ELEMENT_INT8}); };
    x = Bytes::draw(random, any_type(), samples * groups * inputs * product_of(image));
    weights = Bytes::draw(random, any_type(), groups * outputs * inputs * product_of(taps));
    zero = Bytes::draw(random, x.type, 1);
    weight_zeros = Bytes::draw(random, weights.type, groups * outputs);
    if (!has_weight_zeros)
      std::ranges::fill(weight_zeros.values, weights.type == SC_ELEMENT_INT8 ? 0 : 128);
    is_prepared = !random.one_in(4);
    threads = random.pick({1, 2, 5});
  }

  int64_t results_along(std::size_t a) const {
    return (image[a] + pads[a] + pads[rank() + a] - (taps[a] - 1) * dilations[a] - 1) / strides[a] +
           1;
  }

  // The pixel that a result's tap meets, or -1 for padding.
  int64_t pixel_of(int64_t result, int64_t tap) const {
    int64_t pixel = 0, step = 1;
    for (std::size_t a = rank(); a-- > 0;
         result /= results_along(a), tap /= taps[a], step *= image[a]) {
      const int64_t at =
          result % results_along(a) * strides[a] + tap % taps[a] * dilations[a] - pads[a];
      if (at < 0 || at >= image[a]) return -1;
      pixel += at * step;
    }
    return pixel;
  }

  std::vector<int> naive_sums() const {
    int64_t results = 1;
    for (std::size_t a = 0; a < rank(); ++a) results *= results_along(a);
    const int64_t pixels = product_of(image), window = product_of(taps), columns = groups * outputs;
    const int64_t channel_stride = is_channels_last ? 1 : pixels;
    std::vector<int> sums(samples * columns * results);
    for (int64_t i = 0; i < results * window; ++i) {
      const int64_t pixel = pixel_of(i / window, i % window);
      for (int64_t line = 0; pixel >= 0 && line < samples * columns; ++line) {
        const int64_t column = line % columns;
        const int* const from = &x.values[line / columns * groups * inputs * pixels +
                                          column / outputs * inputs * channel_stride +
                                          pixel * (is_channels_last ? groups * inputs : 1)];
        const int* const filter = &weights.values[column * inputs * window + i % window];
        const int own_zero = zero.values[0], weight_zero = weight_zeros.values[column];
        int& sum = sums[line * results + i / window];
        for (int64_t c = 0; c < inputs; ++c)
          sum += (from[c * channel_stride] - own_zero) * (filter[c * window] - weight_zero);
      }
    }
    return sums;
  }

  void expect_naive_sums(sc_algorithm algorithm) const {
    const std::vector<int> expected = naive_sums();
    const int64_t channels = groups * inputs;
    Sizes order(2 + rank());
    std::iota(order.begin(), order.end(), 0);
    if (is_channels_last) std::rotate(order.begin() + 1, order.end() - 1, order.end());
    on_each_machine([&](sc_isa isa, std::uint64_t features) {
      Network network(is_channels_last ? joined(joined({samples}, image), {channels})
                                       : joined({samples, channels}, image));
      network.machine.features = features, network.machine.threads = threads;
      network.algorithm = algorithm;
      if (!is_prepared) network.prepared_cap_bytes = 0;
      weights.add_to(network, "w", joined({groups * outputs, inputs}, taps));
      zero.add_to(network, "zero", {});
      weight_zeros.add_to(network, "zeros", {groups * outputs});
      network.graph.add_node("Cast", "", {"x"}, {"bytes"}, {{"to", Sizes{x.type}}});
      network.graph.add_node("Transpose", "", {"bytes"}, {"image"}, {{"perm", order}});
      network.graph.add_node("ConvInteger", "", {"image", "w", "zero", "zeros"}, {"y"},
                             {{"group", Sizes{groups}},
                              {"strides", strides},
                              {"dilations", dilations},
                              {"pads", pads}});
      const Floats y = network.run(Floats(x.values.begin(), x.values.end()), isa);
      EXPECT_TRUE(std::ranges::equal(y, expected, {},
                                     [](float bits) { return __builtin_bit_cast(int, bits); }));
      sc_graph_step step = SC_GRAPH_STEP_INIT;
      ASSERT_EQ(sc_graph_describe_step(network.plan, 1, &step, nullptr), SC_OK);
      EXPECT_EQ(step.algorithm, isa == SC_ISA_SCALAR ? SC_ALGORITHM_DIRECT : algorithm);
    });
  }
};

TEST(Int8, DirectSumsAreThoseOfANaiveLoop) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Layer layer{random.between(1, 2)};
    if (random.one_in(3)) {
      layer.groups = random.pick<int64_t>({16, 64, random.between(2, 90)});
    } else {
      layer.groups = random.pick({1, 1, 1, 3});
      layer.inputs = random.pick<int64_t>({3, 8, 16, random.between(1, 21)});
      layer.outputs = random.pick<int64_t>({16, random.between(1, 9), random.between(1, 90)});
    }
    const int64_t rank = random.pick({1, 2, 2, 2, 3});
    const bool is_padded = !random.one_in(3);
    layer.pads.resize(2 * rank);
    for (int64_t& pad : layer.pads) pad = is_padded ? random.between(0, 3) : 0;
    for (int64_t a = 0; a < rank; ++a) {
      layer.taps.push_back(random.pick<int64_t>({1, 2, 3, rank < 3 ? 5 : 1}));
      layer.strides.push_back(random.pick({1, 1, 2, 3}));
      layer.dilations.push_back(random.pick({1, 1, 2, 7}));
      const int64_t room =
          (layer.taps[a] - 1) * layer.dilations[a] - layer.pads[a] - layer.pads[rank + a];
      layer.image.push_back(std::max(room, 0L) + random.between(1, rank == 1   ? 300
                                                                   : rank == 2 ? 12
                                                                               : 3));
    }
    layer.is_channels_last = !random.one_in(3);
    layer.draw_numbers(random, random.one_in(3));
    layer.expect_naive_sums(SC_ALGORITHM_DIRECT);
  }
}

TEST(Int8, LargeImagesAreCutIntoBlocks) {
  Random random(0);
  for (const Sizes& image : {Sizes{2, 1100}, Sizes{70, 40}}) {
    for (const int64_t groups : {1, 12}) {
      Layer layer{1,      groups, 12 / groups, groups > 1 ? 1 : 3, image,
                  {3, 3}, {1, 1}, {1, 1},      {1, 1, 1, 1}};
      layer.draw_numbers(random, false);
      layer.expect_naive_sums(SC_ALGORITHM_DIRECT);
    }
  }
}

Layer tiled_layer(Random& random, int64_t inputs, int64_t outputs, int64_t most_pixels) {
  const auto pad = [&] { return random.between(0, 2); };
  Layer layer{random.between(1, 3),
              1,
              inputs,
              outputs,
              {random.between(3, most_pixels), random.between(3, most_pixels)},
              {3, 3},
              {1, 1},
              {1, 1},
              {pad(), pad(), pad(), pad()}};
  layer.draw_numbers(random, false);
  return layer;
}

TEST(Int8, WinogradsSumsAreThoseOfANaiveLoop) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const bool is_deep = seed % 4 == 0;
    const int64_t inputs = is_deep ? random.between(220, 470) : random.between(2, 40);
    const int64_t outputs = random.between(1, is_deep ? 9 : 80);
    tiled_layer(random, inputs, outputs, is_deep ? 7 : 18).expect_naive_sums(SC_ALGORITHM_WINOGRAD);
  }
}

// With these weights, 227 channels are the most that one inverse transform can take.
TEST(Int8, WinogradHoldsTheLargestSums) {
  Random random(0);
  for (const int64_t inputs : {227, 228, 448}) {
    for (const int end : {0, 255}) {
      Layer layer = tiled_layer(random, inputs, 2, 5);
      layer.x.type = layer.zero.type = layer.weights.type = layer.weight_zeros.type =
          SC_ELEMENT_UINT8;
      std::ranges::fill(layer.x.values, end);
      std::ranges::fill(layer.weights.values, 0);
      layer.zero.values = {255 - end}, layer.weight_zeros.values = {128, 128};
      layer.expect_naive_sums(SC_ALGORITHM_WINOGRAD);
    }
  }
}

// A network whose every value float32 holds exactly, since all scales are powers of two. Without
// pairs, it spells out their arithmetic.
class Rounded {
 public:
  using Name = std::string;

  Rounded(const Sizes& shape, std::uint64_t seed, bool has_pairs)
      : network(shape), random_(seed), has_pairs_(has_pairs) {}

  Name add(const char* op, const std::vector<Name>& inputs,
           const std::vector<host::OwnedGraph::Attribute>& attributes = {}) {
    const Name output = new_name();
    network.graph.add_node(op, "", inputs, {output}, attributes);
    return output;
  }

  Name reals(const Sizes& shape, Floats values) {
    const Name name = new_name();
    network.add_constant(name.c_str(), shape, std::move(values));
    return name;
  }

  Name round(const Name& x, float step) {
    const bool is_signed = random_.one_in(2);
    const int least = is_signed ? -128 : 0, zero = least + random_.between(90, 160);
    const Name scale = reals({}, {step});
    if (!has_pairs_) {
      const Name low = reals({}, {float(least - zero)}),
                 high = reals({}, {float(least + 255 - zero)});
      return add("Mul", {add("Clip", {add("Round", {add("Div", {x, scale})}), low, high}), scale});
    }
    const Name point = bytes({is_signed ? SC_ELEMENT_INT8 : SC_ELEMENT_UINT8, {zero}}, {});
    return add("DequantizeLinear", {add("QuantizeLinear", {x, scale, point}), scale, point});
  }

  Name weights(const Sizes& shape, int64_t axis) {
    Floats scales(shape[axis]);
    for (float& scale : scales) scale = random_.pick({0x1p-8F, 0x1p-9F});
    Bytes whole{SC_ELEMENT_INT8, std::vector<int>(product_of(shape))};
    for (int& value : whole.values) value = random_.between(-128, 127);
    if (has_pairs_)
      return add("DequantizeLinear", {bytes(whole, shape), reals({shape[axis]}, scales)},
                 {{"axis", Sizes{axis}}});
    Sizes along(shape.size(), 1);
    along[axis] = shape[axis];
    return add("Mul", {reals(shape, Floats(whole.values.begin(), whole.values.end())),
                       reals(along, scales)});
  }

  // Some are whole numbers of the sums' steps, and some are not.
  Name bias(int64_t count) {
    Floats values(count);
    for (float& value : values) value = random_.between(-9000, 9000) * 0x1p-14F;
    return reals({count}, values);
  }

  Network network;

 private:
  Name new_name() { return std::to_string(count_++); }

  Name bytes(const Bytes& given, const Sizes& shape) {
    const Name name = new_name();
    given.add_to(network, name.c_str(), shape);
    return name;
  }

  Random random_;
  bool has_pairs_;
  int count_ = 0;
};

void add_layers(Rounded& net, int64_t channels) {
  using Name = Rounded::Name;
  const Sizes ones(4, 1), twos{2, 2};
  const Name stem = net.add(
      "Conv", {net.round("x", 0x1p-5F), net.weights({channels, 3, 3, 3}, 0), net.bias(channels)},
      {{"pads", ones}});
  const Name top = net.round(net.add("Relu", {stem}), 0x1p-5F);
  const Name pooled = net.round(
      net.add("MaxPool", {top}, {{"kernel_shape", Sizes{3, 3}}, {"strides", twos}, {"pads", ones}}),
      0x1p-5F);
  Name x = net.add("Conv", {pooled, net.weights({channels, 1, 3, 3}, 0)},
                   {{"pads", ones}, {"group", Sizes{channels}}});
  x = net.round(net.add("LeakyRelu", {net.round(x, 0x1p-5F)}, {{"alpha", std::vector{0.25}}}),
                0x1p-6F);
  x = net.round(net.add("Relu", {net.add("Add", {x, pooled})}), 0x1p-4F);
  x = net.round(net.add("Mul", {x, net.round(net.add("GlobalMaxPool", {x}), 0x1p-4F)}), 0x1p-2F);
  x = net.add("ConvTranspose", {x, net.weights({channels, 5, 2, 2}, 1), net.bias(5)},
              {{"strides", twos}});
  x = net.round(net.add("Concat", {net.round(x, 0x1p-1F), top}, {{"axis", Sizes{1}}}), 0x1p-3F);
  x = net.add("Transpose", {x}, {{"perm", Sizes{0, 2, 3, 1}}});
  x = net.add("Add", {net.add("MatMul", {x, net.weights({channels + 5, 7}, 1)}), net.bias(7)});
  net.network.graph.add_node("Identity", "", {x}, {"y"});
}

TEST(Int8, FusedLayersGiveTheBitsOfTheirDefinitions) {
  for (const int64_t channels : {1, 16, 37, 72}) {
    SCOPED_TRACE(channels);
    const Sizes shape{2, 3, 10, 18};
    const Floats x = random_floats(shape);
    Rounded plain(shape, channels, false);
    add_layers(plain, channels);
    plain.network.algorithm = SC_ALGORITHM_DIRECT;
    const Floats expected = plain.network.run(x);
    on_each_machine([&](sc_isa isa, std::uint64_t features) {
      Rounded paired(shape, channels, true);
      add_layers(paired, channels);
      paired.network.machine.features = features;
      EXPECT_TRUE(paired.network.run(x, isa) == expected);
    });
  }
}

TEST(Int8, IsNeverOblivious) {
  Rounded net({4}, 0, true);
  net.network.graph.add_node("Identity", "", {net.round("x", 1)}, {"y"});
  net.network.flags = SC_GRAPH_OBLIVIOUS;
  EXPECT_EQ(net.network.init(), SC_UNSUPPORTED);
}

}  // namespace
}  // namespace specconv::test
