#include "base/elements.h"

#include <algorithm>
#include <cstring>

#include "base/numbers.h"

namespace kilter {

void copy_elements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count) {
  if (count == 0) return;
  if (from.dtype() == DType::kString) {
    std::copy_n(from.data<std::string>() + from_index, count, to.data<std::string>() + to_index);
    return;
  }
  const int64_t bits = bits_of(from.dtype());
  if (bits >= 8) {
    std::memcpy(to.data() + to_index * bits / 8, from.data() + from_index * bits / 8, count * bits / 8);
    return;
  }
  for (int64_t i = 0; i < count; ++i) set_packed(to, to_index + i, get_packed(from, from_index + i));
}

void cast_elements(const Tensor& from, Tensor& to) {
  if (from.dtype() == to.dtype()) {
    copy_elements(from, 0, to, 0, from.size());
    return;
  }
  convert_numbers({from.dtype(), from.data()}, {to.dtype(), to.data()}, from.size());
}

Tensor cast_to(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor cast(dtype, tensor.shape());
  cast_elements(tensor, cast);
  return cast;
}

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kString) return tensor.data<std::string>()[index];
  if (is_minifloat(tensor.dtype()) || bits_of(tensor.dtype()) < 8) {
    float value = 0;
    convert_numbers({tensor.dtype(), tensor.data(), index}, {DType::kFloat32, &value}, 1);
    return fmt::format("{}", value);
  }
  std::string text;
  dispatch_plain(tensor.dtype(),
                 [&]<class T>(std::type_identity<T>) { text = fmt::format("{}", tensor.data<T>()[index]); });
  return text;
}

Tensor stack_rows(const std::vector<Tensor>& parts) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts.at(0).shape();
  if (shape.empty()) fail("a scalar has no rows to join");
  shape[0] = 0;
  for (const Tensor& part : parts) {
    const bool alike = part.dtype() == parts[0].dtype() && part.rank() == shape.size() &&
                       std::equal(shape.begin() + 1, shape.end(), part.shape().begin() + 1);
    if (!alike) fail("cannot join rows of {} and {}", to_string(parts[0].shape()), to_string(part.shape()));
    shape[0] += part.shape()[0];
  }
  Tensor whole(parts[0].dtype(), shape);
  int64_t filled = 0;
  for (const Tensor& part : parts) {
    copy_elements(part, 0, whole, filled, part.size());
    filled += part.size();
  }
  return whole;
}

}  // namespace kilter
