#pragma once

#include <map>
#include <string>
#include <vector>

#include "proof/side.h"

namespace kilter::proof {

// Rows on which two trees part: those whose features are all in these sets.
struct Witness {
  std::map<uint32_t, ValueSet> box;
  double gap = 0;  // between the two leaves
};

struct Walk {
  std::string difference;          // the first that was found, if any
  std::vector<Witness> witnesses;  // the widest gaps, the widest first
  std::vector<double> gaps;  // for each column, with no difference: the most that its leaves' sums differ by
};

// Whether two numbers could be one, stored in float32 or scaled in it.
bool differ_by_rounding(double a, double b);

// Meets every pair of leaves that one row can reach in the sides' first trees, then in their second ones,
// and so on. Throws Undecided if the budget runs out before a difference is found.
Walk walk_trees(Side& reference, Side& candidate, const Domain& domain, size_t features, Budget& budget);

}  // namespace kilter::proof
