#include "check/rounded_scores.h"

#include <algorithm>
#include <cmath>

namespace kilter {
namespace {

bool is_rounding(double rounded, double score) {
  if (std::isnan(score)) return std::isnan(rounded);
  return rounded == std::trunc(rounded) && std::abs(rounded - score) <= 0.5;
}

}  // namespace

void mark_rounded_scores(std::vector<OutputPair>& pairs) {
  for (const OutputPair& scores : pairs) {
    const auto rounded = std::ranges::find(pairs, scores.name + "_round", &OutputPair::name);
    if (rounded == pairs.end() || scores.is_label) continue;
    rounded->is_label |= std::ranges::equal(rounded->reference, scores.reference, is_rounding) &&
                         std::ranges::equal(rounded->candidate, scores.candidate, is_rounding);
  }
}

}  // namespace kilter
