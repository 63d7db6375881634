#include "probes/feature_values.h"

#include <algorithm>
#include <iterator>

#include "base/fail.h"
#include "base/floats.h"

namespace kilter {
namespace {

void sort_distinct(std::vector<double>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

}  // namespace

FeatureValues::FeatureValues(std::span<const Forest* const> forests, size_t features) : features_(features) {
  for (const Forest* forest : forests) {
    if (forest->features_needed() > features) {
      fail("the trees need {} features, but the input has {}", forest->features_needed(), features);
    }
    for (const Forest::Split& split : forest->splits) {
      Feature& feature = features_[split.feature];
      if (split.test == Forest::Test::kMember) {
        std::ranges::copy_if(forest->sets[split.set], std::back_inserter(feature.categories), is_ordinary);
      } else if (is_ordinary(split.threshold)) {
        feature.thresholds.push_back(split.threshold);
      }
    }
  }
  for (Feature& feature : features_) {
    sort_distinct(feature.thresholds);
    sort_distinct(feature.categories);
    if (feature.thresholds.empty()) continue;
    const double low = feature.thresholds.front();
    const double high = feature.thresholds.back();
    const double margin = std::max(high - low, std::abs(high) / 4) / 4;
    if (margin > 1e-30) feature.margin = margin;  // or else the only thresholds are around zero
  }
}

double FeatureValues::unseen_category(size_t feature) const {
  const std::vector<double>& known = categories(feature);
  return known.empty() ? 1 : std::floor(known.back()) + 1;
}

double FeatureValues::draw(size_t feature, Random& random) const {
  const auto& [thresholds, known, margin] = features_[feature];
  if (!known.empty() && (thresholds.empty() || random.below(2) == 0)) {
    const size_t pick = random.below(known.size() + 1);
    return pick < known.size() ? known[pick] : unseen_category(feature);
  }
  const size_t gap = random.below(thresholds.size() + 1);
  return draw_between(feature, gap == 0 ? -kInfinity : thresholds[gap - 1],
                      gap == thresholds.size() ? kInfinity : thresholds[gap], random);
}

double FeatureValues::draw_between(size_t feature, double low, double high, Random& random) const {
  const auto& [thresholds, known, margin] = features_[feature];
  if (!is_ordinary(low)) low = (thresholds.empty() ? 0 : thresholds.front()) - margin;
  if (!is_ordinary(high)) high = (thresholds.empty() ? 0 : thresholds.back()) + margin;
  return std::lerp(low, high, random.uniform());
}

}  // namespace kilter
