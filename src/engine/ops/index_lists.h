#pragma once

#include <bitset>

#include "engine/ops/shapes.h"

// Inputs that list sizes, axes or indices.
namespace kilter::engine {

using AxisSet = std::bitset<kMaxRank>;

// What is known of the elements of input `index`, which must be a scalar or vector of at most `longest`
// int32s or int64s. Empty if the input is absent, and nothing if even its length is unknown.
// INT64_MIN, which a Dim cannot hold, reads as one more.
std::optional<Dims> listed(const Inference& node, size_t index, size_t longest = kMaxRank);

// Whether the list is there, and all numbers.
bool all_known(const std::optional<Dims>& list);

// Of a list that is all numbers. It throws for an axis that is out of range, or is there twice.
AxisSet distinct_axes(const Dims& axes, size_t rank);

// The shape without those axes, or with 1 for each.
Dims reduced_dims(const Dims& dims, AxisSet axes, bool keep_dims);

// Element `at` of an int32 or int64 tensor.
inline int64_t integer_at(const Tensor& tensor, int64_t at) {
  return tensor.dtype() == DType::kInt64 ? tensor.data<int64_t>()[at] : tensor.data<int32_t>()[at];
}

// The same, as a position along an axis of `size`. A negative one counts from the end.
inline int64_t position_at(const Tensor& indices, int64_t at, int64_t size) {
  const int64_t index = integer_at(indices, at);
  if (index < -size || index >= size) fail("the index {} is out of range for a dimension of {}", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace kilter::engine
