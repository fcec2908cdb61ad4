#include "ledger.hpp"

#include <fmt/format.h>

namespace specconv::provider {
namespace {

struct Shelf {
  host::ForkSafeMutex mutex;  // for the ledgers' titles and lists too
  std::deque<std::shared_ptr<Ledger>> latest;
};

Shelf& shelf() {
  static auto* const kShelf = new Shelf;  // sessions may end after static objects have
  return *kShelf;
}
[[maybe_unused]] const bool kShelfIsMade = host::made_at_load(shelf);

}  // namespace

std::shared_ptr<Ledger> Ledger::open() {
  constexpr std::size_t kMostSessions = 64;
  const std::lock_guard lock(shelf().mutex);
  if (shelf().latest.size() == kMostSessions) shelf().latest.pop_front();
  return shelf().latest.emplace_back(std::make_shared<Ledger>());
}

void Ledger::set_title(std::string title) {
  const std::lock_guard lock(shelf().mutex);
  title_ = std::move(title);
}

Ledger::Entry& Ledger::add_part(std::string last_output, std::int64_t nodes,
                                std::int64_t convolutions) {
  const std::lock_guard lock(shelf().mutex);
  Entry& entry = entries_.emplace_back();
  entry.last_output = std::move(last_output);
  entry.nodes = nodes;
  entry.convolutions = convolutions;
  return entry;
}

std::string Ledger::text() const {
  if (entries_.empty()) return fmt::format("{}: specconv took nothing\n", title_);
  std::string table = fmt::format("{}: specconv took {} part{}\n", title_, entries_.size(),
                                  entries_.size() == 1 ? "" : "s");
  table += "  nodes  convolutions   calls  handed back  ms a call  of that planning  last output\n";
  for (const Entry& entry : entries_) {
    const double to_ms_a_call = 1e3 / static_cast<double>(std::max<std::int64_t>(entry.calls, 1));
    table += fmt::format("{:7}{:14}{:8}{:13}{:11.3f}{:18.3f}  {}\n", entry.nodes,
                         entry.convolutions, entry.calls.load(), entry.calls_handed_back.load(),
                         entry.seconds * to_ms_a_call, entry.planning_seconds * to_ms_a_call,
                         entry.last_output);
  }
  return table;
}

std::string Ledger::report_of_all() {
  const std::lock_guard lock(shelf().mutex);
  std::string all;
  for (const auto& ledger : shelf().latest) all += (all.empty() ? "" : "\n") + ledger->text();
  return all;
}

}  // namespace specconv::provider
