#include "convert/tree_operators.h"

#include <utility>

#include "base/floats.h"

namespace kilter {
namespace {

using Integers = std::vector<int64_t>;

// TreeEnsemble's numbers for its modes.
uint8_t mode_of(Forest::Test test) {
  constexpr uint8_t kBranchLeq = 0;
  constexpr uint8_t kBranchLt = 1;
  constexpr uint8_t kBranchMember = 6;
  return test == Forest::Test::kMember ? kBranchMember : test == Forest::Test::kLess ? kBranchLt : kBranchLeq;
}

// TreeEnsembleRegressor lists leaves among its nodes, and numbers the nodes of each tree from 0.
class RegressorNodes {
 public:
  explicit RegressorNodes(const Forest& forest) : forest_(forest) {
    for (size_t tree = 0; tree < forest.roots.size(); ++tree) add_tree(static_cast<int64_t>(tree));
  }

  std::vector<GraphBuilder::Attribute> attributes() && {
    return {{"n_targets", int64_t{forest_.targets}},
            {"post_transform", "NONE"},
            {"nodes_treeids", std::move(trees_)},
            {"nodes_nodeids", std::move(ids_)},
            {"nodes_modes", std::move(modes_)},
            {"nodes_featureids", std::move(features_)},
            {"nodes_values_as_tensor", Tensor::of(values_)},
            {"nodes_truenodeids", std::move(true_ids_)},
            {"nodes_falsenodeids", std::move(false_ids_)},
            {"nodes_missing_value_tracks_true", std::move(missing_true_)},
            {"target_treeids", std::move(leaf_trees_)},
            {"target_nodeids", std::move(leaf_ids_)},
            {"target_ids", std::move(leaf_targets_)},
            {"target_weights_as_tensor", Tensor::of(leaf_weights_)}};
  }

 private:
  // Breadth first, so that a child's number is known when its parent is written.
  void add_tree(int64_t tree) {
    std::vector<Forest::Child> queue;
    int64_t numbered = 0;
    const auto enqueue = [&](Forest::Child child) {
      queue.push_back(child);
      const bool is_set = !Forest::is_leaf(child) && forest_.splits[child].test == Forest::Test::kMember;
      return std::exchange(numbered,
                           numbered + (is_set ? std::ssize(forest_.sets[forest_.splits[child].set]) : 1));
    };
    int64_t id = enqueue(forest_.roots[tree]);
    const auto add_node = [&](const char* mode, const Forest::Split& split, double value, int64_t if_true,
                              int64_t if_false) {
      trees_.push_back(tree);
      ids_.push_back(id++);
      modes_.emplace_back(mode);
      features_.push_back(split.feature);
      values_.push_back(value);
      true_ids_.push_back(if_true);
      false_ids_.push_back(if_false);
      missing_true_.push_back(split.missing_left ? 1 : 0);
    };
    for (size_t next = 0; next < queue.size(); ++next) {
      if (Forest::is_leaf(queue[next])) {
        for (const Forest::Vote& vote : forest_.votes_of(Forest::leaf_index(queue[next]))) {
          leaf_trees_.push_back(tree);
          leaf_ids_.push_back(id);
          leaf_targets_.push_back(vote.target);
          leaf_weights_.push_back(vote.weight);
        }
        add_node("LEAF", {}, 0, 0, 0);
        continue;
      }
      const Forest::Split& split = forest_.splits[queue[next]];
      const int64_t left = enqueue(split.left);
      const int64_t right = enqueue(split.right);
      if (split.test != Forest::Test::kMember) {
        add_node(split.test == Forest::Test::kLess ? "BRANCH_LT" : "BRANCH_LEQ", split, split.threshold, left,
                 right);
        continue;
      }
      const std::vector<double>& members = forest_.sets[split.set];
      for (const double member : members) {
        add_node("BRANCH_EQ", split, member, left, member == members.back() ? right : id + 1);
      }
    }
  }

  const Forest& forest_;
  Integers trees_, ids_, features_, true_ids_, false_ids_, missing_true_;
  std::vector<std::string> modes_;
  std::vector<double> values_;
  Integers leaf_trees_, leaf_ids_, leaf_targets_;
  std::vector<double> leaf_weights_;
};

}  // namespace

std::string add_tree_ensemble(GraphBuilder& graph, const Forest& forest, const std::string& features) {
  Integers columns, true_ids, true_leaves, false_ids, false_leaves, missing_true, targets;
  std::vector<double> thresholds, members, weights;
  std::vector<uint8_t> modes;
  const auto add_child = [](Forest::Child child, Integers& ids, Integers& leaves) {
    ids.push_back(Forest::is_leaf(child) ? ~child : child);
    leaves.push_back(Forest::is_leaf(child) ? 1 : 0);
  };
  for (const Forest::Split& split : forest.splits) {
    columns.push_back(split.feature);
    thresholds.push_back(split.threshold);
    modes.push_back(mode_of(split.test));
    missing_true.push_back(split.missing_left ? 1 : 0);
    add_child(split.left, true_ids, true_leaves);
    add_child(split.right, false_ids, false_leaves);
    if (split.test == Forest::Test::kMember) {
      members.insert(members.end(), forest.sets[split.set].begin(), forest.sets[split.set].end());
      members.push_back(kNan);
    }
  }
  for (const Forest::Vote& vote : forest.votes) {
    targets.push_back(vote.target);
    weights.push_back(vote.weight);
  }
  std::vector<GraphBuilder::Attribute> attributes = {
      {"n_targets", int64_t{forest.targets}},
      {"tree_roots", Integers(forest.roots.begin(), forest.roots.end())},
      {"nodes_modes", Tensor::of(modes)},
      {"nodes_featureids", std::move(columns)},
      {"nodes_splits", Tensor::of(thresholds)},
      {"nodes_truenodeids", std::move(true_ids)},
      {"nodes_trueleafs", std::move(true_leaves)},
      {"nodes_falsenodeids", std::move(false_ids)},
      {"nodes_falseleafs", std::move(false_leaves)},
      {"nodes_missing_value_tracks_true", std::move(missing_true)},
      {"leaf_targetids", std::move(targets)},
      {"leaf_weights", Tensor::of(weights)}};
  if (!members.empty()) attributes.push_back({"membership_values", Tensor::of(members)});
  return graph.node("TreeEnsemble", {features}, attributes);
}

std::string add_tree_regressor(GraphBuilder& graph, const Forest& forest, const std::string& features,
                               const std::vector<double>& base) {
  std::vector<GraphBuilder::Attribute> attributes = RegressorNodes(forest).attributes();
  if (!base.empty()) attributes.push_back({"base_values_as_tensor", Tensor::of(base)});
  return graph.node("TreeEnsembleRegressor", {features}, attributes);
}

}  // namespace kilter
