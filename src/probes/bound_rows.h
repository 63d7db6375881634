#pragma once

#include <cstdint>

#include "base/feature_rules.h"
#include "base/random.h"
#include "kilter/tensor.h"

namespace kilter {

// Rows for a model that clips and transforms its features. First each feature in turn is put on and past
// both of its bounds, and where the row is excluded. Then all vary, widely enough for scores to be trimmed.
class BoundRows {
 public:
  BoundRows(FeatureRules rules, DType precision, uint64_t seed);

  // float64 [rows, features] of values that the precision holds, with no rows only at the end.
  Tensor next(int64_t max_rows);

  double progress() const { return static_cast<double>(made_) / static_cast<double>(total_); }

 private:
  void fill(std::span<double> row);
  double scorable(const FeatureRule& rule, double reach);

  FeatureRules rules_;
  DType precision_;
  Random random_;
  int64_t total_;
  int64_t made_ = 0;
};

}  // namespace kilter
