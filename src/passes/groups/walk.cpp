#include "passes/groups/walk.hpp"

namespace specconv::passes {
namespace {

constexpr Range kNothing{PTRDIFF_MAX / 2, 0};
constexpr Box kNowhere{{kNothing, kNothing, kNothing}};

void widen(Range& range, Range other) {
  range = {lesser(range.begin, other.begin), greater(range.end, other.end)};
}

Box own_part(const Member& member, const Cutting& cutting, Index task) {
  constexpr std::int64_t kWhole = 16, kTaperStarts[Cutting::kTapers + 1] = {0, 12, 15, kWhole};
  const Index taper = task / (cutting.tasks() / cutting.tapers);
  Box box;
  for (int cut = kCuts - 1; cut >= 0; task /= cutting.parts[cut--]) {
    const std::int64_t parts = cutting.parts[cut], part = task % parts;
    const std::int64_t granule = member.granule[cut], count = member.size[cut] / granule;
    const auto position = [&](std::int64_t within) {
      return static_cast<Index>((part * kWhole + within) * count / (parts * kWhole) * granule);
    };
    box.along[cut] = cut == cutting.sliding && cutting.tapers > 1
                         ? Range{position(kTaperStarts[taper]), position(kTaperStarts[taper + 1])}
                         : Range{position(0), position(kWhole)};
  }
  return box;
}

}  // namespace

std::int64_t Walk::bytes_for(const Group& group) {
  return whole_lines(static_cast<std::int64_t>(group.members.size() * sizeof(Progress) +
                                               group.rings.size() * sizeof(Held)));
}

Walk::Walk(const Group& group, Index task, std::byte* memory)
    : group_(group),
      sliding_(group.cutting.sliding != kNoCut ? group.cutting.sliding : kSamples),
      progress_(reinterpret_cast<Progress*>(memory), group.members.size()),
      held_(reinterpret_cast<Held*>(progress_.data() + progress_.size()), group.rings.size()) {
  for (Progress& progress : progress_) progress = {kNowhere, {}, 0};
  for (Held& held : held_) held = {kNowhere, 0, 0};
  find_needs(task);
}

// A sink's part is its own, and any other member computes what its readers meet.
void Walk::find_needs(Index task) {
  for (std::size_t m = progress_.size(); m-- > 0;) {
    const Member& member = group_.members[m];
    Box& need = progress_[m].need;
    const Box own = member.is_sink ? own_part(member, group_.cutting, task) : kNowhere;
    for (int cut = 0; cut < kCuts && !own.is_empty(); ++cut) widen(need.along[cut], own.along[cut]);
    if (need.is_empty()) {
      need = {};
      continue;
    }
    for (int cut = 0; cut < kCuts; ++cut) {
      Range& range = need.along[cut];
      const Index granule = member.granule[cut];
      if (granule > 1) range = {range.begin / granule * granule, round_up(range.end, granule)};
      for (const Operand& input : member.inputs()) {
        if (input.source >= 0)
          widen(progress_[input.source].need.along[cut], input.reach[cut].of(range));
      }
      for (const Operand& output : member.outputs()) {
        if (output.ring >= 0) widen(held_[output.ring].box.along[cut], range);
      }
    }
    progress_[m].piece.end = need.along[sliding_].begin;
  }
  for (Held& held : held_) held.box.along[sliding_].end = 0;
}

bool Walk::next_band() {
  if (!pull()) return false;
  wait_for_sources();
  find_held_rows();
  return true;
}

// The sinks that are furthest behind each want a band, and what a piece meets is wanted of its
// sources. A member's first piece is what is left over, so that it keeps in step with its reader.
bool Walk::pull() {
  const auto share_done = [&](const Progress& progress) {
    const Range need = progress.need.along[sliding_];
    return progress.piece.end == need.end ? 1
                                          : static_cast<double>(progress.piece.end - need.begin) /
                                                static_cast<double>(need.size());
  };
  double least = 1;
  for (std::size_t m = 0; m < progress_.size(); ++m) {
    progress_[m].wanted = 0;
    if (group_.members[m].is_sink) least = lesser(least, share_done(progress_[m]));
  }
  if (least == 1) return false;
  for (std::size_t m = progress_.size(); m-- > 0;) {
    const Member& member = group_.members[m];
    Progress& progress = progress_[m];
    const Range need = progress.need.along[sliding_];
    const Index done = progress.piece.end, lacking = progress.wanted - done;
    Index rows = lacking > 0 || (member.is_sink && share_done(progress) == least) ? member.band : 0;
    if (lacking > 0 && (done == need.begin || !member.node->is_split()))
      rows = round_up((lacking - 1) % member.band + 1, member.granule[sliding_]);
    progress.piece = {done, lesser(done + rows, need.end)};
    for (const Operand& input : member.inputs()) {
      if (input.source < 0 || progress.piece.size() == 0) continue;
      Index& wanted = progress_[input.source].wanted;
      wanted = greater(wanted, input.reach[sliding_].of(progress.piece).end);
    }
  }
  return true;
}

// A sink or a view that meets only its own rows takes them as they come, from the cache.
void Walk::wait_for_sources() {
  for (std::size_t m = 0; m < progress_.size(); ++m) {
    const Member& member = group_.members[m];
    Range& piece = progress_[m].piece;
    bool follows = member.is_sink || !member.node->is_split(), has_source = false, is_ready = true;
    Index end = lesser(piece.begin + member.band, progress_[m].need.along[sliding_].end);
    for (const Operand& input : member.inputs()) {
      if (input.source < 0) continue;
      const Index written = progress_[input.source].piece.end;
      has_source = true;
      follows = follows && input.reach[sliding_].is_identity();
      is_ready = is_ready && input.reach[sliding_].of(piece).end <= written;
      end = lesser(end, written);
    }
    if (!is_ready) piece.end = piece.begin;
    if (follows && has_source) piece.end = greater(end, piece.begin);
  }
}

void Walk::find_held_rows() {
  for (Held& held : held_) {
    held.filled = held.box.along[sliding_].end;
    held.box.along[sliding_].begin = kNothing.begin;
  }
  for (std::size_t m = 0; m < progress_.size(); ++m) {
    const Member& member = group_.members[m];
    const Range piece = progress_[m].piece;
    if (piece.begin == progress_[m].need.along[sliding_].end) continue;
    for (const Operand& operand : member.operands) {
      if (operand.ring < 0) continue;
      const Range met = operand.reach[sliding_].of(piece);
      widen(held_[operand.ring].box.along[sliding_], {met.begin, piece.size() > 0 ? met.end : 0});
    }
  }
}

Box Walk::piece_of(std::size_t member) const {
  Box box = progress_[member].need;
  box.along[sliding_] = progress_[member].piece;
  return box;
}

}  // namespace specconv::passes
