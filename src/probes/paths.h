#pragma once

#include <cstdint>
#include <vector>

#include "kilter/forest.h"

namespace kilter {

// One side of a split.
struct Branch {
  Forest::Child split = -1;  // none if negative
  bool left = false;
};

// The way from a root to each split; the shortest, where subtrees are shared.
class Paths {
 public:
  explicit Paths(const Forest& forest);

  // The splits that a root reaches.
  const std::vector<Forest::Child>& splits() const { return splits_; }

  // None above a root.
  Branch above(Forest::Child split) const { return above_[split]; }

  // About how many nodes one row visits.
  double steps_per_row() const { return steps_per_row_; }

 private:
  std::vector<Forest::Child> splits_;
  std::vector<Branch> above_;
  double steps_per_row_ = 0;
};

}  // namespace kilter
