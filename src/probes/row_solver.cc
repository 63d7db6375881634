#include "probes/row_solver.h"

#include <algorithm>
#include <bit>

#include "base/floats.h"

namespace kilter {

RowSolver::RowSolver(const FeatureValues& known, size_t features, bool narrow, Random& random)
    : known_(known), narrow_(narrow), random_(random), cells_(features) {}

void RowSolver::start(std::span<const double> values) {
  forget_probes();
  for (size_t i = 0; i < cells_.size(); ++i) cells_[i].value = narrow_ ? narrowed(values[i]) : values[i];
}

void RowSolver::forget_probes() {
  for (const uint32_t feature : added_) {
    cells_[feature].pinned = false;
    cells_[feature].conditions.clear();
  }
  added_.clear();
}

bool RowSolver::place(const Forest& forest, const Paths& paths, const Probe& probe) {
  Cell& aimed = cells_[forest.splits[probe.branch.split].feature];
  const double old_value = aimed.value;
  const bool was_pinned = aimed.pinned;
  ++steps_;
  if (probe.value) {
    const bool same = std::bit_cast<uint64_t>(*probe.value) == std::bit_cast<uint64_t>(aimed.value);
    if (!same && (aimed.pinned || !adopt(aimed, *probe.value))) return false;
    aimed.pinned = true;
  }
  const size_t earlier = added_.size();
  for (Branch at = probe.branch; at.split >= 0; at = paths.above(at.split)) {
    if (require({&forest, &forest.splits[at.split], at.left})) continue;
    // Values that moved meanwhile still meet the earlier conditions.
    for (; added_.size() > earlier; added_.pop_back()) cells_[added_.back()].conditions.pop_back();
    aimed.value = old_value;
    aimed.pinned = was_pinned;
    return false;
  }
  return true;
}

bool RowSolver::holds(const Condition& condition, double value) {
  ++steps_;
  return condition.forest->goes_left(*condition.split, value) == condition.left;
}

bool RowSolver::adopt(Cell& cell, double value) {
  if (narrow_) value = narrowed(value);
  if (!is_ordinary(value) && !std::isnan(value)) return false;
  // The newest condition is the likeliest to fail.
  const auto is_met = [&](const Condition& condition) { return holds(condition, value); };
  if (!std::all_of(cell.conditions.rbegin(), cell.conditions.rend(), is_met)) return false;
  cell.value = value;
  return true;
}

bool RowSolver::require(const Condition& condition) {
  const Forest::Split& split = *condition.split;
  Cell& cell = cells_[split.feature];
  const bool met = holds(condition, cell.value);
  if (cell.pinned && !met) return false;
  // A threshold that is looser than an earlier one adds nothing, which keeps the lists short.
  const auto implies = [&](const Condition& other) {
    const Forest::Split& tighter = *other.split;
    return other.forest == condition.forest && other.left == condition.left && tighter.test == split.test &&
           tighter.reading == split.reading &&
           (tighter.missing_left == split.missing_left || split.missing_left == condition.left) &&
           (condition.left ? tighter.threshold <= split.threshold : tighter.threshold >= split.threshold);
  };
  if (met && split.test != Forest::Test::kMember && std::ranges::any_of(cell.conditions, implies))
    return true;
  cell.conditions.push_back(condition);
  added_.push_back(split.feature);
  return met || search(split.feature);
}

bool RowSolver::search(uint32_t feature) {
  Cell& cell = cells_[feature];
  double low = -kInfinity;
  double high = kInfinity;
  bool is_categorical = false;
  const std::vector<double>* categories = &known_.categories(feature);
  for (const auto& [forest, split, left] : cell.conditions) {
    if (split->test == Forest::Test::kMember) {
      is_categorical = true;
      if (left && forest->sets[split->set].size() < categories->size())
        categories = &forest->sets[split->set];
    } else if (left) {
      high = std::min(high, split->threshold);
    } else {
      low = std::max(low, split->threshold);
    }
  }
  if (is_categorical) {
    const size_t first = random_.below(categories->size() + 1);
    for (size_t i = 0; i < categories->size(); ++i) {
      if (adopt(cell, (*categories)[(first + i) % categories->size()])) return true;
    }
    if (adopt(cell, known_.unseen_category(feature))) return true;
  }
  if (low <= high) {
    // Rounding can push a drawn value out of a narrow interval; its ends are then the last chance.
    const double top = narrow_ ? round_down<float>(high) : high;
    if (adopt(cell, known_.draw_between(feature, low, high, random_)) || adopt(cell, top) ||
        adopt(cell, narrow_ ? -round_down<float>(-low) : low)) {
      return true;
    }
  }
  return adopt(cell, 0) || adopt(cell, kNan);
}

}  // namespace kilter
