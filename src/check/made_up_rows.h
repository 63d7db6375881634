#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"
#include "kilter/value.h"

namespace kilter {

// One tensor for each input. An open first axis gets `rows`, and any other open axis 1.
std::vector<Tensor> zero_inputs(const std::vector<Port>& inputs, int64_t rows);

// Floats are float32 values around 0. Integers are 0 or 1, which suits both indices and masks.
std::vector<Tensor> random_inputs(const std::vector<Port>& inputs, int64_t rows, Random& random);

// The length of the first axis; a scalar is one row.
int64_t row_count(const std::vector<Tensor>& inputs);

}  // namespace kilter
