#include "probes/pairing.h"

#include <algorithm>

#include "probes/leaves.h"

namespace kilter {
namespace {

bool same_test(const Forest& a, const Forest::Split& in_a, const Forest& b, const Forest::Split& in_b) {
  if (in_a.test != in_b.test || in_a.reading != in_b.reading || in_a.missing_left != in_b.missing_left)
    return false;
  if (in_a.reading == Forest::Reading::kZeroIsMissing && a.zero_band != b.zero_band) return false;
  return in_a.test == Forest::Test::kMember ? a.sets[in_a.set] == b.sets[in_b.set]
                                            : in_a.threshold == in_b.threshold;
}

std::vector<Forest::Child> unpaired_splits(const Forest& forest, const std::vector<bool>& paired) {
  std::vector<Forest::Child> splits = Paths(forest).splits();
  std::erase_if(splits, [&](Forest::Child split) { return paired[split]; });
  return splits;
}

}  // namespace

Differences find_differences(const Forest& reference, const Forest& candidate) {
  struct Place {
    Forest::Child in_reference;
    Forest::Child in_candidate;
    Branch from;
  };
  std::vector<Place> open;
  for (size_t tree = 0; tree < std::min(reference.roots.size(), candidate.roots.size()); ++tree) {
    open.push_back({reference.roots[tree], candidate.roots[tree], {}});
  }

  Differences differences;
  const bool compare_leaves = leaves_are_comparable(reference, candidate);
  std::vector<bool> reference_paired(reference.splits.size());
  std::vector<bool> candidate_paired(candidate.splits.size());
  while (!open.empty()) {
    const auto [a, b, from] = open.back();
    open.pop_back();
    if (Forest::is_leaf(a) || Forest::is_leaf(b)) {
      const bool both = Forest::is_leaf(a) && Forest::is_leaf(b);
      if (both && compare_leaves && from.split >= 0 && leaf_gap(reference, a, candidate, b) > 0) {
        differences.changed_leaves.push_back(from);
      }
      continue;
    }
    const Forest::Split& split_a = reference.splits[a];
    const Forest::Split& split_b = candidate.splits[b];
    // Each step pairs a new split, so shared subtrees cannot make the walk long.
    if (split_a.feature != split_b.feature || (reference_paired[a] && candidate_paired[b])) continue;
    reference_paired[a] = true;
    candidate_paired[b] = true;
    if (!same_test(reference, split_a, candidate, split_b)) differences.changed_splits.emplace_back(a, b);
    open.push_back({split_a.left, split_b.left, {a, true}});
    open.push_back({split_a.right, split_b.right, {a, false}});
  }
  differences.only_in_reference = unpaired_splits(reference, reference_paired);
  differences.only_in_candidate = unpaired_splits(candidate, candidate_paired);
  return differences;
}

}  // namespace kilter
