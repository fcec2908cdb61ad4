// Chooses the groups of a graph for inference. Of all ways to divide its nodes into runs, it takes
// the one that gains most.
#include "passes/groups/band_costs.hpp"
#include "passes/groups/groups.hpp"
#include "passes/groups/regrouping.hpp"

namespace specconv::passes {
namespace {

// A run may hold nodes that are no members. They move out of its way.
enum class Role { kMember, kBefore, kAfter };

struct Entry : Candidate {
  bool is_described = false;
  // In the run that is being weighed.
  int trial = 0;
  Demand demand;
  bool is_needed_whole = false;
  Role role = Role::kAfter;
  // The best division of the nodes up to this one.
  double gain = 0;
  int first = -1;  // of the run that ends here, if one does
  Cutting cutting;
};

class Search {
 public:
  explicit Search(Builder& builder) : builder_(builder), costs_(builder.target()) {}

  void run() {
    const int count = number_nodes(builder_.graph());
    entries_ = builder_.make<Entry>(count);
    if (entries_ == nullptr) return;
    for (Node& node : builder_.graph()) {
      entries_[node.position].node = &node;
      if (node.previous == nullptr || node.next == nullptr) continue;
      find_image_axes(node);
      entries_[node.position].gain = entries_[node.position - 1].gain;
      try_runs_to(node.position);
    }
    for (int last = count - 2; last > 0 && builder_.ok(); --last) {
      const Entry& end = entries_[last];
      if (end.first < 0) continue;
      form(end.first, last, end.cutting);
      last = end.first;
    }
  }

 private:
  Entry& described(int number) {
    Entry& entry = entries_[number];
    if (std::exchange(entry.is_described, true)) return entry;
    Node& node = *entry.node;
    entry.is_sum = sums_image(node);
    const Shape shape = node.output().shape;
    if (entry.is_sum) node.output().shape = node.input().shape;
    entry.cuts = describe(builder_, node, entry);
    node.output().shape = shape;
    entry.is_view = node.op == &kView || (node.op == &kReshape && !rescales(entry));
    if (entry.cuts != 0) costs_.assess(entry);
    return entry;
  }

  void try_runs_to(int last) {
    const Node& node = *entries_[last].node;
    // Weighing one more node must take a small part of the time that the run itself will.
    constexpr std::int64_t kBytesForEachNode = 8192, kMostNodes = 96;
    std::int64_t bytes = node.outputs.empty() ? 0 : node.output().bytes();
    if (!node.inputs.empty() && node.has_input(0)) bytes += node.input().bytes();
    const auto most = static_cast<int>(lesser(bytes / kBytesForEachNode, kMostNodes));
    if (most < 4 || node.op == &kView || node.op == &kConcat) return;
    // Tensors that fit the cache gain less from bands than it takes to plan those at a new size.
    const auto l2_bytes = static_cast<std::int64_t>(builder_.target().machine.l2_bytes);
    if (bytes < l2_bytes / 4) return;
    const Entry& end = described(last);
    const Index* const size = end.size;
    if (size[kSamples] > 1) try_runs(last, most, kNoCut);
    if (bytes >= l2_bytes)
      try_runs(last, most, size[kColumns] > 3 * size[kRows] ? kColumns : kRows);
  }

  void try_runs(int last, int most, int sliding) {
    Entry& end = entries_[last];
    start(sliding);
    double best = 0;
    bool has_window = false;  // without one, it would only break up the layout of a plain pass
    for (int first = last; first > greater(last - most, 0) && builder_.ok(); --first) {
      const bool is_member = add(first, last) == Role::kMember;
      if (first == last && !is_member) return;
      const Operator* const op = entries_[first].node->op;
      has_window |= is_member && (op == &kConv || op == &kPool);
      if (is_member && has_window && first < last && !entries_[first].is_view &&
          entries_[first].node->op != &kConcat) {
        const BandCosts::Offer offer = costs_.best();
        if (offer.gain + entries_[first - 1].gain > end.gain) {
          end.gain = offer.gain + entries_[first - 1].gain;
          end.first = first;
          end.cutting = offer.cutting;
        }
        // A run that has begun to lose much will not recover.
        best = greater(best, offer.gain);
        if (offer.gain < best - costs_.alone() / 4) return;
      }
      if (open_ == 0) return;
    }
  }

