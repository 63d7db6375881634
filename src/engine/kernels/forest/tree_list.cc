#include "engine/kernels/forest/tree_list.h"

#include <algorithm>

namespace kilter::kernels {
namespace {

constexpr int64_t kNoTarget = -1;
constexpr int64_t kSeveral = -2;

}  // namespace

TreeList::TreeList(const Forest& trees_of)
    : forest(&trees_of),
      sizes(forest->splits.size()),
      scalar(forest->aggregate == Forest::Aggregate::kSum ||
             forest->aggregate == Forest::Aggregate::kAverage) {
  std::vector<int64_t> targets(forest->splits.size());
  const auto target_of = [&](Forest::Child child) -> int64_t {
    if (!Forest::is_leaf(child)) return targets[child];
    const auto votes = forest->votes_of(Forest::leaf_index(child));
    if (votes.size() == 1) return votes[0].target;
    return votes.empty() ? kNoTarget : kSeveral;
  };
  for (const Forest::Child at : forest->bottom_up()) {
    const Forest::Split& split = forest->splits[at];
    const Size left = size_of(split.left);
    const Size right = size_of(split.right);
    const uint32_t leaves = left.leaves + right.leaves;
    sizes[at] = {leaves, 1 + std::max(left.depth, right.depth),
                 1 + (left.mean_depth * left.leaves + right.mean_depth * right.leaves) / leaves};
    const int64_t a = target_of(split.left);
    const int64_t b = target_of(split.right);
    targets[at] = a == kNoTarget ? b : (b == kNoTarget || a == b ? a : kSeveral);
  }
  for (const Forest::Child root : forest->roots) {
    scalar = scalar && target_of(root) != kSeveral;
    trees.push_back({root, static_cast<uint32_t>(std::max<int64_t>(target_of(root), 0))});
  }
  if (scalar) std::ranges::stable_sort(trees, {}, &Tree::target);
}

}  // namespace kilter::kernels
