#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "kilter/forest.h"
#include "kilter/tensor.h"

namespace kilter {

struct SplitRowOptions {
  size_t features = 0;  // at least what the forests need
  // kFloat32 when any target takes float32: every value is then a float32.
  DType precision = DType::kFloat64;
  uint64_t seed = 42;
  bool exhaustive = false;  // lifts the budget
  Tensor real_rows;         // optional, [N, features]: values for the features that a row leaves free
};

// Builds rows that reach the splits of some forests and test them at their edges. Splits that the
// forests route differently come first, then paths to leaves that differ, then the rest.
class SplitRows {
 public:
  // The reference's forest first, then the candidates'; any may be null. They must outlive this.
  SplitRows(const std::vector<const Forest*>& forests, const SplitRowOptions& options);
  ~SplitRows();

  // Up to `most` more rows as float64 [n, features]. It gives no rows once it is done.
  Tensor next(size_t most);

  // Of the first forest's splits and of those that differ in the others.
  size_t split_count() const;
  size_t splits_aimed_at() const;

  // Whether it ended on its budget, with splits left that `exhaustive` would aim at.
  bool stopped_early() const;

  // From 0 to 1.
  double progress() const;

 private:
  class Builder;
  std::unique_ptr<Builder> builder_;
};

}  // namespace kilter
