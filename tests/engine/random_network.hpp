// Seeded networks of all the layers that a band can pass through, and some that it cannot.
#pragma once

#include "network.hpp"

namespace specconv::test {

class RandomLayers {
 public:
  struct Tensor {
    std::string name;
    Sizes shape;
  };

  RandomLayers(Network& network, unsigned seed) : network_(network), generator_(seed) {
    tensors_.push_back({"x", host::shape_of(network.input)});
  }

  // The output has the last tensor and a few others, each in one row.
  void add(int layers) {
    while (std::ssize(tensors_) <= layers) {
      const Tensor x = between(0, 5) > 0 ? tensors_.back() : any_tensor();
      if (const Tensor y = any_layer(x); !y.name.empty()) tensors_.push_back(y);
    }
    Names rows;
    for (const Tensor& tensor : tensors_) {
      if (&tensor == &tensors_.back() || between(0, 7) == 0)
        rows.push_back(node("Flatten", {tensor.name}));
    }
    network_.graph.add_node("Concat", "", rows, {"y"}, {{"axis", Sizes{1}}});
  }

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(generator_() % (most - least + 1));
  }
  std::int64_t one_of(const Sizes& choices) { return choices[between(0, std::ssize(choices) - 1)]; }

  std::string recipe;

 private:
  using Names = host::OwnedGraph::Names;
  using Attributes = std::vector<host::OwnedGraph::Attribute>;

