#pragma once

#include <optional>

#include "engine/ir/dim.h"
#include "kilter/value.h"

namespace kilter::engine {

// What is known of a value before it is computed.
struct ValueType {
  // Longer tensors are data, not shapes.
  static constexpr int64_t kMaxElements = 64;

  static ValueType like(const Tensor& tensor);
  static ValueType constant(const Tensor& tensor);
  static ValueType of(const Port& port);

  Port port(std::string name = {}) const;

  // Only what every run agrees on, whatever its shapes: the kind and the element types.
  ValueType bare() const;

  bool is_tensor() const { return kind == ValueKind::kTensor && !optional; }

  // Present when every dimension is a number.
  std::optional<Shape> shape() const;

  // The elements of a short int32 or int64 scalar or vector of known length, as numbers, symbols or
  // unknown. A stored INT64_MIN reads as unknown, so look at `contents` first where that can matter.
  std::optional<Dims> elements() const;

  // Whether a run may hold `value` here.
  bool admits(const Value& value) const;

  ValueKind kind = ValueKind::kTensor;
  DType dtype = DType::kUndefined;  // undefined after a node that the engine lacks
  std::optional<Dims> dims;         // of a tensor, or of the rows and keys of kMaps
  DType key_dtype = DType::kUndefined;
  bool optional = false;
  std::optional<Tensor> contents;
  std::optional<Dims> symbolic;  // the result of shape arithmetic that is not yet all numbers
  Tensor keys;                   // of kMaps
};

}  // namespace kilter::engine
