#include "host/measured_prices.hpp"

#include <algorithm>
#include <cmath>
#include <forward_list>
#include <sstream>

#include "host/forks.hpp"
#include "host/tuning_cache.hpp"

namespace specconv::host {
namespace {

// Prices mean nothing to another cost model, so the built-in ones are part of the subject.
TuningCache cache_for(sc_isa isa) {
  std::ostringstream subject;
  subject << "prices cpu" << cpu_name() << ' ' << sc_isa_name(isa) << " version " << sc_version();
  for (const double price : conv::built_in_prices(isa).cycles) {
    subject << ' ' << std::llround(price * 1e4);
  }
  return TuningCache(subject.str(), "prices-");
}

struct Known {
  ForkSafeMutex mutex;
  std::forward_list<sc_prices> all;  // a machine's description may point at any
  std::map<sc_isa, const sc_prices*> latest;
};

Known& known() {
  static auto* const kKnown = new Known;  // other threads may plan while the process ends
  return *kKnown;
}
[[maybe_unused]] const bool kKnownIsMade = made_at_load(known);

const sc_prices* load(sc_isa isa) {
  const TuningCache cache = cache_for(isa);
  std::optional<Figures> figures = cache.load();
  if (!figures) return nullptr;
  sc_prices prices{};
  for (int work = 0; work < conv::kWorkKinds; ++work) {
    prices.cycles[work] = (*figures)[std::to_string(work)];
  }
  if (std::ranges::min(prices.cycles) > 0) return &known().all.emplace_front(prices);
  cache.warn("lacks a price, so it is ignored");
  return nullptr;
}

}  // namespace

const sc_prices* measured_prices(sc_isa isa) {
  const std::lock_guard lock(known().mutex);
  if (!known().latest.contains(isa)) known().latest[isa] = load(isa);
  return known().latest[isa];
}

std::filesystem::path prices_path(sc_isa isa) { return cache_for(isa).path(); }

bool keep_prices(sc_isa isa, const sc_prices& prices) {
  Figures figures;
  for (int work = 0; work < conv::kWorkKinds; ++work) {
    figures[std::to_string(work)] = prices.cycles[work];
  }
  if (!cache_for(isa).store(figures)) return false;
  // As they were rounded, so that this process plans as the next one will.
  const std::lock_guard lock(known().mutex);
  known().latest[isa] = load(isa);
  return true;
}

}  // namespace specconv::host
