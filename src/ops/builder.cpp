#include "ops/builder.hpp"

#include "base/text.hpp"
#include "graph/frame.hpp"
#include "ops/primitives/primitives.hpp"

namespace specconv::ops {
namespace {

// A few bytes of a file could otherwise ask for any amount of memory and time.
constexpr std::int64_t kFoldedBytes = std::int64_t{64} << 20;
constexpr std::int64_t kFoldedPerConstantByte = 4;
constexpr std::int64_t kMostNodes = std::int64_t{4} * SC_MAX_GRAPH_NODES;

constexpr double kZero = 0;

// Of a graph's first and last node.
constexpr Operator kEnd{.inputs = 0};

bool can_fold(const Operator& op, std::span<Value* const> inputs) {
  bool all = op.can_fold;
  for (const Value* input : inputs) all = all && (input == nullptr || input->is_constant());
  return all;
}

// Whether `part` is one of the names in a `whole` such as "Conv+Relu".
bool has_part(const char* whole, const char* part) {
  for (const char* start = whole; *start != '\0'; ++start) {
    int i = 0;
    while (part[i] != '\0' && part[i] == start[i]) ++i;
    if (part[i] == '\0' && (start[i] == '\0' || start[i] == '+') &&
        (start == whole || start[-1] == '+'))
      return true;
  }
  return false;
}

}  // namespace

const char* type_name(sc_element_type type) {
  // By ONNX's numbers, from 1.
  static constexpr char kNames[][8] = {"float32", "uint8",  "int8", "uint16",  "int16",  "int32",
                                       "int64",   "string", "bool", "float16", "float64"};
  if (type == SC_ELEMENT_BFLOAT16) return "bfloat16";
  return type >= 1 && type <= std::ssize(kNames) ? kNames[type - 1] : "of another type";
}

Builder::Builder(Heap& heap, Graph& graph, const Target& target, sc_error* error)
    : heap_(heap),
      graph_(graph),
      target_(target),
      error_(error),
      bytes_left_(kFoldedBytes),
      nodes_left_(kMostNodes) {
  nothing_.place = {.owner = &nothing_, .constant = &kZero};
  if (Node* const first = make_node(kEnd, {}, nullptr, {})) graph_.append(*first);
}

Refusal Builder::refuse(sc_status status) {
  sc_error* const error = ok() ? error_ : nullptr;
  if (ok()) status_ = status;
  Failure failure(error, status);
  if (label_.name != nullptr) failure << kind_ << " \"" << label_.name << "\"";
  if (label_.name == nullptr && label_.number >= 0) failure << kind_ << " " << label_.number;
  if (label_.work != nullptr) failure << ": " << label_.work;
  if (label_.work != nullptr ? *label_.work != '\0' : label_.name != nullptr) failure << " ";
  return {failure, nothing_};
}

const char* Builder::join(const char* first, const char* second) {
  constexpr int kBytes = 64;
  char* const text = is_empty(second) || has_part(first, second) ? nullptr : make<char>(kBytes);
  if (text == nullptr) return first;
  int length = 0;
  for (const char* part : {first, "+", second}) {
    while (*part != '\0' && length < kBytes - 1) text[length++] = *part++;
  }
  text[length] = '\0';
  return text;
}

void* Builder::checked(void* memory) {
  if (memory == nullptr) refuse(SC_OUT_OF_MEMORY) << "ran out of memory in planning";
  return memory;
}

bool Builder::spend(std::int64_t bytes) {
  if (bytes > bytes_left_) {
    refuse(SC_TOO_LARGE) << "makes more constants than a graph may: " << (kFoldedBytes >> 20)
                         << " MiB, and " << kFoldedPerConstantByte << " times its own";
  }
  if (ok()) bytes_left_ -= bytes;
  return ok();
}

void Builder::allow_for(std::int64_t constant_bytes) {
  bytes_left_ += kFoldedPerConstantByte * constant_bytes;
}

std::byte* Builder::take_bytes(std::int64_t bytes) {
  return spend(bytes) ? static_cast<std::byte*>(checked(heap_.take(bytes))) : nullptr;
}

bool Builder::check(const Shape& shape) {
  std::int64_t elements = 1;
  for (int axis = 0; axis < shape.rank && ok(); ++axis) {
    if (shape[axis] < 0) {
      refuse(SC_INVALID_SHAPE) << "has a tensor of the shape " << shape;
    } else if (shape[axis] > kMostElements / elements) {
      refuse(SC_TOO_LARGE) << "has a tensor of " << shape << ", over the limit of " << kMostElements
                           << " elements";
    } else {
      elements *= greater<std::int64_t>(shape[axis], 1);
    }
  }
  return ok();
}

void Builder::push(Shape& shape, std::int64_t size) {
  if (shape.rank < kMaxRank) {
    shape[shape.rank++] = size;
  } else {
    refuse(SC_TOO_LARGE) << "needs a tensor of more than " << kMaxRank << " axes";
  }
}

Value& Builder::constant(sc_element_type type, const Shape& shape, const void* data) {
  auto* const value = make<Value>();
  if (value == nullptr) return nothing_;
  value->shape = shape;
  value->type = type;
  value->place = {.strides = dense_strides(shape), .owner = value, .constant = data};
  return *value;
}

Value& Builder::borrow(sc_element_type type, const Shape& shape, const void* data) {
  if (!check(shape)) return nothing_;
  Value& value = constant(type, shape, shape.elements() > 0 ? data : &kZero);
  value.place.is_borrowed = true;
  allow_for(value.bytes());
  if (type_for(type) == type) return value;
  const Numbers numbers(value);
  return tabulate(type, shape, [&](std::int64_t i) { return numbers.at(i); });
}

Value& Builder::adopt(const Value& other) {
  Value& value = constant(other.type, other.shape, Frame{target_}.address(other));
  if (ok()) value.place.strides = other.place.strides, value.place.is_borrowed = true;
  return value;
}

Numbers Builder::numbers_of(const Value& value, const Shape& shape) {
  if (value.is_constant()) return {value, shape};
  refuse(SC_UNSUPPORTED) << "needs its " << type_name(value.type)
                         << " to follow from constants and shapes, but it depends on the data";
  return {};
}

Node* Builder::make_node(const Operator& op, std::span<Value* const> inputs, const void* attributes,
                         std::span<const Shape> shapes) {
  if (nodes_left_-- == 0) refuse(SC_TOO_LARGE) << "takes the graph past " << kMostNodes << " steps";
  for (const Shape& shape : shapes) check(shape);
  const std::size_t input_count = greater(inputs.size(), op.inputs);
  auto* const node = make<Node>();
  auto* const uses = make<Use>(static_cast<std::int64_t>(input_count));
  auto* const outputs = make<Value>(std::ssize(shapes));
  auto* const copy = make<std::byte>(static_cast<std::int64_t>(op.attribute_bytes));
  if (!ok()) return nullptr;
  node->op = &op;
  node->label = label_;
  node->inputs = {uses, input_count};
  node->outputs = {outputs, shapes.size()};
  node->attribute_memory = copy;
  if (attributes != nullptr) __builtin_memcpy(copy, attributes, op.attribute_bytes);
  for (std::size_t i = 0; i < input_count; ++i)
    uses[i] = {i < inputs.size() ? inputs[i] : nullptr, nullptr, node};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    outputs[i].shape = shapes[i];
    outputs[i].type = inputs[0]->type;
    outputs[i].producer = node;
  }
  return node;
}