  void start(int sliding) {
    ++trial_;
    open_ = 0;
    sliding_ = sliding;
    costs_.start(sliding);
  }

  Entry& in_trial(int number) {
    Entry& entry = entries_[number];
    if (std::exchange(entry.trial, trial_) != trial_)
      entry.demand = {}, entry.is_needed_whole = false;
    return entry;
  }

  static bool is_open(const Entry& entry) {
    return entry.demand.reads > 0 && !entry.is_needed_whole;
  }

  Role role_of(const Entry& entry) const {
    const bool is_read = entry.demand.reads > 0;
    const bool can_cut = sliding_ == kNoCut
                             ? (entry.cuts & 1U << kSamples) != 0 && entry.size[kSamples] > 1
                             : entry.cuts == (1U << kCuts) - 1 && entry.size[sliding_] > 1 &&
                                   !(entry.is_sum && is_read);
    if (entry.is_needed_whole || (is_read && !can_cut)) return Role::kBefore;
    const bool has_work = !entry.is_view && entry.node->op != &kConcat;
    return can_cut && (is_read || has_work) ? Role::kMember : Role::kAfter;
  }

  // Puts one more node at the front of the run.
  Role add(int number, int last) {
    described(number);
    Entry& entry = in_trial(number);
    const Node& node = *entry.node;
    open_ -= is_open(entry) ? 1 : 0;
    entry.role = role_of(entry);
    if (entry.role == Role::kAfter) return entry.role;
    // Its readers' parts need not end where its own can.
    entry.demand.overlaps |= entry.demand.reads > 0 && node.op == &kReshape && rescales(entry);
    if (entry.role == Role::kMember)
      costs_.add(entry, entry.demand, count_readers(node) > entry.demand.reads);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* const value = node.inputs[i].value;
      if (value == nullptr || value->producer == nullptr || value->producer->position >= last)
        continue;
      Entry& source = in_trial(value->producer->position);
      open_ -= is_open(source) ? 1 : 0;
      bool in_pieces = entry.role == Role::kMember;
      for (int cut = 0; cut < (sliding_ != kNoCut ? kCuts : 1); ++cut)
        in_pieces = in_pieces && follows(entry, i, cut);
      if (in_pieces) costs_.pass_on(entry, entry.demand, i, source.demand);
      source.is_needed_whole |= !in_pieces;
      open_ += is_open(source) ? 1 : 0;
    }
    return entry.role;
  }

  static int count_readers(const Node& node) {
    int count = 0;
    for (const Value& output : node.outputs) {
      for (const Use* use = output.readers; use != nullptr; use = use->next) ++count;
    }
    return count;
  }

  void form(int first, int last, const Cutting& cutting) {
    auto* const group = builder_.make<Group>();
    if (group == nullptr) return;
    group->cutting = cutting;
    group->workers = static_cast<int>(
        lesser<Index>(cutting.tasks() / cutting.tapers, builder_.target().machine.threads));
    start(cutting.sliding);
    for (int number = last; number >= first; --number) add(number, last);
    Node &front = *entries_[first].node, &after = *entries_[last].node->next;
    for (int number = first; number <= last; ++number) {
      Entry& entry = entries_[number];
      Node& node = *entry.node;
      if (entry.role != Role::kMember) {
        Graph::move(node, entry.role == Role::kBefore ? front : after);
        continue;
      }
      node.group = group;
      node.overlaps = entry.demand.overlaps ||
                      (entry.is_view && node.input().producer != nullptr &&
                       node.input().producer->group == group && node.input().producer->overlaps);
      if (node.op == &kReshape && !entry.is_view) node.op = &kReshapedCopy;
      if (entry.is_sum && cutting.sliding != kNoCut) sum_in_two_steps(builder_, node, after);
    }
    for (int number = first; number <= last; ++number) {
      if (entries_[number].node->overlaps) copy_out(builder_, *entries_[number].node);
    }
  }

  Builder& builder_;
  BandCosts costs_;
  Entry* entries_ = nullptr;
  int trial_ = 0, sliding_ = kNoCut;
  int open_ = 0;  // nodes before the run that could still join it
};

}  // namespace

void choose_bands(Builder& builder) { Search(builder).run(); }

}  // namespace specconv::passes
