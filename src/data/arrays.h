#pragma once

#include <string>
#include <vector>

#include "kilter/value.h"

// A model's values as plain arrays.
namespace kilter {

struct NamedTensor {
  std::string name;
  Tensor tensor;
  // For a table: the names of a row's values, such as class labels. Their positions by default.
  Tensor keys;
};

// A sequence gives NAME/0, NAME/1, ..., or one empty array if it has no items. A map gives NAME/keys
// and NAME/values, and an empty optional nothing.
std::vector<NamedTensor> arrays_of(const Port& port, const Value& value);

// The type itself if NumPy has it, and otherwise one that holds each of its values exactly.
DType numpy_type_for(DType dtype);

// Shares a complex tensor's elements as real ones, with a last axis of 2. Any other is unchanged.
Tensor as_real(const Tensor& tensor);

}  // namespace kilter
