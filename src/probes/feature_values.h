#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "base/random.h"
#include "kilter/forest.h"

namespace kilter {

// Beyond this, a value overflows float32 or a linear leaf, and tests those rather than a split.
inline bool is_ordinary(double value) { return std::abs(value) <= 1e38; }

// What some forests' splits tell of the values that each feature takes.
class FeatureValues {
 public:
  FeatureValues(std::span<const Forest* const> forests, size_t features);

  // The members of the feature's sets, sorted.
  const std::vector<double>& categories(size_t feature) const { return features_[feature].categories; }
  double unseen_category(size_t feature) const;

  // A category, or a value between two neighbouring thresholds.
  double draw(size_t feature, Random& random) const;

  // Between two bounds. One that is not ordinary is taken to be just beyond the feature's thresholds.
  double draw_between(size_t feature, double low, double high, Random& random) const;

 private:
  struct Feature {
    std::vector<double> thresholds;  // ordinary, sorted, distinct
    std::vector<double> categories;
    double margin = 1;  // how far values go beyond the outer thresholds
  };

  std::vector<Feature> features_;
};

}  // namespace kilter
