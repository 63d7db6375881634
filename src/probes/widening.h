#pragma once

#include <map>
#include <vector>

#include "kilter/forest.h"
#include "kilter/tensor.h"

namespace kilter {

// With thresholds rounded to nearest, a float32 value that equals a rounded-up threshold stands for
// the smallest such threshold. Every other value stands for itself.
class Widening {
 public:
  // `source` has the thresholds before rounding.
  explicit Widening(const Forest& source);

  // [N, features] of float32 values, in any type, to the float64 rows that they stand for.
  Tensor apply(const Tensor& rows) const;

 private:
  std::vector<std::map<double, double>> stands_for_;  // by feature
};

}  // namespace kilter
