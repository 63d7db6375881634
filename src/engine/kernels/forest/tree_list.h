#pragma once

#include <cstdint>
#include <vector>

#include "kilter/forest.h"

namespace kilter::kernels {

// A forest's trees in the order that the kernels add them up, with their sizes. Each target's trees
// keep their order, so the sums equal the reference's to the last bit.
struct TreeList {
  struct Size {
    uint32_t leaves = 1;
    uint32_t depth = 0;
    double mean_depth = 0;  // over its leaves
  };

  struct Tree {
    Forest::Child root;
    uint32_t target;  // when `scalar`
  };

  explicit TreeList(const Forest& trees_of);

  Size size_of(Forest::Child child) const { return Forest::is_leaf(child) ? Size() : sizes[child]; }

  // When `scalar`: what the leaf adds to its tree's target.
  double weight_of(Forest::Child leaf) const {
    const auto votes = forest->votes_of(Forest::leaf_index(leaf));
    return votes.empty() ? 0 : votes[0].weight;
  }

  const Forest* forest;
  std::vector<Tree> trees;
  std::vector<Size> sizes;  // by split
  bool scalar;              // whether every tree adds one number to one target
};

}  // namespace kilter::kernels
