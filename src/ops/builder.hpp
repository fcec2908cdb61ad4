// Adds nodes to a graph, or runs them at once if all of their inputs are constants.
//
// The first failure is kept. From then on everything gives the same empty value, so that a run of
// calls needs one check, at its end.
#pragma once

#include "graph/heap.hpp"
#include "ops/numbers.hpp"

namespace specconv::ops {

inline constexpr std::int64_t kMostElements = sizeof(Index) == 8 ? INT32_MAX : 1 << 26;

// The message of a failure, which stands in for any result:  return builder.refuse(...) << "why";
class Refusal {
 public:
  Refusal(Failure failure, Value& nothing) : failure_(failure), nothing_(nothing) {}

  template <class Part>
  Refusal& operator<<(const Part& part) {
    failure_ << part;
    return *this;
  }
  Refusal& operator<<(const Shape& shape) {
    return shape.rank > 0 ? *this << shape.text() : *this << "a single number";
  }
  operator Value&() const { return nothing_; }

 private:
  Failure failure_;
  Value& nothing_;
};

class Builder {
 public:
  // Starts the graph.
  Builder(Heap& heap, Graph& graph, const Target& target, sc_error* error);

  bool ok() const { return status_ == SC_OK; }
  sc_status status() const { return status_; }
  Value& nothing() { return nothing_; }
  // The message opens with the label.
  Refusal refuse(sc_status status);
  // Goes on after a failure. The graph can then never be planned, but its constants are sound.
  void forgive() { status_ = SC_OK; }

  // The type of activations.
  sc_element_type real_type() const { return target_.type; }
  // The type that stands for one that a graph names.
  sc_element_type type_for(sc_element_type type) const {
    return type == SC_ELEMENT_FLOAT32 && target_.widens_float32 ? real_type() : type;
  }
  // Whether `compute` takes it. In a graph of float64, float32 is for constants alone.
  bool computes_in(sc_element_type type) const {
    return type == SC_ELEMENT_FLOAT32 || type == real_type();
  }

  Graph& graph() { return graph_; }
  const Target& target() const { return target_; }
  // Whether a backward pass will be added. No node may move from one pass to the other.
  bool is_training() const { return target_.training; }
  void start_backward() { first_backward_ = graph_.last().position + 1; }
  bool is_backward(const Node& node) const { return node.position >= first_backward_; }
  // For messages, and for the nodes that are added from now on.
  void set_label(const Label& label) { label_ = label, kind_ = "layer"; }
  void set_name(const char* name, const char* work) { set_label({name, label_.number, work}); }
  void set_tensor(const char* kind, const char* name) { set_name(name, nullptr), kind_ = kind; }
  // Such as "Conv+Relu".
  const char* join(const char* first, const char* second);

  // Null on failure. `make` is for amounts that the number of nodes bounds. `take` is for those
  // that depend on tensors' sizes, and counts them against a limit.
  template <class T>
  T* make(std::int64_t count = 1) {
    return ok() ? static_cast<T*>(checked(heap_.make<T>(static_cast<std::size_t>(count))))
                : nullptr;
  }
  template <class T>
  T* take(std::int64_t count) {
    return reinterpret_cast<T*>(take_bytes(count * std::int64_t{sizeof(T)}));
  }
  // Counts work on constants against the same limit as `take`.
  bool spend(std::int64_t bytes);
  // Raises that limit, for a graph with so many bytes of its own constants.
  void allow_for(std::int64_t constant_bytes);

  // Whether a tensor may have the shape.
  bool check(const Shape& shape);
  // Gives the shape one more axis.
  void push(Shape& shape, std::int64_t size);

  // `data` outlives the plan.
  Value& borrow(sc_element_type type, const Shape& shape, const void* data);
  // Borrows a constant that another builder made, in memory that outlives the plan.
  Value& adopt(const Value& other);
  // Empty, and a failure, unless the value is a constant. It is broadcast to `shape`.
  Numbers numbers_of(const Value& value, const Shape& shape);
  // A constant whose element i is element(i), a Number.
  template <class Element>
  Value& tabulate(sc_element_type type, const Shape& shape, const Element& element) {
    type = type_for(type);
    const std::int64_t bytes = element_bytes(type);
    std::byte* const data = check(shape) ? take_bytes(shape.elements() * bytes) : nullptr;
    for (std::int64_t i = 0; data != nullptr && i < shape.elements(); ++i) {
      Number(element(i)).store(type, data + i * bytes);
    }
    return constant(type, shape, data);
  }
  Value& scalar(double number, sc_element_type type) {
    return tabulate(type, {}, [&](std::int64_t) { return number; });
  }
  Value& scalar(double number) { return scalar(number, real_type()); }

  // Both add a node, whose result has the first input's type unless it is given one. `move` is for
  // operators that take any type, and `compute` refuses an input that the kernels cannot compute
  // in.
  Value& move(const Operator& op, std::span<Value* const> inputs, const void* attributes,
              const Shape& shape, sc_element_type type = 0);
  Value& compute(const Operator& op, std::initializer_list<Value*> inputs, const void* attributes,
                 const Shape& shape);
  // A node in no graph yet, with outputs of these shapes, or null.
  Node* make_node(const Operator& op, std::span<Value* const> inputs, const void* attributes,
                  std::span<const Shape> shapes);
  // Where to note a value's mean and variance over a batch. Both are null until then, and may be
  // forgotten.
  std::span<Value*, 2> known_moments(const Value& value);

  // The graph's ends lie in the caller's arrays, from an element on, in the order of their axes.
  // An input may lie in the arena instead, which the caller then fills before each run.
  static constexpr int kInArena = -1;
  Value& add_input(sc_element_type type, const Shape& shape, int array, std::int64_t start = 0);
  Value& add_output(Value& value, int array, std::int64_t start = 0);
  // After the last output.
  void finish();

  bool is_quantized = false;  // or else the graph has no primitive of quantized.hpp

 private:
  void* checked(void* memory);
  std::byte* take_bytes(std::int64_t bytes);
  Value& constant(sc_element_type type, const Shape& shape, const void* data);
  Value& fold(Node& node);

  Heap& heap_;
  Graph& graph_;
  Target target_;
  sc_error* error_;
  sc_status status_ = SC_OK;
  Label label_;
  const char* kind_ = "";
  Value nothing_;
  std::int64_t bytes_left_;  // for `take`
  std::int64_t nodes_left_;
  int first_backward_ = INT32_MAX;
  struct {
    const Value* of;
    Value* moments[2];
  } latest_moments_[sizeof(Index) == 8 ? 128 : 8] = {};  // a small device has little stack
  std::size_t moments_noted_ = 0;
};

const char* type_name(sc_element_type type);

}  // namespace specconv::ops
