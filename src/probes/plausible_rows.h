#pragma once

#include <cstddef>
#include <cstdint>

#include "kilter/forest.h"
#include "kilter/tensor.h"

namespace kilter {

// Float64 [count, features] of float32 values, spread as the forest's thresholds and categories are.
Tensor plausible_rows(const Forest& forest, size_t features, size_t count, uint64_t seed);

}  // namespace kilter
