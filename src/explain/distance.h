#pragma once

#include <cstdint>
#include <string>

#include "kilter/tensor.h"

namespace kilter::explain {

// All are infinite if the shapes differ, or if only one side is NaN or infinite somewhere.
struct Distance {
  double max_abs = 0;
  double error = 0;     // the largest difference, over its element's magnitude plus the tensor's typical one
  double relative = 0;  // the root mean square of the difference, over that of the reference
  int64_t worst = 0;    // the index of the largest difference
  int64_t count = 0;    // of elements that differ at all
};

Distance distance(const Tensor& reference, const Tensor& candidate);

// As `check` judges it.
bool agrees(const Tensor& reference, const Tensor& candidate, double rtol, double atol);

// The least atol at which they agree. Infinite if there is none.
double needed_atol(const Tensor& reference, const Tensor& candidate, double rtol);

// Of the numbers that differ by more than that share of the reference.
int64_t count_over(const Tensor& reference, const Tensor& candidate, double rtol);

// Of the finite elements.
double root_mean_square(const Tensor& tensor);

// The distance from 1 to the next value; that of float32 for types that are not floats.
double epsilon_of(DType dtype);

// The `error` that one well-conditioned node can show through rounding alone.
double noise_of(DType dtype);

// "[0, 2, 1]"
std::string place_of(const Shape& shape, int64_t index);

}  // namespace kilter::explain
