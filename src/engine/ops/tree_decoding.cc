#include "engine/ops/tree_decoding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/elements.h"
#include "base/text.h"
#include "engine/ops/tree_tidying.h"

namespace kilter::engine {
namespace {

using Child = Forest::Child;

// Numbered as TreeEnsemble's nodes_modes.
enum class Mode : uint8_t { kLeq, kLt, kGte, kGt, kEq, kNeq, kMember, kLeaf };

constexpr int64_t kMaxIndex = std::numeric_limits<int32_t>::max() - 1;
constexpr int64_t kMaxTargets = 1 << 24;

Mode mode_named(std::string_view name) {
  constexpr std::array<std::string_view, 8> kNames{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                                   "BRANCH_EQ",  "BRANCH_NEQ", "",           "LEAF"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end() || name.empty()) fail("the node mode {} is unknown", quote(name));
  return static_cast<Mode>(found - kNames.begin());
}

uint32_t index_of(int64_t value, std::string_view what) {
  if (value < 0 || value > kMaxIndex) fail("the {} {} is out of range", what, value);
  return static_cast<uint32_t>(value);
}

void require_size(std::string_view name, size_t found, size_t expected) {
  if (found != expected) fail("the attribute {} has {} entries, but {} are needed", name, found, expected);
}

std::span<const int64_t> read_ints(const Attributes& attributes, const std::string& name, size_t count) {
  require_size(name, attributes.list<int64_t>(name).size(), count);
  return attributes.list<int64_t>(name);
}

std::vector<int64_t> read_missing_sides(const Attributes& attributes, size_t count) {
  auto sides = attributes.get<std::vector<int64_t>>("nodes_missing_value_tracks_true", {});
  if (sides.empty()) sides.resize(count);
  require_size("nodes_missing_value_tracks_true", sides.size(), count);
  return sides;
}

Forest with_targets(int64_t targets) {
  if (targets < 1 || targets > kMaxTargets)
    fail("it has {} outputs; 1 to {} are supported", targets, kMaxTargets);
  return {.targets = static_cast<uint32_t>(targets)};
}

struct Branch {
  Mode mode;
  int64_t feature;
  double threshold;
  Child if_true;
  Child if_false;
  bool missing_is_true;
  std::vector<double> members;
};

void add_split(Branch branch, Forest& forest) {
  Forest::Split split{.threshold = branch.threshold,
                      .left = branch.if_true,
                      .right = branch.if_false,
                      .feature = index_of(branch.feature, "feature index"),
                      .missing_left = branch.missing_is_true};
  // Every comparison with a NaN threshold is false, but for "not equal".
  const bool comparable = !std::isnan(branch.threshold);
  if (branch.mode == Mode::kNeq || (comparable && (branch.mode == Mode::kGte || branch.mode == Mode::kGt))) {
    std::swap(split.left, split.right);
    split.missing_left = !split.missing_left;
  }
  if (branch.mode >= Mode::kEq || !comparable) {
    if (branch.mode != Mode::kMember && comparable) branch.members = {branch.threshold};
    split.test = Forest::Test::kMember;
    split.set = static_cast<uint32_t>(forest.sets.size());
    forest.sets.push_back(std::move(branch.members));
  } else if (branch.mode == Mode::kLt || branch.mode == Mode::kGte) {
    split.test = Forest::Test::kLess;
  }
  forest.splits.push_back(split);
}

// Finds a node's position in the attribute lists from its tree and its id.
class NodeFinder {
 public:
  NodeFinder(std::span<const int64_t> trees, std::span<const int64_t> ids) : trees_(trees), ids_(ids) {
    // Converters nearly always count trees, and each tree's nodes, from 0. That needs no search.
    bool counted = true;
    for (size_t i = 0; i < ids.size() && counted; ++i) {
      if (ids[i] == 0) tree_starts_.push_back(i);
      counted = !tree_starts_.empty() && trees[i] == std::ssize(tree_starts_) - 1 &&
                std::cmp_equal(ids[i], i - tree_starts_.back());
    }
    if (counted) return;
    for (size_t i = 0; i < ids.size(); ++i) entries_.push_back({{trees[i], ids[i]}, i});
    std::ranges::sort(entries_);
    if (const auto twin = std::ranges::adjacent_find(entries_, {}, &Entry::first); twin != entries_.end()) {
      fail("tree {} has two nodes with the id {}", twin->first.first, twin->first.second);
    }
  }

