// TransferKernels, of kernels/staging.hpp.
#include <array>
#include <utility>

#include "random_epilogue.hpp"

namespace specconv::kernels {
namespace {

using conv_test::Random;

constexpr int kLaneAxis = kBoxAxes;
constexpr int kRowAxis = kBoxAxes - 1;
using Axes = std::array<Index, kBoxAxes + 1>;

// Strides under which no two points meet. Mostly the row is innermost, as in a real tensor.
Axes random_strides(Random& random, const Axes& extent, Index step, int innermost) {
  std::array<int, kBoxAxes + 1> order = {3, 2, 1, 0, kLaneAxis};
  if (random.one_in(4)) std::swap(order[random.between(0, 3)], order[random.between(0, 3)]);
  if (innermost == kLaneAxis) order = {kLaneAxis, order[0], order[1], order[2], order[3]};
  Axes strides{};
  for (const int axis : order) {
    strides[axis] = step;
    step = step * extent[axis] + (random.one_in(4) ? 1 : 0);
  }
  return strides;
}

Box random_box(Random& random, const Axes& extent) {
  Box box;
  for (int a = 0; a < kBoxAxes; ++a) {
    box.axis[a] = {0, extent[a]};
    if (!random.one_in(a == kRowAxis ? 2 : 5)) continue;
    box.axis[a].begin = random.between(0, extent[a] / 2);
    box.axis[a].end = random.between(box.axis[a].begin + (random.one_in(4) ? 0 : 1), extent[a]);
  }
  return box;
}

// A random transfer, and each element that it is to move.
struct Route {
  struct Element {
    Index in_memory, in_buffer, lane;
    bool valid;
  };

  Route(Random& random, Index vector_lanes, int longest_step) : lanes(vector_lanes) {
    transfer.lanes = static_cast<int>(random.one_in(2) ? lanes : random.between(1, lanes));
    transfer.uniform = !random.one_in(3);
    Axes extent = {1, 1, 1, random.between(1, 2 * lanes + 3), transfer.lanes};
    for (int i = 0; i < 2; ++i) extent[random.between(0, 2)] = random.between(1, 2);
    const Index step = random.one_in(2) ? 1 : random.between(1, longest_step + 1);
    Axes in_memory = random_strides(random, extent, step, random.one_in(4) ? kLaneAxis : kRowAxis);
    if (random.one_in(6)) in_memory[random.between(0, kLaneAxis)] *= -1;
    extent[kLaneAxis] = lanes;
    const Axes in_buffer = random_strides(random, extent, 1, kLaneAxis);
    for (int a = 0; a < kBoxAxes; ++a) {
      transfer.extent[a] = extent[a];
      transfer.memory_stride[a] = in_memory[a];
      transfer.buffer_stride[a] = in_buffer[a];
    }
    for (int lane = 0; lane < transfer.lanes; ++lane) {
      transfer.offset[lane] = lane * in_memory[kLaneAxis];
      if (lane == 0 || !transfer.uniform) transfer.valid[lane] = random_box(random, extent);
    }
    list_elements();
    fit_memory();
  }

  void list_elements() {
    const Index* extent = transfer.extent;
    for (Index point = 0; point < extent[0] * extent[1] * extent[2] * extent[3]; ++point) {
      for (Index lane = 0; lane < lanes; ++lane) {
        Element element{transfer.offset[lane], lane, lane, lane < transfer.lanes};
        const Box& valid = transfer.valid[transfer.uniform ? 0 : lane];
        for (Index a = 0, rest = point; a < kBoxAxes; rest /= extent[a++]) {
          const Index p = rest % extent[a];
          element.in_memory += p * transfer.memory_stride[a];
          element.in_buffer += p * transfer.buffer_stride[a];
          element.valid = element.valid && valid.axis[a].contains(p);
        }
        elements.push_back(element);
        buffer_size = greater(buffer_size, element.in_buffer + 1);
      }
    }
  }

  // Memory spans the valid points and no more, so padding may lie outside it.
  void fit_memory() {
    Index first = std::numeric_limits<Index>::max();
    for (const Element& element : elements) {
      if (element.valid) first = lesser(first, element.in_memory);
    }
    for (Element& element : elements) {
      if (!element.valid) continue;
      element.in_memory -= first;
      memory_size = greater(memory_size, element.in_memory + 1);
    }
    for (int lane = 0; lane < transfer.lanes && memory_size > 0; ++lane) {
      transfer.offset[lane] -= first;
    }
  }

  Index lanes;
  Transfer transfer{};
  std::vector<Element> elements;
  Index memory_size = 0;
  Index buffer_size = 0;
};

TEST(Transfers, Gather) {
  run_trials(240, []<class T>(Trial<T>& t) {
    const Route route(t, t.lanes, t.kernels.transfers.longest_transposed_step);
    auto& memory = t.poisoned("memory", route.memory_size);
    auto& buffer = t.poisoned("buffer", route.buffer_size);
    for (const Route::Element& element : route.elements) {
      if (element.valid) memory.set(element.in_memory, t.signed_unit());
      buffer.expect(element.in_buffer, element.valid ? memory[element.in_memory] : 0);
    }
    t.kernels.transfers.tensors.gather(route.transfer, memory.data(), buffer.data());
  });
}

TEST(Transfers, Scatter) {
  run_trials(240, []<class T>(Trial<T>& t) {
    const Route route(t, t.lanes, t.kernels.transfers.longest_transposed_step);
    auto& buffer = t.random("buffer", route.buffer_size);
    auto& bias = t.random("bias", t.lanes);
    auto& memory = t.poisoned("memory", route.memory_size);
    t.kernels.transfers.tensors.scatter(route.transfer, buffer.data(), bias.data(), memory.data());
    for (const auto& [in_memory, in_buffer, lane, valid] : route.elements) {
      if (valid) memory.expect(in_memory, buffer.data()[in_buffer] + bias.data()[lane]);
    }
  });
}

TEST(Transfers, ScatterThroughAnEpilogue) {
  run_trials(240, []<class T>(Trial<T>& t) {
    const Route route(t, t.lanes, t.kernels.transfers.longest_transposed_step);
    auto& buffer = t.random("buffer", route.buffer_size);
    const RandomEpilogue<T> epilogue(t, t.lanes, route.memory_size, /*has_channels=*/true);
    auto& memory = t.poisoned("memory", route.memory_size);
    t.kernels.epilogue.scatter(route.transfer, buffer.data(), epilogue.given, memory.data());
    for (const auto& [in_memory, in_buffer, lane, valid] : route.elements) {
      if (valid) epilogue.expect(memory, in_memory, lane, buffer[in_buffer], 1);
    }
  });
}

TEST(Transfers, ATransposedRowFitsInAVector) {
  run_trials(1, []<class T>(Trial<T>& t) {
    EXPECT_GE(t.kernels.transfers.longest_transposed_step, 1);
    EXPECT_LE(t.kernels.transfers.longest_transposed_step, t.lanes);
  });
}

}  // namespace
}  // namespace specconv::kernels
