#include "engine/ops/tree_tidying.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <utility>

namespace kilter::engine {
namespace {

using Child = Forest::Child;

// Numbers subtrees so that equal ones get the same number. Some converters copy a set's subtree
// for each of its members, where others share it.
class SubtreeNumbers {
 public:
  explicit SubtreeNumbers(const Forest& forest)
      : splits_(forest.splits.size()), leaves_(forest.leaf_count()) {
    std::map<std::vector<uint64_t>, uint64_t> numbers;
    const auto number = [&](std::vector<uint64_t> key) {
      return numbers.try_emplace(std::move(key), numbers.size()).first->second;
    };
    for (uint32_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      std::vector<uint64_t> key(1);
      for (const auto& vote : forest.votes_of(leaf)) {
        key.insert(key.end(), {vote.target, std::bit_cast<uint64_t>(vote.weight)});
      }
      leaves_[leaf] = number(std::move(key));
    }
    for (const Child at : forest.bottom_up()) {
      const Forest::Split& split = forest.splits[at];
      std::vector<uint64_t> key{1 + static_cast<uint64_t>(split.test), split.feature,
                                split.missing_left ? 1U : 0U, of(split.left), of(split.right)};
      const bool member = split.test == Forest::Test::kMember;
      for (const double value : member ? forest.sets[split.set] : std::span(&split.threshold, 1)) {
        key.push_back(std::bit_cast<uint64_t>(value));
      }
      splits_[at] = number(std::move(key));
    }
  }

  uint64_t of(Child child) const {
    return Forest::is_leaf(child) ? leaves_[Forest::leaf_index(child)] : splits_[child];
  }

 private:
  std::vector<uint64_t> splits_;
  std::vector<uint64_t> leaves_;
};

void merge_chains(Forest& forest) {
  const SubtreeNumbers numbers(forest);
  std::vector<bool> absorbed(forest.splits.size());
  const std::vector<Child> order = forest.bottom_up();
  for (auto at = order.rbegin(); at != order.rend(); ++at) {
    Forest::Split& head = forest.splits[*at];
    if (head.test != Forest::Test::kMember) continue;
    std::vector<double>& members = forest.sets[head.set];
    while (!absorbed[*at] && !Forest::is_leaf(head.right) && !absorbed[head.right]) {
      const Forest::Split& next = forest.splits[head.right];
      if (next.test != head.test || next.feature != head.feature ||
          numbers.of(next.left) != numbers.of(head.left)) {
        break;
      }
      members.insert(members.end(), forest.sets[next.set].begin(), forest.sets[next.set].end());
      head.missing_left = head.missing_left || next.missing_left;
      absorbed[std::exchange(head.right, next.right)] = true;
    }
    std::ranges::sort(members);
    members.erase(std::ranges::unique(members).begin(), members.end());
  }
}

void drop_idle_splits(Forest& forest) {
  std::vector<Forest::Split> kept;
  std::vector<std::vector<double>> kept_sets;
  std::vector<Child> moved_to(forest.splits.size());
  const auto moved = [&](Child child) { return Forest::is_leaf(child) ? child : moved_to[child]; };
  kept.reserve(forest.splits.size());
  for (const Child at : forest.bottom_up()) {
    Forest::Split split = forest.splits[at];
    split.left = moved(split.left);
    split.right = moved(split.right);
    moved_to[at] = split.left == split.right ? split.left : static_cast<Child>(kept.size());
    if (split.left == split.right) continue;
    if (split.test == Forest::Test::kMember) {
      kept_sets.push_back(std::move(forest.sets[split.set]));
      split.set = static_cast<uint32_t>(kept_sets.size() - 1);
    }
    kept.push_back(split);
  }
  std::ranges::transform(forest.roots, forest.roots.begin(), moved);
  forest.splits = std::move(kept);
  forest.sets = std::move(kept_sets);
}

}  // namespace

Forest tidy(Forest forest) {
  forest.validate();
  if (!forest.sets.empty()) merge_chains(forest);
  drop_idle_splits(forest);
  return forest;
}

}  // namespace kilter::engine
