#include "data/arrays.h"

namespace kilter {

std::vector<NamedTensor> arrays_of(const Port& port, const Value& value) {
  if (value.kind == ValueKind::kNone) return {};
  if (value.kind == ValueKind::kMap) {
    return {{port.name + "/keys", value.keys}, {port.name + "/values", value.tensor}};
  }
  if (value.kind != ValueKind::kSequence) return {{port.name, value.tensor, value.keys}};
  if (value.items.empty()) {
    return {{port.name, Tensor(port.dtype == DType::kUndefined ? DType::kFloat32 : port.dtype, {0})}};
  }
  std::vector<NamedTensor> arrays;
  arrays.reserve(value.items.size());
  for (const Tensor& item : value.items)
    arrays.push_back({port.name + "/" + std::to_string(arrays.size()), item});
  return arrays;
}

DType numpy_type_for(DType dtype) {
  if (dtype < DType::kBfloat16) return dtype;
  if (dtype == DType::kInt4 || dtype == DType::kInt2) return DType::kInt8;
  return dtype == DType::kUint4 || dtype == DType::kUint2 ? DType::kUint8 : DType::kFloat32;
}

Tensor as_real(const Tensor& tensor) {
  if (tensor.dtype() != DType::kComplex64 && tensor.dtype() != DType::kComplex128) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  return Tensor::view(tensor.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64, shape,
                      tensor.data(), std::make_shared<Tensor>(tensor));
}

}  // namespace kilter
