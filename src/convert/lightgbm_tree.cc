#include "convert/lightgbm_tree.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/floats.h"
#include "base/text.h"

namespace kilter {
namespace {

// The parts of decision_type.
constexpr int64_t kCategoricalBit = 1;
constexpr int64_t kDefaultLeftBit = 2;
constexpr int64_t kMissingShift = 2;
enum MissingType : uint8_t { kMissingNone, kMissingZero, kMissingNan };

constexpr std::array<std::string_view, 2> kChildKeys = {"left_child", "right_child"};
using Children = std::array<std::vector<int64_t>, 2>;

// Every node but the root must have exactly one parent, and hang from the root.
void check_structure(const Children& children) {
  const auto splits = std::ssize(children[0]);
  // Leaves follow the splits.
  constexpr int64_t kUnreached = -1;
  std::vector<int64_t> parents(2 * splits + 1, kUnreached);
  parents[0] = 0;
  for (std::vector<int64_t> open = {0}; !open.empty();) {
    const int64_t node = open.back();
    open.pop_back();
    for (size_t side = 0; side < 2; ++side) {
      const int64_t child = children[side][node];
      if (child >= splits || child < ~splits) {
        fail("{} of split {} is {}, a child index out of range: expected {} to {}", kChildKeys[side], node,
             child, ~splits, splits - 1);
      }
      int64_t& parent = parents[child < 0 ? splits + ~child : child];
      if (parent != kUnreached) {
        int64_t above = node;
        while (above != child && above != 0) above = parents[above];
        fail("{} of split {} is {}, {}", kChildKeys[side], node, child,
             above == child ? "which makes a cycle" : "which is already the child of a split");
      }
      parent = node;
      if (child >= 0) open.push_back(child);
    }
  }
  const auto lost = std::ranges::find(parents, kUnreached);
  if (lost != parents.end()) fail("no path from the root leads to split {}", lost - parents.begin());
}

uint32_t checked_feature(std::string_view key, int64_t feature, const TreeModel& model) {
  const auto count = std::ssize(model.features.names);
  if (feature < 0 || feature >= count) {
    fail("{} holds {}, a feature index out of range: the model has {}", key, feature,
         count_of(count, "feature"));
  }
  return static_cast<uint32_t>(feature);
}

void add_sets(const LightGbmFields& tree, Forest& forest) {
  const int64_t count = tree.integer("num_cat", 0);
  if (count == 0) return;
  const std::vector<int64_t> bounds = tree.integers("cat_boundaries", count + 1);
  if (bounds.front() != 0 || !std::ranges::is_sorted(bounds)) fail("cat_boundaries should rise from 0");
  const std::vector<int64_t> words = tree.integers("cat_threshold", bounds.back());
  for (int64_t set = 0; set < count; ++set) {
    std::vector<double>& members = forest.sets.emplace_back();
    for (int64_t at = bounds[set]; at < bounds[set + 1]; ++at) {
      if (!std::in_range<uint32_t>(words[at]))
        fail("cat_threshold holds {}, which is not 32 bits", words[at]);
      for (int bit = 0; bit < 32; ++bit) {
        if ((words[at] >> bit & 1) != 0)
          members.push_back(static_cast<double>(32 * (at - bounds[set]) + bit));
      }
    }
  }
}

// The threshold at which a plain `<=` sends the whole zero band where LightGBM sends 0.
double outside_zero_band(double threshold) {
  if (threshold < -kLightGbmZeroBand || threshold >= kLightGbmZeroBand) return threshold;
  return threshold >= 0 ? kLightGbmZeroBand : next_down(-kLightGbmZeroBand);
}

void set_comparison(Forest::Split& split, int64_t decision, double threshold) {
  const int64_t missing = decision >> kMissingShift;
  split.missing_left = missing == kMissingNone ? 0 <= threshold : (decision & kDefaultLeftBit) != 0;
  split.reading = missing == kMissingZero ? Forest::Reading::kZeroIsMissing : Forest::Reading::kPlain;
  split.threshold = missing == kMissingZero ? threshold : outside_zero_band(threshold);
}

// Before the tree's leaves are added.
void add_splits(const LightGbmFields& tree, size_t count, TreeModel& model) {
  Forest& forest = model.forest;
  const Children children = {tree.integers(kChildKeys[0], count), tree.integers(kChildKeys[1], count)};
  const std::vector<int64_t> features = tree.integers("split_feature", count);
  const std::vector<int64_t> decisions = tree.integers("decision_type", count);
  const std::vector<double> thresholds = tree.numbers("threshold", count);
  check_structure(children);
  const size_t first_set = forest.sets.size();
  add_sets(tree, forest);
  const size_t sets = forest.sets.size() - first_set;

  const auto first_split = std::ssize(forest.splits);
  const auto first_leaf = static_cast<int64_t>(forest.leaf_count());
  const auto placed = [&](int64_t child) {
    return static_cast<Forest::Child>(child < 0 ? child - first_leaf : child + first_split);
  };
  for (size_t i = 0; i < count; ++i) {
    Forest::Split split{.left = placed(children[0][i]),
                        .right = placed(children[1][i]),
                        .feature = checked_feature("split_feature", features[i], model)};
    const double threshold = thresholds[i];
    if (decisions[i] < 0 || decisions[i] >> kMissingShift > kMissingNan) {
      fail("decision_type of split {} is {}, but should be from 0 to 11", i, decisions[i]);
    }
    if (std::isnan(threshold)) fail("threshold of split {} is not a number", i);
    if ((decisions[i] & kCategoricalBit) == 0) {
      set_comparison(split, decisions[i], threshold);
    } else if (threshold >= 0 && threshold < static_cast<double>(sets)) {
      split.test = Forest::Test::kMember;
      split.reading = Forest::Reading::kTruncated;
      split.set = static_cast<uint32_t>(first_set + static_cast<size_t>(threshold));
    } else {
      fail("split {} names category set {}, but num_cat is {}", i, threshold, sets);
    }
    forest.splits.push_back(split);
  }
}

std::vector<LinearLeaf> read_linear_leaves(const LightGbmFields& tree, size_t count, const TreeModel& model) {
  const std::vector<double> constants = tree.numbers("leaf_const", count);
  const std::vector<int64_t> sizes = tree.integers("num_features", count);
  size_t total = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > INT32_MAX) fail("num_features holds {}, where a count was expected", size);
    total += size;
  }
  const std::vector<int64_t> features = tree.integers("leaf_features", total);
  const std::vector<double> coefficients = tree.numbers("leaf_coeff", total);
  std::vector<LinearLeaf> leaves(count);
  for (size_t leaf = 0, at = 0; leaf < count; ++leaf) {
    leaves[leaf].constant = constants[leaf];
    for (const size_t end = at + sizes[leaf]; at < end; ++at) {
      leaves[leaf].terms.push_back({checked_feature("leaf_features", features[at], model), coefficients[at]});
    }
  }
  return leaves;
}

}  // namespace

void add_lightgbm_tree(const LightGbmFields& tree, TreeModel& model) {
  Forest& forest = model.forest;
  const size_t count = tree.integer("num_leaves", 1);
  const std::vector<double> values = tree.numbers("leaf_value", count);
  const auto target = static_cast<uint32_t>(forest.roots.size() % forest.targets);
  if (count == 1) {
    forest.roots.push_back(~static_cast<Forest::Child>(forest.leaf_count()));
  } else {
    forest.roots.push_back(static_cast<Forest::Child>(forest.splits.size()));
    add_splits(tree, count - 1, model);
  }

  const bool is_linear = tree.has("is_linear") && tree.integer("is_linear", 0, 1) == 1;
  std::vector<LinearLeaf> leaves =
      is_linear ? read_linear_leaves(tree, count, model) : std::vector<LinearLeaf>(count);
  for (size_t i = 0; i < count; ++i) {
    if (!is_linear) leaves[i].constant = values[i];
    // Without features none can be NaN, so leaf_value is never used.
    const Forest::Vote vote{target, leaves[i].terms.empty() ? leaves[i].constant : values[i]};
    forest.add_leaf({&vote, 1});
    model.linear_leaves.push_back(std::move(leaves[i]));
  }
}

}  // namespace kilter