Value& Builder::fold(Node& node) {
  Value& result = node.output();
  result.producer = nullptr;
  result.place.is_whole = false;
  if (result.place.owner != &result) return result;

  spend(node.input().shape.elements());  // it may read them all, however few the result has
  Target target = target_;
  target.machine.threads = 1;
  if (result.type == SC_ELEMENT_FLOAT32) target.kernels = target.float32_kernels;
  Needs needs;
  if (node.op->plan != nullptr) node.op->plan(node, target, needs, nullptr);
  Fault fault{error_};
  Frame frame{target, {.fault = &fault}};
  if (needs.scratch_bytes > 0) frame.context.workspace = take_bytes(needs.scratch_bytes);
  result.place.constant = take_bytes(result.bytes());
  if (!ok()) return nothing_;
  if (result.shape.elements() > 0) node.op->run(node, frame);
  status_ = fault.status;
  return ok() ? result : nothing_;
}

Value& Builder::move(const Operator& op, std::span<Value* const> inputs, const void* attributes,
                     const Shape& shape, sc_element_type type) {
  Node* const node = make_node(op, inputs, attributes, {&shape, 1});
  if (node == nullptr) return nothing_;
  if (type != 0) node->output().type = type;
  op.place(*node);
  if (can_fold(op, inputs)) return fold(*node);
  graph_.append(*node);
  return node->output();
}

Value& Builder::compute(const Operator& op, std::initializer_list<Value*> inputs,
                        const void* attributes, const Shape& shape) {
  const std::span<Value* const> all(inputs.begin(), inputs.size());
  const bool folds_in_float32 = all[0]->type == SC_ELEMENT_FLOAT32 && can_fold(op, all);
  const sc_element_type type = folds_in_float32 ? all[0]->type : real_type();
  for (const Value* input : inputs) {
    if (input != nullptr && input->type != type) {
      return refuse(SC_UNSUPPORTED)
             << "computes in " << type_name(type) << ", but an input is " << type_name(input->type);
    }
  }
  return move(op, all, attributes, shape);
}

std::span<Value*, 2> Builder::known_moments(const Value& value) {
  for (auto& known : latest_moments_) {
    if (known.of == &value) return known.moments;
  }
  auto& oldest = latest_moments_[moments_noted_++ % std::size(latest_moments_)];
  oldest = {&value, {}};
  return oldest.moments;
}

Value& Builder::add_input(sc_element_type type, const Shape& shape, int array, std::int64_t start) {
  if (!check(shape)) return nothing_;
  Value& value = constant(type, shape, nullptr);
  if (!ok()) return nothing_;
  value.place.input = array;
  value.place.start = start;
  graph_.add_input(value);
  return value;
}

Value& Builder::add_output(Value& value, int array, std::int64_t start) {
  const Formula copy;
  Value* const input = &value;
  Node* const node = make_node(kMap, {&input, 1}, &copy, {&value.shape, 1});
  if (node == nullptr) return nothing_;
  Value& output = node->output();
  output.place = {
      .strides = dense_strides(value.shape), .owner = &output, .output = array, .start = start};
  graph_.add_output(output);
  graph_.append(*node);
  return output;
}

void Builder::finish() {
  Node* const end = make_node(kEnd, {}, nullptr, {});
  auto* const uses = make<Use>(static_cast<std::int64_t>(graph_.output_count()));
  if (!ok()) return;
  end->inputs = {uses, graph_.output_count()};
  graph_.finish(*end);
}

}  // namespace specconv::ops
