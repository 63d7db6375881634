#include "engine/ir/value_type.h"

#include <algorithm>

#include "base/elements.h"

namespace kilter::engine {

ValueType ValueType::like(const Tensor& tensor) {
  return {.dtype = tensor.dtype(), .dims = Dims(tensor.shape().begin(), tensor.shape().end())};
}

ValueType ValueType::constant(const Tensor& tensor) {
  ValueType type = like(tensor);
  type.contents = tensor;
  return type;
}

ValueType ValueType::of(const Port& port) {
  return {port.kind, port.dtype, port.kind == ValueKind::kTensor ? port.dims : std::nullopt, port.key_dtype,
          port.optional};
}

Port ValueType::port(std::string name) const {
  return {std::move(name),
          kind,
          dtype,
          dims,
          kind == ValueKind::kMaps && keys.size() > 0 ? keys.dtype() : key_dtype,
          optional};
}

ValueType ValueType::bare() const {
  return {.kind = kind, .dtype = dtype, .key_dtype = key_dtype, .optional = optional, .keys = keys};
}

std::optional<Shape> ValueType::shape() const {
  if (!dims || !std::ranges::all_of(*dims, &Dim::known)) return std::nullopt;
  Shape sizes(dims->size());
  std::ranges::transform(*dims, sizes.begin(), &Dim::size);
  return sizes;
}

std::optional<Dims> ValueType::elements() const {
  if (!is_tensor() || (dtype != DType::kInt64 && dtype != DType::kInt32) || !dims || dims->size() > 1) {
    return std::nullopt;
  }
  const Dim length = dims->empty() ? 1 : dims->front();
  if (!length.known() || length.size > kMaxElements) return std::nullopt;
  if (!contents) return symbolic.value_or(Dims(length.size));
  const std::vector<int64_t> numbers = to_vector<int64_t>(*contents);
  return Dims(numbers.begin(), numbers.end());
}

bool ValueType::admits(const Value& value) const {
  if (value.kind == ValueKind::kNone) return optional;
  if (value.kind != kind) return false;
  if (kind == ValueKind::kSequence) {
    return std::ranges::all_of(value.items, [&](const Tensor& item) { return item.dtype() == dtype; });
  }
  if (value.tensor.dtype() != dtype || dtype == DType::kUndefined) return false;
  if (kind == ValueKind::kMap)
    return value.keys.dtype() == key_dtype && value.keys.size() == value.tensor.size();
  if (kind == ValueKind::kMaps &&
      (value.tensor.rank() != 2 || value.tensor.shape()[1] != value.keys.size())) {
    return false;
  }
  const auto allows = [](const Dim& dim, int64_t size) { return !dim.known() || dim.size == size; };
  return !dims || std::ranges::equal(*dims, value.tensor.shape(), allows);
}

}  // namespace kilter::engine
