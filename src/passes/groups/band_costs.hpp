// What a run of nodes would gain as a group in inference, and how it is best cut. All sums are kept
// as the run grows, so each further node costs the search a constant time.
#pragma once

#include "conv/planning/work.hpp"
#include "passes/groups/reach.hpp"

namespace specconv::passes {

// What the members that read a node ask of it. Lengths are in its own positions.
struct Demand {
  int reads = 0;
  bool overlaps = false;       // a part of it is more than its own share
  double seam[kCuts] = {};     // how much more, where two parts meet
  double lead = 0, trail = 0;  // of its first and its last reader, ahead of the sinks
  double bands = 1;            // that one piece of a reader meets
  double read_lines = 0, read_cycles = 0;
};

// A node, with what it costs alone. Cycles are those of all threads together.
struct Candidate : Member {
  unsigned cuts = 0;     // a bit for each that it allows
  bool is_view = false;  // or so it is likely to be, once it is laid out
  bool is_sum = false;   // see sums_image()
  double arithmetic_cycles = 0, cycles = 0;
  double weight_bytes = 0, weight_cycles = 0;  // that each piece reads, and spends on that
  int tile = 1;                                // bands should be a multiple of this
  bool has_large_window = false;               // so a transform's tiles overlap by much of a band
};

class BandCosts {
 public:
  explicit BandCosts(const Target& target);

  void assess(Candidate& candidate) const;

  // Begins a run that has no members.
  void start(int sliding);
  // Adds a node before the others.
  void add(const Candidate& candidate, const Demand& demand, bool escapes);
  // What that node asks of one of its inputs' producers.
  void pass_on(const Candidate& reader, const Demand& own, std::size_t input, Demand& demand) const;

  struct Offer {
    double gain = 0;  // in cycles of the whole run
    Cutting cutting = {};
  };
  Offer best() const;
  double alone() const { return sums_.alone; }
  double working_bytes(const Cutting& cutting) const;

 private:
  double line_price(double bytes_of_each_thread) const;
  double cycles_to_move(const Value& value) const;
  double cycles_of(const Cutting& cutting) const;
  Index band_for(double bytes, Cutting cutting) const;

  const Target& target_;
  const sc_prices& prices_;
  double threads_, lanes_;

  struct Sums {
    int sliding = kNoCut;
    Index least_size[kCuts] = {PTRDIFF_MAX, PTRDIFF_MAX, PTRDIFF_MAX};
    Index most_rows = 1, tile = 1;
    double alone = 0;                 // as time, so for one thread
    double cycles = 0;                // without the traffic that stays within
    double inner_lines = 0;           // that traffic
    double seam_cycles[kCuts] = {};   // for each seam
    double band_cycles = 0;           // if bands were one row long; it falls as they grow
    double first_band_cycles = 0;     // for a piece of every member
    double piece_cycles_of_rows = 0;  // the same, for a piece of each row
    double weight_lines = 0, weight_lines_of_rows = 0;
    // Of one sample, or of one of its rows under a sliding cut.
    double lasting_bytes = 0, passing_bytes = 0, kept_bytes = 0;
  } sums_;
};

}  // namespace specconv::passes
