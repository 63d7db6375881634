#include "kilter/forest.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "base/floats.h"

namespace kilter {
namespace {

// The bottom-up order without a search, for a valid forest whose children all come before their
// parents, or all after.
std::optional<std::vector<Forest::Child>> stored_order(const Forest& forest, bool children_first) {
  const auto count = static_cast<Forest::Child>(forest.splits.size());
  // The leaves in reverse, then the splits, so that one offset serves both.
  const auto leaves = static_cast<int64_t>(forest.leaf_count());
  std::vector<uint8_t> reached(leaves + count);
  for (const Forest::Child root : forest.roots) {
    if (root < -leaves || root >= count) return std::nullopt;
    reached[leaves + root] = 1;
  }
  std::vector<Forest::Child> order(count);
  auto next = order.end();
  for (Forest::Child i = 0; i < count; ++i) {
    const Forest::Child at = children_first ? count - 1 - i : i;
    if (reached[leaves + at] == 0) continue;
    for (const Forest::Child child : {forest.splits[at].left, forest.splits[at].right}) {
      const bool misplaced =
          children_first ? child >= at : static_cast<uint32_t>(child) <= static_cast<uint32_t>(at);
      if (misplaced || child < -leaves || child >= count) return std::nullopt;
      reached[leaves + child] = 1;
    }
    *--next = at;
  }
  order.erase(order.begin(), next);
  return order;
}

}  // namespace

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
  for (const bool children_first : {true, false}) {
    if (auto order = stored_order(*this, children_first)) return std::move(*order);
  }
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
