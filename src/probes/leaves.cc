#include "probes/leaves.h"

#include <algorithm>
#include <cmath>

#include "base/floats.h"

namespace kilter {
namespace {

bool may_give_leaf_indices(const Forest& forest) {
  return forest.targets == forest.roots.size() &&
         std::ranges::all_of(forest.votes, [](const Forest::Vote& vote) {
           return vote.weight >= 0 && vote.weight == std::trunc(vote.weight);
         });
}

double weight_gap(double a, double b) {
  if (narrowed(a) == narrowed(b) || (std::isnan(a) && std::isnan(b))) return 0;
  const double gap = std::abs(a - b);
  if (!std::isfinite(gap)) return kInfinity;
  return gap <= 0x1p-23 * std::abs(a) ? 0 : gap;
}

}  // namespace

bool leaves_are_comparable(const Forest& a, const Forest& b) {
  return may_give_leaf_indices(a) == may_give_leaf_indices(b);
}

double leaf_value(const Forest& forest, Forest::Child leaf) {
  const auto votes = forest.votes_of(Forest::leaf_index(leaf));
  return votes.empty() ? 0 : votes.back().weight;
}

double leaf_gap(const Forest& a, Forest::Child leaf_a, const Forest& b, Forest::Child leaf_b) {
  const auto votes_a = a.votes_of(Forest::leaf_index(leaf_a));
  const auto votes_b = b.votes_of(Forest::leaf_index(leaf_b));
  if (a.targets != b.targets || votes_a.size() != votes_b.size()) {
    return weight_gap(leaf_value(a, leaf_a), leaf_value(b, leaf_b));
  }
  double gap = 0;
  for (size_t i = 0; i < votes_a.size(); ++i) {
    const double weight_a = votes_a[i].weight;
    const double weight_b = votes_b[i].weight;
    gap = std::max(gap, votes_a[i].target == votes_b[i].target ? weight_gap(weight_a, weight_b)
                                                               : std::abs(weight_a) + std::abs(weight_b));
  }
  return gap;
}

}  // namespace kilter
