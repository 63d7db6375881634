#pragma once

#include <optional>
#include <span>
#include <vector>

#include "proof/normal_form.h"
#include "proof/value_set.h"

namespace kilter::proof {

// One model as a list of trees, whose leaves add straight to the margins of its columns.
class Side {
 public:
  struct Tree {
    uint32_t part = 0;
    Forest::Child root = 0;
    size_t number = 0;  // its place in the file
    uint32_t first_column = 0;
  };

  // The formula and the domain must outlive this.
  Side(const ForestFormula& formula, std::vector<Column> columns, const Domain& domain, Budget& budget);

  const std::vector<Column>& columns() const { return columns_; }

  // Those that can give more than one value, by the first column that they add to, then in the file's order.
  const std::vector<Tree>& trees() const { return trees_; }

  // For each column: its margin's constant, with the other trees added.
  const std::vector<double>& bases() const { return bases_; }

  const Forest& forest(const Tree& tree) const { return *formula_->parts[tree.part].forest; }
  const ValueSet& going_left(const Tree& tree, Forest::Child split, Budget& budget);

  // Calls visit(column, amount) for all that a leaf adds.
  template <class Visit>
  void for_each_share(const Tree& tree, Forest::Child leaf, Budget& budget, const Visit& visit) const {
    for (const Forest::Vote& vote : forest(tree).votes_of(Forest::leaf_index(leaf))) {
      const auto& uses = uses_[tree.part][vote.target];
      budget.spend(1 + uses.size());
      for (const auto& [column, weight] : uses) visit(column, weight * vote.weight);
    }
  }

  // Returns the leaf. `path`, if any, gets the splits on the way.
  Forest::Child descend(const Tree& tree, std::span<const double> row, Budget& budget,
                        std::vector<Forest::Child>* path = nullptr) const;

  std::vector<double> margins(std::span<const double> row, Budget& budget) const;
  std::vector<double> scores(std::vector<double> margins) const;

 private:
  const ForestFormula* formula_;
  const Domain* domain_;
  std::vector<Column> columns_;
  std::vector<std::vector<std::vector<std::pair<uint32_t, double>>>> uses_;  // by part and target
  std::vector<Tree> trees_;
  std::vector<double> bases_;
  std::vector<std::vector<std::optional<ValueSet>>> lefts_;  // by part and split, once asked for
};

}  // namespace kilter::proof
