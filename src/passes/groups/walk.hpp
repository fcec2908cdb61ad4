// Which piece each member of a group computes in each band of a task. Planning walks every task to
// learn how large the pieces and the rings get, and a run takes the same steps.
#pragma once

#include "passes/groups/group.hpp"

namespace specconv::passes {

struct Box {
  Range along[kCuts];

  bool is_empty() const {
    return along[0].size() <= 0 || along[1].size() <= 0 || along[2].size() <= 0;
  }
};

class Walk {
 public:
  struct Held {
    Box box;       // along the sliding cut, from the first row still needed to the last written
    Index filled;  // the end of the rows that earlier bands wrote
    Index origin;  // the row at the start of its memory; the walk leaves this to its user
  };

  static std::int64_t bytes_for(const Group& group);

  Walk(const Group& group, Index task, std::byte* memory);

  // False if the task is finished.
  bool next_band();
  // Empty if the member has none in this band.
  Box piece_of(std::size_t member) const;
  Held& held_in(std::size_t ring) const { return held_[ring]; }

 private:
  struct Progress {
    Box need;     // all that it computes in this task
    Range piece;  // along the sliding cut
    Index wanted;
  };

  void find_needs(Index task);
  bool pull();
  void wait_for_sources();
  void find_held_rows();

  const Group& group_;
  int sliding_;  // without one, the single band is all of the samples
  std::span<Progress> progress_;
  std::span<Held> held_;
};

}  // namespace specconv::passes
