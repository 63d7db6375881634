#pragma once

#include <numeric>
#include <span>

#include "engine/ops/scores.h"

namespace kilter::engine {

// A model that gives each row of features a row of float32 scores and, if it has classes, a label first.
class RowScorer : public Op {
 public:
  void infer(Inference& node) const final;
  size_t scratch_bytes(const Call& call) const final;
  void run(const Call& call) const final;

 protected:
  explicit RowScorer(const Attributes& attributes);

  // Writes the scores, before their transform, and gives the position of the row's class if it has one.
  virtual size_t score(std::span<const double> row, std::span<double> scores,
                       std::span<double> work) const = 0;

  // For the subclass's constructor to set.
  size_t feature_count_ = 0;
  size_t score_count_ = 0;
  size_t work_count_ = 0;
  Tensor classes_;  // empty for a regressor
  PostTransform transform_;
};

// With row `index` of a matrix that is as wide as `row`.
inline double dot_with_row(std::span<const double> row, const std::vector<float>& matrix, size_t index) {
  return std::inner_product(row.begin(), row.end(), matrix.data() + index * row.size(), 0.0);
}

// The width of a matrix that an attribute holds. It throws unless the values fill that many rows.
size_t width_of(std::string_view name, size_t values, int64_t rows);

}  // namespace kilter::engine
