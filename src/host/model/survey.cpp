#include "host/model/survey.hpp"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "base/sized_struct.hpp"
#include "host/model/blocks.hpp"
#include "host/model/obstacles.hpp"
#include "host/model/owned_graph.hpp"
#include "ops/onnx/arrays.hpp"
#include "ops/onnx/flat_form.hpp"

namespace specconv::host {
namespace {

template <class Struct>
std::vector<Struct> read_all(const Struct* array, std::int64_t count, const char* name) {
  std::vector<Struct> all(count);
  for (std::int64_t i = 0; i < count; ++i)
    call_or_throw(read_element<Struct>, array, i, name, all[i]);
  return all;
}

std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

// Lowers every node, in both branches of each If, and goes on after a failure. A tensor that is
// then missing gets a stand-in, which is a constant only if the tensor would have been one.
class Survey {
 public:
  Survey(const engine::Source& source, ops::Builder& builder, sc_error& error)
      : source_(source), graph_(source.graph), builder_(builder), error_(error) {}

  void throw_obstacles() {
    std::vector<sc_tensor> constants =
        read_all(graph_.constants, graph_.constant_count, "a constant");
    for (sc_tensor& constant : constants) {
      static constexpr float kOne = 1;
      if (mend_type(constant)) constant.rank = 0, constant.data = &kOne;
    }
    graph_.constants = constants.data();
    reader_.emplace(builder_, graph_, source_.edition.vocabulary, source_.constants);
    if (!builder_.ok()) throw ModelError(builder_.status(), error_.message);
    give_inputs();
    for (const sc_node& node : read_all(graph_.nodes, graph_.node_count, "a node")) try_node(node);
    for (std::int64_t i = 0; i < graph_.output_count; ++i) {
      builder_.add_output(reader_->output(i), static_cast<int>(i));
      subject_ = text_of(graph_.outputs[i]);
      note_failure("output", subject_, false);
    }
    if (status_ == SC_OK) return;
    ModelError error = obstacles_.error(status_);
    error.blamed = std::move(blamed_);
    throw ModelError(std::move(error));
  }

 private:
  // Returns whether it had to.
  bool mend_type(sc_tensor& tensor) {
    if (sc_element_bytes(tensor.type) > 0) return false;
    obstacles_.add("tensor", text_of(tensor.name),
                   tensor.type == kSparse ? " is a sparse initializer; save it as a dense one"
                   : tensor.type == 0     ? " has no element type, or is a sequence or a map"
                                      : " has ONNX's element type " + std::to_string(tensor.type) +
                                            ", which specconv lacks");
    status_ = SC_UNSUPPORTED;
    tensor.type = SC_ELEMENT_FLOAT32;
    are_types_sure_ = false;
    doubtful_.insert(text_of(tensor.name));
    return true;
  }

  void give_inputs() {
    std::vector<sc_tensor> inputs = read_all(graph_.inputs, graph_.input_count, "an input");
    const std::vector<bool> shaping = find_shaping_inputs(graph_, source_.options);
    has_guessed_ = guess_free_sizes(inputs);
    for (int i = 0; sc_tensor & input : inputs) {
      mend_type(input);
      if (input.rank < 0 || shaping[i]) {
        has_guessed_ = true;
        doubtful_.insert(input.name);
        input.rank = std::max(input.rank, 0);
      }
      reader_->declared_input(i);
      subject_ = text_of(input.name);
      const ops::Shape shape = onnx::shape_of(builder_, input);
      const bool is_known = shaping[i] && shape.elements() <= kMostShapingElements;
      ops::Value& value = builder_.add_input(input.type, shape, i++);
      reader_->give_input(input, value);
      if (is_known) {
        const sc_element_type type = is_half(input.type) ? builder_.real_type() : input.type;
        reader_->names().write(input.name,
                               &builder_.tabulate(type, shape, [](auto) { return 1.0; }));
      }
      if (note_failure("input", input.name, false))
        stand_in(input.name, builder_.add_input(builder_.real_type(), {}, i - 1));
    }
  }