  static std::int64_t elements(const Sizes& shape) {
    return std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies());
  }
  Tensor any_tensor() { return tensors_[between(0, std::ssize(tensors_) - 1)]; }
  std::int64_t rank() const { return network_.input.rank - 2; }
  std::string new_name() { return std::to_string(names_++); }

  std::string node(const char* op, const Names& inputs, const Attributes& attributes = {}) {
    const std::string name = new_name();
    recipe += name + " = " + op;
    for (const std::string& input : inputs) recipe += " " + input;
    recipe += "; ";
    network_.graph.add_node(op, name, inputs, {name}, attributes);
    return name;
  }

  std::string weights(const Sizes& shape, std::int64_t terms = 1) {
    Floats values = random_floats(shape);
    for (float& value : values) value /= std::sqrt(static_cast<float>(terms));
    const std::string name = new_name();
    network_.add_constant(name.c_str(), shape, values);
    return name;
  }

  std::string integers(const Sizes& values) {
    host::OwnedGraph& graph = network_.graph;
    const std::string name = new_name();
    graph.add_constant(graph.make_tensor(name, SC_ELEMENT_INT64, Sizes{std::ssize(values)},
                                         graph.keep(values).data()));
    return name;
  }

  // Without a name if the layer that was drawn does not suit.
  Tensor any_layer(const Tensor& x) {
    const bool is_large = elements(x.shape) > 2 * elements(tensors_[0].shape);
    const std::int64_t channels = x.shape[1];
    switch (between(0, 17)) {
      case 0:
        return pooled(x);
      case 1:
        return is_large ? Tensor{} : transposed(x);
      case 2:
        return resized(x, is_large);
      case 3:
      case 4:
      case 5:
        return joined(x);
      case 6:
        return {node(between(0, 1) == 0 ? "Tanh" : "Softsign", {x.name}), x.shape};
      case 7:
        return gated(x);
      case 8:
        return between(0, 1) == 0
                   ? Tensor{node("Softmax", {x.name}, {{"axis", Sizes{between(1, 2)}}}), x.shape}
                   : normalised(x);
      case 9:
        return channels % 4 == 0 && rank() == 2 ? shuffled(x) : padded(x);
      case 10:
        return channels < 2 ? Tensor{} : sliced(x);
      default:
        return convolved(x);
    }
  }

  struct Window {
    Sizes taps, strides, dilations, pads;

    std::int64_t reach(std::size_t a) const { return (taps[a] - 1) * dilations[a] + 1; }
    std::int64_t padding(std::size_t a) const { return pads[a] + pads[taps.size() + a]; }
    Attributes attributes() const {
      return {
          {"kernel_shape", taps}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
    }
  };

  Window window(const Sizes& taps, const Sizes& strides) {
    const auto each = [&](std::int64_t value) { return Sizes(rank(), value); };
    Window window{each(one_of(taps)), each(one_of(strides)), each(one_of({1, 1, 1, 1, 2})),
                  Sizes(2 * rank())};
    if (between(0, 7) == 0) window.taps[between(0, rank() - 1)] = one_of(taps);
    const bool is_same = between(0, 3) > 0;
    for (std::int64_t i = 0; i < 2 * rank(); ++i)
      window.pads[i] = is_same ? (window.reach(i % rank()) - i / rank()) / 2
                               : between(0, window.taps[i % rank()] - 1);
    return window;
  }

  Tensor convolved(const Tensor& x) {
    const Window w = window({1, 1, 2, 3, 3, 3, rank() < 3 ? 5 : 3}, {1, 1, 1, 1, 2});
    const std::int64_t groups = between(0, 2) == 0 ? x.shape[1] : 1;
    Sizes shape = x.shape,
          filter = {groups > 1 ? groups : one_of({3, 8, 16, 16, 20, 32}), x.shape[1] / groups};
    shape[1] = filter[0];
    for (std::int64_t a = 0; a < rank(); ++a) {
      if (x.shape[2 + a] + w.padding(a) < w.reach(a)) return {};
      shape[2 + a] = (x.shape[2 + a] + w.padding(a) - w.reach(a)) / w.strides[a] + 1;
      filter.push_back(w.taps[a]);
    }
    Attributes attributes = w.attributes();
    attributes.push_back({"group", Sizes{groups}});
    const std::string y =
        node("Conv", {x.name, weights(filter, elements(filter) / filter[0]), weights({filter[0]})},
             attributes);
    return {between(0, 1) == 0 ? y : node("HardSwish", {y}), shape};
  }

  Tensor transposed(const Tensor& x) {
    const Window w = window({2, 3, 4}, {1, 2, 2});
    Sizes shape = x.shape, filter = {x.shape[1], one_of({2, 8, 16})}, extra;
    shape[1] = filter[1];
    for (std::int64_t a = 0; a < rank(); ++a) {
      extra.push_back(between(0, w.strides[a] - 1));
      shape[2 + a] = (x.shape[2 + a] - 1) * w.strides[a] + w.reach(a) - w.padding(a) + extra[a];
      if (shape[2 + a] < 1) return {};
      filter.push_back(w.taps[a]);
    }
    Attributes attributes = w.attributes();
    attributes.push_back({"output_padding", extra});
    return {
        node("ConvTranspose", {x.name, weights(filter, elements(filter) / filter[1])}, attributes),
        shape};
  }

  Tensor pooled(const Tensor& x) {
    Window w = window({2, 3, 5}, {1, 2, 2});
    const std::int64_t rounds_up = between(0, 1);
    Sizes shape = x.shape;
    for (std::int64_t a = 0; a < rank(); ++a) {
      w.dilations[a] = 1;
      for (const std::int64_t i : {a, rank() + a}) w.pads[i] = std::min(w.pads[i], w.taps[a] / 2);
      const std::int64_t room = x.shape[2 + a] + w.padding(a) - w.taps[a];
      shape[2 + a] = (room + rounds_up * (w.strides[a] - 1)) / w.strides[a] + 1;
      if (room < 0 || (shape[2 + a] - 1) * w.strides[a] >= x.shape[2 + a] + w.pads[a]) return {};
    }
    Attributes attributes = w.attributes();
    attributes.push_back({"ceil_mode", Sizes{rounds_up}});
    if (between(0, 1) == 0) return {node("MaxPool", {x.name}, attributes), shape};
    attributes.push_back({"count_include_pad", Sizes{between(0, 1)}});
    return {node("AveragePool", {x.name}, attributes), shape};
  }

  Tensor resized_to(const Tensor& x, const Sizes& shape) {
    const char* const modes[] = {"nearest", "linear", rank() == 2 ? "cubic" : "nearest"};
    return {node("Resize", {x.name, "", "", integers(shape)}, {{"mode", modes[between(0, 2)]}}),
            shape};
  }

  Tensor resized(const Tensor& x, bool shrinks) {
    Sizes shape = x.shape;
    const std::int64_t sixths = shrinks ? one_of({3, 4}) : one_of({9, 12});
    for (std::int64_t a = 0; a < rank(); ++a) shape[2 + a] = (shape[2 + a] * sixths + 5) / 6;
    return resized_to(x, shape);
  }

  Tensor joined(const Tensor& x) {
    Tensor other = any_tensor();
    Sizes shape = x.shape;
    shape[1] = other.shape[1];
    if (other.shape != shape) other = resized_to(other, shape);
    if (shape == x.shape && between(0, 2) > 0) return {node("Add", {x.name, other.name}), shape};
    shape[1] += x.shape[1];
    return shape[1] > 64
               ? Tensor{}
               : Tensor{node("Concat", {other.name, x.name}, {{"axis", Sizes{1}}}), shape};
  }

  Tensor gated(const Tensor& x) {
    const std::int64_t kind = between(0, 3);
    const std::string summary =
        kind < 2 ? node(kind == 0 ? "GlobalMaxPool" : "GlobalAveragePool", {x.name})
                 : node("ReduceMean", {x.name, integers({kind - 1})});
    return {node("Mul", {x.name, node("Sigmoid", {summary})}), x.shape};
  }

  Tensor normalised(const Tensor& x) {
    Sizes last = {0}, first = {0, rank() + 1};
    for (std::int64_t a = 0; a < rank(); ++a) last.push_back(2 + a), first.push_back(1 + a);
    last.push_back(1);
    const std::int64_t channels = x.shape[1];
    const std::string lines = node(
        "LayerNormalization", {node("Transpose", {x.name}, {{"perm", last}}), weights({channels})},
        {{"epsilon", std::vector{0.1}}});
    return {node("Transpose", {node("MatMul", {lines, weights({channels, channels}, channels)})},
                 {{"perm", first}}),
            x.shape};
  }

  Tensor shuffled(const Tensor& x) {
    const auto [samples, channels, rows, columns] =
        std::array{x.shape[0], x.shape[1], x.shape[2], x.shape[3]};
    const std::int64_t kind = between(0, 3);
    const Attributes by_two = {{"blocksize", Sizes{2}}};
    if (kind < 2)
      return {node("DepthToSpace", {x.name}, by_two),
              {samples, channels / 4, 2 * rows, 2 * columns}};
    if (kind == 2 && rows % 2 == 0 && columns % 2 == 0)
      return {node("SpaceToDepth", {x.name}, by_two),
              {samples, 4 * channels, rows / 2, columns / 2}};
    const std::string groups =
        node("Reshape", {x.name, integers({samples, 2, channels / 2, rows, columns})});
    return {node("Reshape", {node("Transpose", {groups}, {{"perm", Sizes{0, 2, 1, 3, 4}}}),
                             integers(x.shape)}),
            x.shape};
  }

  Tensor padded(const Tensor& x) {
    Sizes shape = x.shape, pads(2 * shape.size());
    for (std::size_t axis = 2; axis < shape.size(); ++axis) {
      for (const std::size_t i : {axis, axis + shape.size()})
        shape[axis] += pads[i] = between(0, std::min<std::int64_t>(3, x.shape[axis] - 1));
    }
    return {node("Pad", {x.name, integers(pads)},
                 {{"mode", between(0, 1) == 0 ? "reflect" : "constant"}}),
            shape};
  }

  Tensor sliced(const Tensor& x) {
    const std::int64_t axis = one_of({1, 1, 2}), start = between(0, x.shape[axis] / 2);
    Sizes shape = x.shape;
    shape[axis] -= start;
    return {node("Slice", {x.name, integers({start}), integers({x.shape[axis]}), integers({axis})}),
            shape};
  }

  Network& network_;
  std::minstd_rand generator_;
  std::vector<Tensor> tensors_;
  int names_ = 0;
};

}  // namespace specconv::test
