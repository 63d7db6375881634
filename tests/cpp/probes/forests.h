#pragma once

#include <vector>

#include "base/elements.h"
#include "base/random.h"
#include "kilter/forest.h"
#include "probes/split_rows.h"

namespace kilter {

inline Forest::Child add_leaf(Forest& forest, double weight) {
  const Forest::Vote vote{0, weight};
  return forest.add_leaf({&vote, 1});
}

inline Forest::Child add_split(Forest& forest, const Forest::Split& split) {
  forest.splits.push_back(split);
  return static_cast<Forest::Child>(forest.splits.size() - 1);
}

// Gives 1 on the left and 2 on the right.
inline Forest stump(Forest::Split split) {
  Forest forest;
  split.left = add_leaf(forest, 1);
  split.right = add_leaf(forest, 2);
  forest.roots.push_back(add_split(forest, split));
  return forest;
}

// Full trees in which every branch can be reached: a threshold lies within its path's bounds.
inline Forest random_forest(size_t trees, int depth, size_t features, uint64_t seed) {
  Forest forest;
  Random random(seed);
  using Bounds = std::vector<std::pair<double, double>>;
  const auto grow = [&](const auto& self, int levels, const Bounds& bounds) -> Forest::Child {
    if (levels == 0) return add_leaf(forest, random.uniform());
    const auto feature = static_cast<uint32_t>(random.below(features));
    const auto [low, high] = bounds[feature];
    Forest::Split split{.threshold = low + (high - low) * (0.3 + 0.4 * random.uniform()), .feature = feature};
    Bounds left = bounds;
    Bounds right = bounds;
    left[feature].second = right[feature].first = split.threshold;
    split.missing_left = random.below(2) == 0;
    split.left = self(self, levels - 1, left);
    split.right = self(self, levels - 1, right);
    return add_split(forest, split);
  };
  for (size_t tree = 0; tree < trees; ++tree)
    forest.roots.push_back(grow(grow, depth, Bounds(features, {-5, 5})));
  return forest;
}

inline Tensor all_rows(SplitRows& rows, size_t piece = 100) {
  std::vector<Tensor> parts = {rows.next(piece)};
  while (parts.back().shape()[0] > 0) parts.push_back(rows.next(piece));
  return stack_rows(parts);
}

}  // namespace kilter
