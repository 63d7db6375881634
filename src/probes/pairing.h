#pragma once

#include <utility>
#include <vector>

#include "kilter/forest.h"
#include "probes/paths.h"

namespace kilter {

// Where a candidate's trees differ from the reference's, found by walking both in step.
struct Differences {
  // Splits in the same place and on the same feature, whose tests differ: the reference's first.
  std::vector<std::pair<Forest::Child, Forest::Child>> changed_splits;
  // The reference's branches that lead to different leaf values.
  std::vector<Branch> changed_leaves;
  // The splits of each forest that have no counterpart in the other.
  std::vector<Forest::Child> only_in_reference;
  std::vector<Forest::Child> only_in_candidate;
};

Differences find_differences(const Forest& reference, const Forest& candidate);

}  // namespace kilter
