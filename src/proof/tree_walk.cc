#include "proof/tree_walk.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <unordered_map>

namespace kilter::proof {
namespace {

using Child = Forest::Child;
using Nodes = std::array<Child, 2>;  // one of each tree

constexpr size_t kMostWitnesses = 64;

// A tree that differs is explored for wider gaps, the first few at length.
constexpr size_t kTreesExploredAtLength = 8;
constexpr uint64_t kLongExploration = 2'000'000;
constexpr uint64_t kShortExploration = 20'000;

// The set of rows under study is a box: a set of values for each feature. A split that some of them go left
// at, and some right, cuts it in two. The walk keeps its own stack, as a tree can be a very long chain.
class Walker {
 public:
  Walker(Side& reference, Side& candidate, const Domain& domain, size_t features, Budget& budget)
      : sides_{&reference, &candidate}, domain_(domain), budget_(budget), box_(features) {
    walk_.gaps.resize(reference.columns().size());
  }

  Walk run() && {
    try {
      for (size_t i = 0; i < sides_[0]->trees().size(); ++i) {
        trees_ = {sides_[0]->trees()[i], sides_[1]->trees()[i]};
        walk_pair();
      }
    } catch (const Undecided&) {
      if (walk_.difference.empty()) throw;
    }
    return std::move(walk_);
  }

 private:
  // Where to go on, once the box is as it was after `depth` cuts and has then been cut to `values`.
  struct Task {
    Nodes nodes;
    size_t depth;
    uint32_t feature;
    ValueSet values;
    size_t cut_side;
  };

  void walk_pair() {
    stop_at_ = UINT64_MAX;
    tree_gaps_.clear();
    partners_ = {};
    visit({trees_[0].root, trees_[1].root}, 0);
    while (!tasks_.empty() && budget_.spent() < stop_at_) {
      Task task = std::move(tasks_.back());
      tasks_.pop_back();
      undo_to(task.depth);
      trail_.emplace_back(task.feature, std::exchange(box_[task.feature], std::move(task.values)));
      // Taking turns keeps trees of one shape in step, even below splits that differ.
      visit(task.nodes, 1 - task.cut_side);
    }
    tasks_.clear();
    undo_to(0);
    for (const auto& [column, gap] : tree_gaps_) walk_.gaps[column] += gap;
  }

  void undo_to(size_t depth) {
    for (; trail_.size() > depth; trail_.pop_back())
      box_[trail_.back().first] = std::move(trail_.back().second);
  }

  void visit(Nodes nodes, size_t preferred) {
    const std::array cuts = {advance(0, nodes[0]), advance(1, nodes[1])};
    if (!cuts[0] && !cuts[1]) {
      meet(nodes);
      return;
    }
    const size_t side = cuts[preferred] ? preferred : 1 - preferred;
    const Forest::Split& split = sides_[side]->forest(trees_[side]).splits[nodes[side]];
    for (const size_t way : {1, 0}) {
      nodes[side] = way == 0 ? split.left : split.right;
      budget_.spend(8 + 2 * halves_[side][way].size());
      tasks_.push_back({nodes, trail_.size(), split.feature, halves_[side][way], side});
    }
  }

  // Passes the splits that send the whole box one way. Tells whether it stopped at one that cuts it.
  bool advance(size_t side, Child& at) {
    auto& [left, right] = halves_[side];
    while (!Forest::is_leaf(at)) {
      const Forest::Split& split = sides_[side]->forest(trees_[side]).splits[at];
      const ValueSet& test = sides_[side]->going_left(trees_[side], at, budget_);
      const ValueSet& values = box_[split.feature].empty() ? domain_.all() : box_[split.feature];
      budget_.spend(1 + (test.size() + values.size()) / 4);
      divide(values, test, left, right);
      if (!left.empty() && !right.empty()) return true;
      at = left.empty() ? split.right : split.left;
    }
    return false;
  }

  void meet(const Nodes& leaves) {
    budget_.spend(16);
    std::map<uint32_t, std::array<double, 2>> amounts;
    for (const size_t side : {0, 1}) {
      sides_[side]->for_each_share(trees_[side], leaves[side], budget_,
                                   [&](uint32_t column, double amount) { amounts[column][side] += amount; });
    }
    budget_.spend(4 * amounts.size());
    double widest = 0;
    for (const auto& [column, pair] : amounts) {
      const double gap = std::abs(pair[0] - pair[1]);
      tree_gaps_[column] = std::max(tree_gaps_[column], gap);
      if (!differ_by_rounding(pair[0], pair[1])) widest = std::max(widest, gap);
    }
    if (widest > 0) {
      report("gives other values for some inputs");
      keep_witness(widest);
    } else if (is_tangled(leaves)) {
      report("routes some inputs differently");
    }
  }

  // Leaves of equal value can hide a moved split. One leaf may stand for several of the other tree's, which
  // were copied or merged, but then none of those may have another partner. Tells whether that is broken.
  bool is_tangled(const Nodes& leaves) {
    std::array<Partners*, 2> own{};
    for (const size_t side : {0, 1}) {
      own[side] = &partners_[side].try_emplace(leaves[side], leaves[1 - side]).first->second;
      own[side]->several |= own[side]->first != leaves[1 - side];
    }
    return std::ranges::any_of(std::array{0, 1}, [&](int side) {
      return own[side]->several &&
             (own[1 - side]->several || partners_[1 - side].at(own[side]->first).several);
    });
  }

  void report(std::string_view what) {
    if (walk_.difference.empty()) walk_.difference = fmt::format("tree {} {}", trees_[0].number, what);
    if (stop_at_ != UINT64_MAX) return;
    stop_at_ = budget_.spent() +
               (differing_trees_++ < kTreesExploredAtLength ? kLongExploration : kShortExploration);
  }

  void keep_witness(double gap) {
    std::vector<Witness>& kept = walk_.witnesses;
    if (kept.size() == kMostWitnesses && gap <= kept.back().gap) return;
    Witness witness{.gap = gap};
    for (const auto& [feature, before] : trail_) {
      budget_.spend(witness.box.try_emplace(feature, box_[feature]).second ? 8 + box_[feature].size() : 1);
    }
    if (kept.size() == kMostWitnesses) kept.pop_back();
    kept.insert(std::ranges::upper_bound(kept, gap, std::greater{}, &Witness::gap), std::move(witness));
  }

  struct Partners {
    Child first;
    bool several = false;
  };

  std::array<Side*, 2> sides_;
  const Domain& domain_;
  Budget& budget_;
  Walk walk_;
  size_t differing_trees_ = 0;

  std::array<Side::Tree, 2> trees_;
  std::vector<ValueSet> box_;                         // by feature; empty for one that is free
  std::vector<std::pair<uint32_t, ValueSet>> trail_;  // each cut's feature, and its set before the cut
  std::vector<Task> tasks_;
  std::array<std::array<ValueSet, 2>, 2> halves_;  // of the box, at the split where each side stopped
  std::map<uint32_t, double> tree_gaps_;           // by column
  std::array<std::unordered_map<Child, Partners>, 2> partners_;  // by leaf
  uint64_t stop_at_ = 0;
};

}  // namespace

bool differ_by_rounding(double a, double b) {
  return std::abs(a - b) <= 2 * FLT_EPSILON * std::min(std::abs(a), std::abs(b)) + FLT_MIN;
}

Walk walk_trees(Side& reference, Side& candidate, const Domain& domain, size_t features, Budget& budget) {
  return Walker(reference, candidate, domain, features, budget).run();
}

}  // namespace kilter::proof
