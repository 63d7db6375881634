#include "kilter/forest.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/floats.h"

namespace kilter {

Forest::Child Forest::add_leaf(std::span<const Vote> leaf_votes) {
  votes.insert(votes.end(), leaf_votes.begin(), leaf_votes.end());
  vote_ends.push_back(static_cast<uint32_t>(votes.size()));
  return ~static_cast<Child>(vote_ends.size() - 1);
}

uint32_t Forest::features_needed() const {
  uint32_t needed = 0;
  for (const Split& split : splits) needed = std::max(needed, split.feature + 1);
  return needed;
}

double Forest::read(Reading reading, double value) const {
  switch (reading) {
    case Reading::kPlain: break;
    case Reading::kTruncated: return std::isinf(value) ? kNan : std::trunc(value);
    case Reading::kZeroIsMissing: return std::abs(value) > zero_band ? value : kNan;
  }
  return value;
}

bool Forest::goes_left(const Split& split, double value) const {
  value = read(split.reading, value);
  if (std::isnan(value)) return split.missing_left;
  if (split.test == Test::kMember) return std::ranges::binary_search(sets[split.set], value);
  return split.test == Test::kLess ? value < split.threshold : value <= split.threshold;
}

void Forest::start_scores(std::span<double> scores) const {
  // For the extremes, NaN stands for "no vote yet": fmin and fmax pass over it.
  std::ranges::fill(scores, aggregate == Aggregate::kMin || aggregate == Aggregate::kMax ? kNan : 0);
}

void Forest::add_votes(uint32_t leaf, double* scores) const {
  for (const Vote& vote : votes_of(leaf)) {
    double& score = scores[vote.target];
    switch (aggregate) {
      case Aggregate::kSum:
      case Aggregate::kAverage: score += vote.weight; break;
      case Aggregate::kMin: score = std::fmin(score, vote.weight); break;
      case Aggregate::kMax: score = std::fmax(score, vote.weight); break;
    }
  }
}

void Forest::finish_scores(std::span<double> scores) const {
  if (aggregate == Aggregate::kSum) return;
  for (double& score : scores) {
    if (aggregate == Aggregate::kAverage) {
      score /= static_cast<double>(std::max<size_t>(roots.size(), 1));
    } else if (std::isnan(score)) {
      score = 0;
    }
  }
}

void Forest::validate() const {
  for (const Vote& vote : votes) {
    if (vote.target >= targets)
      fail("a leaf votes for output {}, but there are only {}", vote.target, targets);
  }
  for (const Split& split : splits) {
    if (split.test == Test::kMember && split.set >= sets.size()) fail("a split names a set that is absent");
  }
  bottom_up();
}

std::vector<Forest::Child> Forest::bottom_up() const {
  enum class Visit : uint8_t { kNotYet, kOpen, kDone };
  std::vector<Visit> visits(splits.size(), Visit::kNotYet);
  std::vector<Child> order;
  std::vector<Child> path;
  for (size_t tree = 0; tree < roots.size(); ++tree) {
    // Whether `child` still had to be visited.
    const auto enter = [&](Child child) {
      if (is_leaf(child) ? leaf_index(child) >= leaf_count() : std::cmp_greater_equal(child, splits.size())) {
        fail("tree {} has a child index out of range", tree);
      }
      if (is_leaf(child) || visits[child] == Visit::kDone) return false;
      if (visits[child] == Visit::kOpen) fail("tree {} has a cycle: a node is its own descendant", tree);
      visits[child] = Visit::kOpen;
      path.push_back(child);
      return true;
    };
    enter(roots[tree]);
    while (!path.empty()) {
      if (enter(splits[path.back()].left) || enter(splits[path.back()].right)) continue;
      visits[path.back()] = Visit::kDone;
      order.push_back(path.back());
      path.pop_back();
    }
  }
  return order;
}

bool Forest::unfolds_compactly() const {
  // Doubles, because sharing can make the counts astronomical.
  std::vector<double> sizes(splits.size(), 0);
  const auto size_of = [&](Child child) { return is_leaf(child) ? 0 : sizes[child]; };
  for (const Child at : bottom_up()) sizes[at] = 1 + size_of(splits[at].left) + size_of(splits[at].right);
  double total = 0;
  for (const Child root : roots) total += size_of(root);
  return total <= 4 * static_cast<double>(splits.size()) + 1e5;
}

}  // namespace kilter
