// The kernels for other types than float32, on each instruction set.
#include <algorithm>
#include <cmath>

#include "network.hpp"

namespace specconv::test {
namespace {

class TypedKernels : public testing::TestWithParam<sc_isa> {};

const Sizes kMatrices[] = {{1, 1}, {3, 300}, {300, 3}, {37, 70}};

void add_cast(Network& network, const char* from, const char* to, sc_element_type type) {
  network.graph.add_node("Cast", "", {from}, {to}, {{"to", Sizes{type}}});
}

TEST_P(TypedKernels, EveryTypeHoldsSmallNumbersThroughATranspose) {
  for (const sc_element_type type :
       {SC_ELEMENT_UINT8, SC_ELEMENT_INT8, SC_ELEMENT_INT32, SC_ELEMENT_INT64, SC_ELEMENT_FLOAT16,
        SC_ELEMENT_BFLOAT16, SC_ELEMENT_FLOAT64}) {
    for (const Sizes& shape : kMatrices) {
      Network network(shape);
      add_cast(network, "x", "typed", type);
      network.graph.add_node("Transpose", "", {"typed"}, {"turned"});
      network.graph.add_node("Flatten", "", {"turned"}, {"copied"}, {{"axis", Sizes{0}}});
      add_cast(network, "copied", "y", SC_ELEMENT_FLOAT32);
      Floats x = random_floats(shape), expected(x.size());
      for (std::int64_t i = 0; i < std::ssize(x); ++i)
        expected[i % shape[1] * shape[0] + i / shape[1]] = x[i] = std::round(std::abs(x[i]) * 20);
      EXPECT_EQ(network.run(x, GetParam()), expected) << type;
    }
  }
}

TEST_P(TypedKernels, ArgMaxFindsWhatGatherThenReads) {
  for (const Sizes& shape : kMatrices) {
    Network network(shape);
    network.graph.add_node("ArgMax", "", {"x"}, {"places"}, {{"axis", Sizes{1}}});
    network.graph.add_node("GatherElements", "", {"x", "places"}, {"y"}, {{"axis", Sizes{1}}});
    const Floats x = random_floats(shape);
    Floats expected;
    for (auto row = x.begin(); row != x.end(); row += shape[1])
      expected.push_back(*std::max_element(row, row + shape[1]));
    EXPECT_EQ(network.run(x, GetParam()), expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, TypedKernels, testing::ValuesIn(supported_isas()));

}  // namespace
}  // namespace specconv::test