  void stand_in(const char* name, ops::Value& value) {
    reader_->names().write(name, &value);
    are_types_sure_ = false;
    doubtful_.insert(text_of(name));
  }

  void try_node(sc_node node) {
    const bool has_inputs =
        node.inputs != nullptr && node.input_count > 0 && node.input_count <= onnx::kAnyCount;
    const std::span inputs(node.inputs, has_inputs ? node.input_count : 0);
    const std::span outputs(node.outputs, node.output_count);
    const std::string_view op = text_of(node.op);
    const std::string_view name = text_of(text_of(node.name).empty() ? outputs[0] : node.name);
    subject_ = text_of(outputs[0]);
    if (has_inputs && text_of(inputs[0]) == dead_until_) dead_until_.reset();
    has_branched_ = has_branched_ || op == onnx::kIf;
    const bool is_doubtful = std::ranges::any_of(inputs, [&](const char* input) {
      return !text_of(input).empty() && doubtful_.contains(input);
    });

    const bool is_missing = !op.empty() && source_.edition.vocabulary.find(node.op) == nullptr;
    if (is_missing) {
      obstacles_.add_missing(op);
      blamed_.emplace_back(subject_);
      if (!dead_until_) status_ = SC_UNSUPPORTED;
    } else {
      node.name = kShortName;
      reader_->read_node(node);
    }
    if (is_missing || note_failure("layer", name, is_doubtful) ||
        (is_doubtful && has_lost_data(node, inputs))) {
      ops::Value& value = op == onnx::kIf ? builder_.scalar(1) : likeliest_result(inputs);
      for (const char* output : outputs) stand_in(output, value);
    } else if (is_doubtful) {
      for (const char* output : outputs) doubtful_.insert(text_of(output));
    } else if (!dead_until_ && (op == onnx::kIf || op == onnx::kElse) &&
               is_never_taken(outputs[0])) {
      dead_until_ = outputs[0];
    }
  }

  // A stand-in may have a shape that makes a constant of data, as the sum of nothing is.
  bool has_lost_data(const sc_node& node, std::span<const char* const> inputs) {
    const auto* const entry = subject_.empty() ? nullptr : reader_->names().find(node.outputs[0]);
    const std::string_view op = node.op;
    const bool is_branching = op == onnx::kIf || op == onnx::kElse || op == onnx::kEndIf;
    return entry != nullptr && entry->value != nullptr && entry->value->is_constant() &&
           source_.edition.vocabulary.find(node.op)->unread == 0 && !is_branching &&
           !likeliest_result(inputs).is_constant();
  }

  // The first input that is data, or else any.
  ops::Value& likeliest_result(std::span<const char* const> inputs) {
    ops::Value* found = &builder_.scalar(1);
    for (bool is_first = true; const char* name : inputs) {
      const auto* const entry = text_of(name).empty() ? nullptr : reader_->names().find(name);
      if (entry == nullptr || entry->value == nullptr) continue;
      ops::Value& value = *reader_->names().read(builder_, name).value;
      if (!value.is_constant()) return value;
      if (std::exchange(is_first, false)) found = &value;
    }
    return *found;
  }

  bool is_never_taken(const char* name) {
    if (text_of(name).empty()) return false;
    const bool is_folded =
        source_.constants != nullptr && source_.constants->names.find(name)->is_written;
    double flag = 1;
    ops::is_uniform(*reader_->names().find(name)->value, flag);
    return flag == 0 && (is_folded || !has_guessed_);
  }

