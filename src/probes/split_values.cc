#include "probes/split_values.h"

#include <algorithm>

#include "base/floats.h"

namespace kilter {

double SplitValues::at_most(double value) const { return narrow_ ? round_down<float>(value) : value; }
double SplitValues::above(double value) const {
  return narrow_ ? next_up(round_down<float>(value)) : next_up(value);
}
double SplitValues::below(double value) const {
  return narrow_ ? next_down(round_down<float>(value)) : next_down(value);
}

void SplitValues::add(const Forest& forest, const Forest::Split& split, Round round,
                      std::vector<double>& values) const {
  const auto first = std::ssize(values);
  if (split.test == Forest::Test::kMember) {
    add_for_set(forest.sets[split.set], split.feature, round, values);
  } else {
    add_for_threshold(split, round, values);
  }
  if (round == Round::kSpecials) values.insert(values.end(), {kNan, 0.0});
  const auto extreme = [](double value) { return !is_ordinary(value) && !std::isnan(value); };
  values.erase(std::remove_if(values.begin() + first, values.end(), extreme), values.end());
  if (narrow_) std::transform(values.begin() + first, values.end(), values.begin() + first, narrowed);
}

void SplitValues::add_for_threshold(const Forest::Split& split, Round round,
                                    std::vector<double>& values) const {
  const double threshold = split.threshold;
  // For `<`, the edge lies below a threshold that this precision can hold.
  const bool edge_is_below = split.test == Forest::Test::kLess && at_most(threshold) == threshold;
  switch (round) {
    case Round::kEdges:
      values.insert(values.end(), {at_most(threshold), edge_is_below ? below(threshold) : above(threshold)});
      break;
    case Round::kSpecials:
      if (split.reading == Forest::Reading::kZeroIsMissing || std::abs(threshold) <= 2 * zero_band_) {
        values.insert(values.end(), {-0.0, zero_band_, -zero_band_, above(zero_band_), below(-zero_band_)});
      }
      break;
    case Round::kRest:
      values.push_back(edge_is_below ? above(threshold) : below(threshold));
      if (!narrow_)
        values.insert(values.end(), {round_down<float>(threshold), next_up(round_down<float>(threshold))});
      break;
  }
}

void SplitValues::add_for_set(const std::vector<double>& set, uint32_t feature, Round round,
                              std::vector<double>& values) const {
  const auto is_outside = [&](double value) { return !std::ranges::binary_search(set, value); };
  switch (round) {
    case Round::kEdges: {
      const std::vector<double>& categories = known_.categories(feature);
      const auto other = std::ranges::find_if(categories, is_outside);
      values.push_back(other != categories.end() ? *other : known_.unseen_category(feature));
      if (!set.empty()) values.push_back(set.back());
      break;
    }
    case Round::kSpecials:
      values.insert(values.end(), {-1, -0.5, known_.unseen_category(feature)});
      if (!set.empty()) values.insert(values.end(), {set.back() + 0.7, set.front() - 0.3});
      break;
    case Round::kRest:
      for (const double member : set) {
        values.push_back(member);
        if (is_outside(member + 1)) values.push_back(member + 1);
      }
      break;
  }
}

}  // namespace kilter
