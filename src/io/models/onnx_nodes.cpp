#include "io/models/onnx_nodes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "io/models/onnx_numbers.hpp"
#include "ops/onnx/flat_form.hpp"

namespace specconv::io {
namespace {

using host::OwnedGraph;
using std::string;
using std::string_view;
using Names = OwnedGraph::Names;

using namespace onnx;
using namespace specconv::onnx;

struct Scope;

// An attribute's message. If that holds a graph, the graph reads the names of this scope.
struct Argument {
  string_view message;
  const Scope* scope;
};
using Arguments = std::vector<std::pair<string_view, Argument>>;  // with their names

// A node, under the flat graph's names.
struct Node {
  string op, name;
  Names inputs, outputs;
  Arguments attributes;
};

// One call of a function, or the main graph.
struct Call {
  const Call* caller = nullptr;
  string_view function;
  std::int64_t opset = 0;
  string name;
  std::map<string_view, Argument> arguments;
};

// The tensors that the main graph, a nested graph or a function defines.
struct Scope {
  const Call& call;
  const Scope* outer = nullptr;
  std::map<string_view, string> names = {};
  std::map<string_view, string> results = {};  // what the caller calls a function's outputs
};

string_view domain_in(string_view message, unsigned number) {
  const string_view domain = field(message, number);
  return domain == "ai.onnx" ? "" : domain;
}

class NodeReader {
 public:
  NodeReader(TensorReader& tensors, Allowance& allowance, OwnedGraph& graph)
      : tensors_(tensors), allowance_(allowance), graph_(graph) {}

  void read(string_view file) {
    opset_ = opset_in(file, kOpset);
    const bool has_opset = opset_ != 0;  // it needs none if all its nodes are calls
    for (const string_view each : all(file, kFunction)) {
      const Key key = {domain_in(each, kFunctionDomain), field(each, kFunctionName),
                       field(each, kFunctionOverload)};
      if (!functions_.emplace(key, each).second)
        throw DataError("it defines the function \"{}\" twice; export it again", std::get<1>(key));
      if (!has_opset) opset_ = std::max(opset_, opset_in(each, kFunctionOpset));
    }
    graph_.set_opset(opset_);

    const string_view graph = field(file, kGraph);
    const Call call{nullptr, {}, opset_, {}, {}};
    Scope main{call};
    const auto reserve = [&](string_view name) { taken_.emplace(main.names[name] = name, 1); };
    for (const string_view input : all(graph, kGraphInput)) reserve(field(input, kValueName));
    for (const Weight& weight : weights_of(graph)) reserve(weight.name);
    for_each_field(graph, kNode,
                   [&](string_view node) { std::ranges::for_each(all(node, kOutput), reserve); });
    for (const string_view output : all(graph, kGraphOutput))
      taken_.emplace(*read_names_.emplace(field(output, kValueName)).first, 1);
    read_nodes(all(graph, kNode), main);
    add_weights(graph, main);
  }

 private:
  using Key = std::tuple<string_view, string_view, string_view>;  // domain, name and overload
  struct Weight {
    string_view name, message;  // the second is empty for a sparse one
  };

  std::vector<string_view> all(string_view message, unsigned number) {
    return allowance_.all(message, number);
  }

  // 0 if it imports none of ONNX's own.
  std::int64_t opset_in(string_view message, unsigned number) {
    std::int64_t opset = 0;
    for (const string_view entry : all(message, number)) {
      if (domain_in(entry, kOpsetDomain).empty())
        opset = std::max(opset, integer_field(entry, kVersion));
    }
    return opset;
  }

  string unique(string_view wanted) {
    const auto [first, is_new] = taken_.emplace(wanted, 1);
    string name(wanted);
    while (!is_new && !taken_.emplace(name, 1).second)
      name = fmt::format("{}#{}", wanted, ++first->second);
    return name;
  }

  string define(string_view name, Scope& scope) {
    const bool is_main = scope.outer == nullptr && scope.call.caller == nullptr;
    if (name.empty() || is_main) return string(name);
    if (scope.names.contains(name))
      throw DataError("two tensors are named \"{}\"; export it again", name);
    const auto result = scope.results.find(name);
    return scope.names[name] = result != scope.results.end()
                                   ? string(allowance_.again(result->second))
                                   : unique(name);
  }

  string look_up(string_view name, const Scope& inner) {
    if (name.empty()) return "";
    for (const Scope* scope = &inner; scope != nullptr; scope = scope->outer) {
      const auto found = scope->names.find(name);
      if (found != scope->names.end())
        return *read_names_.emplace(allowance_.again(found->second)).first;
    }
    throw DataError("it reads \"{}\", which nothing defines; export it again", name);
  }