  // Returns whether there was one. Any failure but SC_UNSUPPORTED may be the fault of a guess, or
  // of a branch that no plan takes: see Call::unsupported(). A stand-in can cause even that, unless
  // an attribute is to blame, or data where a constant must be.
  bool note_failure(std::string_view kind, std::string_view name, bool is_doubtful) {
    const sc_status status = builder_.status();
    if (status == SC_OK) return false;
    builder_.forgive();
    // The builder's message opens with a kind, and a name in quotes.
    std::string cause = error_.message;
    cause.erase(0, cause.find('"') + (kind == "layer" ? kShortName : name).size() + 2);
    const auto says = [&](const char* words) { return cause.find(words) != std::string::npos; };
    const bool counts = status == SC_UNSUPPORTED
                            ? !is_doubtful || says(" with ") || says("element type") ||
                                  says("depends on the data") ||
                                  (are_types_sure_ && says("computes in"))
                            : !has_guessed_ && !has_branched_ && status_ == SC_OK;
    if (!counts) return true;
    obstacles_.add(kind, name, cause);
    blamed_.emplace_back(subject_);
    if (!dead_until_) status_ = status;
    return true;
  }

  static constexpr const char* kShortName = "?";  // leaves the room in a message to its cause

  const engine::Source& source_;
  sc_graph graph_;
  ops::Builder& builder_;
  sc_error& error_;
  std::optional<onnx::Reader> reader_;
  std::set<std::string_view> doubtful_;  // stand-ins, and all that follows from them
  // In a branch that no plan can take, the output that its end reads. Obstacles there refuse
  // nothing.
  std::optional<std::string_view> dead_until_;
  bool has_guessed_ = false, has_branched_ = false;
  bool are_types_sure_ = true;  // a guess changes only sizes, but a stand-in may have another type
  Obstacles obstacles_;
  std::string_view subject_;  // the tensor that is being made
  std::vector<std::string> blamed_;
  sc_status status_ = SC_OK;
};

}  // namespace

std::vector<bool> find_shaping_inputs(const sc_graph& graph, const sc_graph_options& options) {
  const std::vector<sc_node> nodes = read_all(graph.nodes, graph.node_count, "a node");
  std::set<std::string_view> needed;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const onnx::Lowering* const lowering =
        node->op != nullptr ? onnx::kWholeVocabulary.find(node->op) : nullptr;
    if (lowering == nullptr || node->inputs == nullptr || node->outputs == nullptr) continue;
    bool is_needed = false;
    for (std::int64_t i = 0; i < node->output_count; ++i)
      is_needed |= needed.contains(text_of(node->outputs[i]));
    for (std::int64_t i = 0; i < std::min(node->input_count, lowering->most_inputs); ++i) {
      const unsigned bit = i < 32 ? 1U << i : 0;
      if ((lowering->known & bit) != 0 || (is_needed && (lowering->unread & bit) == 0))
        needed.insert(text_of(node->inputs[i]));
    }
    needed.erase("");
  }
  std::vector<bool> shaping;
  for (const sc_tensor& input : read_all(graph.inputs, graph.input_count, "an input")) {
    const bool is_image = ops::is_real(input.type) && input.rank > 1;
    shaping.push_back((options.flags & SC_GRAPH_OBLIVIOUS) == 0 && !is_image &&
                      needed.contains(text_of(input.name)));
  }
  return shaping;
}

bool guess_free_sizes(std::span<sc_tensor> inputs) {
  constexpr std::int64_t kLikelySize = 128;
  bool has_guessed = false;
  for (sc_tensor& input : inputs) {
    for (int axis = 0; axis < std::min(input.rank, SC_MAX_TENSOR_RANK); ++axis) {
      if (input.shape[axis] >= 0) continue;
      input.shape[axis] = axis == 0 ? 1 : kLikelySize;
      has_guessed = true;
    }
  }
  return has_guessed;
}

onnx::Constants admit(engine::Source source, graph::Heap& heap) {
  onnx::Constants constants;
  sc_error folding_error, error;
  const sc_status folding = engine::fold_constants(source, heap, constants, &folding_error);
  if (folding == SC_OK) source.constants = &constants;

  Blocks memory;
  graph::Heap scratch = memory.heap();
  graph::Target target;
  call_or_throw(engine::make_target, source, scratch, target);
  graph::Graph dropped;
  ops::Builder builder(scratch, dropped, target, &error);
  Survey(source, builder, error).throw_obstacles();
  if (folding != SC_OK) throw ModelError(folding, folding_error.message);
  return constants;
}

}  // namespace specconv::host