  size_t find(int64_t tree, int64_t id) const {
    size_t at = ids_.size();
    if (const auto found = std::ranges::lower_bound(entries_, Key{tree, id}, {}, &Entry::first);
        found != entries_.end()) {
      at = found->second;
    } else if (static_cast<size_t>(tree) < tree_starts_.size()) {
      at = tree_starts_[tree] + static_cast<size_t>(id);
    }
    if (at >= ids_.size() || trees_[at] != tree || ids_[at] != id) {
      fail("tree {} refers to the node {}, which is out of range", tree, id);
    }
    return at;
  }

 private:
  using Key = std::pair<int64_t, int64_t>;
  using Entry = std::pair<Key, size_t>;

  std::span<const int64_t> trees_;
  std::span<const int64_t> ids_;
  std::vector<size_t> tree_starts_;
  std::vector<Entry> entries_;  // sorted; empty if the nodes are counted
};

// `children` gives each listed node's place in the forest.
void read_votes(const Attributes& attributes, const std::string& prefix, const NodeFinder& finder,
                const std::vector<Child>& children, Forest& forest) {
  const std::vector<double> weights = read_reals(attributes, prefix + "_weights");
  const auto trees = read_ints(attributes, prefix + "_treeids", weights.size());
  const auto nodes = read_ints(attributes, prefix + "_nodeids", weights.size());
  const auto targets = read_ints(attributes, prefix + "_ids", weights.size());
  std::vector<std::pair<uint32_t, Forest::Vote>> by_leaf;
  by_leaf.reserve(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    // Old converters also gave weights to inner nodes, where they never count.
    const Child node = children[finder.find(trees[i], nodes[i])];
    if (!Forest::is_leaf(node)) continue;
    by_leaf.push_back({Forest::leaf_index(node), {index_of(targets[i], "output index"), weights[i]}});
  }
  const auto leaf_of = [](const auto& entry) { return entry.first; };
  if (!std::ranges::is_sorted(by_leaf, {}, leaf_of)) std::ranges::stable_sort(by_leaf, {}, leaf_of);
  forest.vote_ends.resize(std::ranges::count_if(children, Forest::is_leaf));
  for (const auto& [leaf, vote] : by_leaf) {
    forest.votes.push_back(vote);
    ++forest.vote_ends[leaf];
  }
  std::partial_sum(forest.vote_ends.begin(), forest.vote_ends.end(), forest.vote_ends.begin());
}

Forest::Aggregate aggregate_named(std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames{"SUM", "AVERAGE", "MIN", "MAX"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("the aggregate_function {} is unknown", quote(name));
  return static_cast<Forest::Aggregate>(found - kNames.begin());
}

}  // namespace

std::vector<double> read_reals(const Attributes& attributes, const std::string& name) {
  if (const auto* tensor = attributes.find<Tensor>(name + "_as_tensor")) return to_vector<double>(*tensor);
  const auto floats = attributes.list<float>(name);
  return {floats.begin(), floats.end()};
}

Forest decode_node_list(const Attributes& attributes, std::string_view votes, int64_t targets) {
  const auto mode_names = attributes.list<std::string>("nodes_modes");
  const size_t count = mode_names.size();
  const auto trees = read_ints(attributes, "nodes_treeids", count);
  const auto features = read_ints(attributes, "nodes_featureids", count);
  const auto if_true = read_ints(attributes, "nodes_truenodeids", count);
  const auto if_false = read_ints(attributes, "nodes_falsenodeids", count);
  const std::vector<int64_t> missing = read_missing_sides(attributes, count);
  const std::vector<double> thresholds = read_reals(attributes, "nodes_values");
  require_size("nodes_values", thresholds.size(), count);
  const NodeFinder finder(trees, read_ints(attributes, "nodes_nodeids", count));

  std::vector<Child> children(count);
  Child splits = 0;
  Child leaves = 0;
  for (size_t i = 0; i < count; ++i) children[i] = mode_names[i] == "LEAF" ? ~leaves++ : splits++;

  Forest forest = with_targets(targets);
  forest.aggregate = aggregate_named(attributes.get<std::string>("aggregate_function", "SUM"));
  forest.splits.reserve(splits);
  std::vector<bool> has_parent(count);
  for (size_t i = 0; i < count; ++i) {
    if (Forest::is_leaf(children[i])) continue;
    const size_t yes = finder.find(trees[i], if_true[i]);
    const size_t no = finder.find(trees[i], if_false[i]);
    has_parent[yes] = has_parent[no] = true;
    add_split(
        {mode_named(mode_names[i]), features[i], thresholds[i], children[yes], children[no], missing[i] != 0},
        forest);
  }

  // A tree starts at its first node, unless that has a parent and no cycle leads back to it.
  std::unordered_map<int64_t, size_t> tree_numbers;
  std::vector<std::array<size_t, 2>> starts;  // the first node, and the first without a parent
  for (size_t i = 0; i < count; ++i) {
    const auto [entry, added] = tree_numbers.try_emplace(trees[i], starts.size());
    if (added) starts.push_back({i, i});
    if (size_t& root = starts[entry->second][1]; has_parent[root] && !has_parent[i]) root = i;
  }
  read_votes(attributes, std::string(votes), finder, children, forest);
  for (const auto& start : starts) forest.roots.push_back(children[start[0]]);
  forest.validate();
  std::ranges::transform(starts, forest.roots.begin(), [&](const auto& start) { return children[start[1]]; });
  return tidy(std::move(forest));
}

Forest decode_tree_ensemble(const Attributes& attributes) {
  const auto modes = to_vector<int64_t>(attributes.get<Tensor>("nodes_modes"));
  const size_t count = modes.size();
  const auto features = read_ints(attributes, "nodes_featureids", count);
  const auto if_true = read_ints(attributes, "nodes_truenodeids", count);
  const auto if_false = read_ints(attributes, "nodes_falsenodeids", count);
  const auto true_is_leaf = read_ints(attributes, "nodes_trueleafs", count);
  const auto false_is_leaf = read_ints(attributes, "nodes_falseleafs", count);
  const std::vector<int64_t> missing = read_missing_sides(attributes, count);
  const auto thresholds = to_vector<double>(attributes.get<Tensor>("nodes_splits"));
  require_size("nodes_splits", thresholds.size(), count);
  const auto weights = to_vector<double>(attributes.get<Tensor>("leaf_weights"));
  const auto targets = read_ints(attributes, "leaf_targetids", weights.size());
  const auto members = to_vector<double>(attributes.get("membership_values", Tensor(DType::kFloat64, {0})));

  const int64_t highest_target = targets.empty() ? 0 : index_of(std::ranges::max(targets), "output index");
  Forest forest = with_targets(attributes.get<int64_t>("n_targets", highest_target + 1));
  constexpr std::array kAggregates{"AVERAGE", "SUM", "MIN", "MAX"};
  const auto aggregate = attributes.get<int64_t>("aggregate_function", 1);
  if (aggregate < 0 || aggregate > 3) fail("the aggregate_function {} is unknown", aggregate);
  forest.aggregate = aggregate_named(kAggregates[aggregate]);

  const auto child = [](int64_t index, bool leaf) {
    const auto at = static_cast<Child>(index_of(index, "child index"));
    return leaf ? ~at : at;
  };
  auto next_member = members.begin();
  forest.splits.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] < 0 || modes[i] > static_cast<int>(Mode::kMember))
      fail("the node mode {} is unknown", modes[i]);
    Branch branch{static_cast<Mode>(modes[i]),
                  features[i],
                  thresholds[i],
                  child(if_true[i], true_is_leaf[i] != 0),
                  child(if_false[i], false_is_leaf[i] != 0),
                  missing[i] != 0};
    if (branch.mode == Mode::kMember) {
      if (next_member == members.end()) fail("membership_values has no set for node {}", i);
      const auto end =
          std::find_if(next_member, members.end(), [](double value) { return std::isnan(value); });
      branch.members.assign(next_member, end);
      next_member = end == members.end() ? end : end + 1;
    }
    add_split(std::move(branch), forest);
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    forest.add_leaf(std::array{Forest::Vote{index_of(targets[i], "output index"), weights[i]}});
  }
  for (const int64_t root : attributes.list<int64_t>("tree_roots"))
    forest.roots.push_back(child(root, false));
  return tidy(std::move(forest));
}

}  // namespace kilter::engine