  std::vector<Weight> weights_of(string_view graph) {
    std::vector<Weight> weights;
    for (const string_view tensor : all(graph, kInitializer))
      weights.push_back({field(tensor, kTensorName), tensor});
    for (const string_view tensor : all(graph, kSparseInitializer))
      weights.push_back({field(field(tensor, kSparseValues), kTensorName), {}});
    return weights;
  }

  // Only those that something has read.
  void add_weights(string_view graph, const Scope& scope) {
    for (const auto& [given, message] : weights_of(graph)) {
      if (given.empty()) continue;
      const string& name = scope.names.at(given);
      if (!read_names_.contains(name)) continue;
      sc_tensor tensor = message.empty()
                             ? graph_.make_tensor(name, host::kSparse, OwnedGraph::Sizes())
                             : tensors_.read(message);
      tensor.name = graph_.keep(name).c_str();
      graph_.add_constant(tensor);
    }
  }

  // A reference to an attribute that the call lacks leaves the attribute out.
  Arguments attributes_of(string_view message, unsigned number, const Scope& scope) {
    Arguments attributes;
    for (const string_view each : all(message, number)) {
      const string_view name = field(each, kAttributeName), reference = field(each, kReference);
      if (reference.empty()) {
        attributes.push_back({name, {each, &scope}});
      } else if (const auto found = scope.call.arguments.find(reference);
                 found != scope.call.arguments.end()) {
        allowance_.again(found->second.message);
        attributes.emplace_back(name, found->second);
      }
    }
    return attributes;
  }

  OwnedGraph::Attribute read_attribute(const string& name, string_view message) {
    switch (const auto kind = integer_field(message, kKind)) {
      case kIsFloat:
      case kIsFloats: {
        std::vector<float> reals = numbers<float>(message, kind == kIsFloat ? kFloat : kFloats);
        if (kind == kIsFloat && reals.empty()) reals = {0};  // a writer may leave out a zero
        return {name, std::vector<double>(reals.begin(), reals.end())};
      }
      case kIsInt:
        return {name, OwnedGraph::Sizes{integer_field(message, kInt)}};
      case kIsInts:
        return {name, numbers<std::int64_t>(message, kInts)};
      case kIsTexts:
        return {name, fmt::to_string(fmt::join(all(message, kTexts), ","))};
      case kIsTensor:
        return {name, tensors_.read(field(message, kTensor))};
      default:  // empty for a kind that no operator of ours takes
        return {name, string(field(message, kText))};
    }
  }

  void add(const Node& node, std::int64_t opset) {
    if (graph_.view().node_count == SC_MAX_GRAPH_NODES) {
      throw DataError("with its functions and branches, its nodes are over the limit of {}",
                      SC_MAX_GRAPH_NODES);
    }
    std::vector<OwnedGraph::Attribute> attributes;
    attributes.reserve(node.attributes.size());
    for (const auto& [name, argument] : node.attributes)
      attributes.push_back(read_attribute(string(name), argument.message));
    if (opset != opset_) attributes.push_back({kOwnOpset, OwnedGraph::Sizes{opset}});
    graph_.add_node(node.op, node.name, node.inputs, node.outputs, attributes);
  }

  // Returns the graph's outputs. Only an operator that specconv lacks gives a graph inputs, but its
  // nodes are read all the same, so that a refusal can name the obstacles among them.
  Names read_subgraph(const Argument& argument, const Node& owner) {
    const string_view graph = field(argument.message, kSubgraph);
    Scope scope{argument.scope->call, argument.scope};
    for (const Weight& weight : weights_of(graph)) define(weight.name, scope);
    Names inputs, outputs;
    for (const string_view input : all(graph, kGraphInput)) {
      const string_view name = field(input, kValueName);
      if (owner.op != kIf && !scope.names.contains(name)) inputs.push_back(define(name, scope));
    }
    if (!inputs.empty()) add({string(allowance_.again(owner.op)), "", {}, inputs, {}}, opset_);
    read_nodes(all(graph, kNode), scope);
    for (const string_view output : all(graph, kGraphOutput))
      outputs.push_back(look_up(field(output, kValueName), scope));
    add_weights(graph, scope);
    return outputs;
  }

