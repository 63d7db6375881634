#pragma once

#include "base/elements.h"
#include "base/fail.h"

namespace kilter {

// As float64, once it is known to be a table with enough columns.
inline Tensor float64_rows(const Tensor& rows, size_t features_needed) {
  if (rows.rank() != 2 || std::cmp_less(rows.shape()[1], features_needed)) {
    fail("the trees need rows of at least {} features, but the input has the shape {}", features_needed,
         to_string(rows.shape()));
  }
  return cast_to(rows, DType::kFloat64);
}

}  // namespace kilter
