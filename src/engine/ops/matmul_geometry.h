#pragma once

#include <array>

#include "engine/ir/op.h"

namespace kilter::engine {

// A MatMul as `batches` products of [rows, depth] by [depth, columns], whose results follow one another.
// A vector is one row on the left, and one column on the right. It allocates nothing.
class MatMulGeometry {
 public:
  // In elements.
  struct Offsets {
    int64_t a = 0;
    int64_t b = 0;
  };

  // For shapes that MatMul's rule has accepted.
  MatMulGeometry(const Shape& a, const Shape& b);

  // Where the operands of one product start.
  Offsets offsets(int64_t batch) const;

  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t batches = 1;

 private:
  struct BatchAxis {
    int64_t size = 1;
    Offsets step;  // 0 for an operand that is broadcast
  };

  size_t batch_rank_;
  std::array<BatchAxis, kMaxRank> batch_axes_;  // the innermost first
};

}  // namespace kilter::engine