  void read_if(Node node) {
    const string name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    const auto take_branch = [&](string_view wanted) {
      const auto found = std::ranges::find(node.attributes, wanted, &Arguments::value_type::first);
      if (found == node.attributes.end()) throw DataError("If \"{}\" has no {}", name, wanted);
      const Argument branch = found->second;
      node.attributes.erase(found);
      return branch;
    };
    const Argument then_branch = take_branch("then_branch"),
                   else_branch = take_branch("else_branch");
    const string is_then = unique("#then"), is_else = unique("#else");
    add({kIf, name, node.inputs, {is_then}, node.attributes}, opset_);
    const Names firsts = read_subgraph(then_branch, node);
    add({kElse, name, {is_then}, {is_else}, {}}, opset_);
    const Names seconds = read_subgraph(else_branch, node);
    if (firsts.empty() || firsts.size() != node.outputs.size() || firsts.size() != seconds.size())
      throw DataError("If \"{}\" needs outputs, and as many from each branch", name);
    for (std::size_t i = 0; i < firsts.size(); ++i) {
      const string output = node.outputs[i].empty() ? unique("#unused") : node.outputs[i];
      add({kEndIf, string(allowance_.again(name)), {is_else, firsts[i], seconds[i]}, {output}, {}},
          opset_);
    }
  }

  void read_call(const Node& node, string_view function, const Call& caller) {
    for (const Call* each = &caller; each != nullptr; each = each->caller) {
      if (each->function.data() == function.data())
        throw DataError("its function \"{}\" calls itself, which ONNX forbids", node.op);
    }
    const std::int64_t opset = opset_in(allowance_.again(function), kFunctionOpset);
    Call call{&caller,
              function,
              opset != 0 ? opset : caller.opset,
              node.name,
              {node.attributes.begin(), node.attributes.end()}};
    Scope scope{call};
    for (const auto& fallback : attributes_of(function, kFunctionDefault, scope))
      call.arguments.insert(fallback);
    const auto inputs = all(function, kFunctionInput), outputs = all(function, kFunctionOutput);
    if (node.inputs.size() > inputs.size() || node.outputs.size() > outputs.size()) {
      throw DataError("it calls \"{}\" with more inputs or outputs than that function has",
                      node.op);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i)
      scope.names[inputs[i]] = i < node.inputs.size() ? node.inputs[i] : "";
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) scope.results.emplace(outputs[i], node.outputs[i]);
    }
    read_nodes(all(function, kFunctionNode), scope);
    // A function may give back an input, or one result twice.
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      const string result = look_up(outputs[i], scope);
      if (result != node.outputs[i]) add({"Identity", "", {result}, {node.outputs[i]}, {}}, opset_);
    }
  }

  void read_node(string_view message, Scope& scope) {
    const string_view domain = domain_in(message, kDomain), op = field(message, kOp);
    const string_view within = allowance_.again(scope.call.name), name = field(message, kNodeName);
    Node node{fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", op),
              fmt::format("{}{}{}", within, within.empty() || name.empty() ? "" : "/", name),
              {},
              {},
              attributes_of(message, kAttribute, scope)};
    for (const string_view each : all(message, kInput)) node.inputs.push_back(look_up(each, scope));
    for (const string_view each : all(message, kOutput))
      node.outputs.push_back(define(each, scope));

    const auto function = functions_.find({domain, op, field(message, kOverload)});
    if (function != functions_.end()) return read_call(node, function->second, scope.call);
    if (node.op == kIf) return read_if(std::move(node));
    if (node.op == kElse || node.op == kEndIf)
      throw DataError("it uses {}, which is no operator for a file", node.op);
    for (const auto& [key, argument] : node.attributes) {
      if (integer_field(argument.message, kKind) == kIsGraph) read_subgraph(argument, node);
    }
    add(node, scope.call.opset);
  }

  void read_nodes(const std::vector<string_view>& nodes, Scope& scope) {
    if (depth_++ > kMaxOnnxDepth)
      throw DataError("its branches and functions nest over {} deep", kMaxOnnxDepth);
    for (const string_view node : nodes) read_node(node, scope);
    --depth_;
  }

  TensorReader& tensors_;
  Allowance& allowance_;
  OwnedGraph& graph_;
  std::int64_t opset_ = 0;
  std::map<Key, string_view> functions_;
  std::map<string, int, std::less<>> taken_;  // with the last number that each name was given
  std::set<string, std::less<>> read_names_;
  int depth_ = 0;
};

}  // namespace

void read_onnx_nodes(string_view file, TensorReader& tensors, Allowance& allowance,
                     OwnedGraph& graph) {
  NodeReader(tensors, allowance, graph).read(file);
}

}  // namespace specconv::io
