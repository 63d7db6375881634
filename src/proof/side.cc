#include "proof/side.h"

#include <algorithm>
#include <cmath>

namespace kilter::proof {
namespace {

// Converters write a tree of one leaf as a split with two equal ones.
std::optional<Forest::Child> only_leaf(const Forest& forest, Forest::Child root) {
  if (Forest::is_leaf(root)) return root;
  const Forest::Split& split = forest.splits[root];
  const auto same = [](const Forest::Vote& a, const Forest::Vote& b) {
    return a.target == b.target && a.weight == b.weight;
  };
  if (Forest::is_leaf(split.left) && Forest::is_leaf(split.right) &&
      std::ranges::equal(forest.votes_of(Forest::leaf_index(split.left)),
                         forest.votes_of(Forest::leaf_index(split.right)), same)) {
    return split.left;
  }
  return std::nullopt;
}

}  // namespace

Side::Side(const ForestFormula& formula, std::vector<Column> columns, const Domain& domain, Budget& budget)
    : formula_(&formula), domain_(&domain), columns_(std::move(columns)) {
  for (const ForestFormula::Part& part : formula.parts) {
    uses_.emplace_back(part.forest->targets);
    lefts_.emplace_back(part.forest->splits.size());
  }
  for (uint32_t column = 0; column < columns_.size(); ++column) {
    bases_.push_back(columns_[column].margin.constant);
    for (const auto& [target, weight] : columns_[column].margin.weights)
      uses_[target.first][target.second].emplace_back(column, weight);
  }
  size_t number = 0;
  for (uint32_t part = 0; part < formula.parts.size(); ++part) {
    const Forest& trees = *formula.parts[part].forest;
    LeafFinder finder(trees);
    for (const Forest::Child root : trees.roots) {
      Tree tree{part, root, number++, UINT32_MAX};
      if (const auto leaf = only_leaf(trees, root)) {
        for_each_share(tree, *leaf, budget,
                       [&](uint32_t column, double amount) { bases_[column] += amount; });
        continue;
      }
      for (const uint32_t leaf : finder.below(root, budget)) {
        for_each_share(tree, ~static_cast<Forest::Child>(leaf), budget,
                       [&](uint32_t column, double /*amount*/) {
                         tree.first_column = std::min(tree.first_column, column);
                       });
      }
      trees_.push_back(tree);
    }
  }
  std::ranges::stable_sort(trees_, {}, &Tree::first_column);
}

const ValueSet& Side::going_left(const Tree& tree, Forest::Child split, Budget& budget) {
  std::optional<ValueSet>& left = lefts_[tree.part][split];
  if (!left) left = domain_->going_left(formula_->parts[tree.part], forest(tree).splits[split], budget);
  return *left;
}

Forest::Child Side::descend(const Tree& tree, std::span<const double> row, Budget& budget,
                            std::vector<Forest::Child>* path) const {
  const ForestFormula::Part& part = formula_->parts[tree.part];
  Forest::Child at = tree.root;
  while (!Forest::is_leaf(at)) {
    budget.spend(1);
    if (path != nullptr) path->push_back(at);
    const Forest::Split& split = part.forest->splits[at];
    at = part.forest->goes_left(split, seen_by(part, row[split.feature])) ? split.left : split.right;
  }
  return at;
}

std::vector<double> Side::margins(std::span<const double> row, Budget& budget) const {
  budget.spend(8 * bases_.size());
  std::vector<double> sums = bases_;
  for (const Tree& tree : trees_) {
    for_each_share(tree, descend(tree, row, budget), budget,
                   [&](uint32_t column, double amount) { sums[column] += amount; });
  }
  return sums;
}

std::vector<double> Side::scores(std::vector<double> margins) const {
  if (columns_[0].link == Link::kSoftmax) {
    const double largest = std::ranges::max(margins);
    double total = 0;
    for (double& margin : margins) total += margin = std::exp(margin - largest);
    for (double& margin : margins) margin /= total;
  }
  for (size_t i = 0; i < margins.size(); ++i)
    margins[i] = columns_[i].factor * apply_link(columns_[i].link, margins[i]) + columns_[i].offset;
  return margins;
}

}  // namespace kilter::proof
