#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "base/fail.h"
#include "kilter/tensor.h"

namespace kilter {

// Calls visit(std::type_identity<T>{}) for the one of `Types` that `dtype` names.
template <class... Types, class Visitor>
void dispatch(DType dtype, const Visitor& visit) {
  const bool found = ((dtype == kDTypeOf<Types> && (visit(std::type_identity<Types>{}), true)) || ...);
  if (!found) fail("the type {} is not supported here", name_of(dtype));
}

// Every type that C++ has arithmetic for.
template <class Visitor>
void dispatch_plain(DType dtype, const Visitor& visit) {
  dispatch<float, double, int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t, bool>(
      dtype, visit);
}

// The bits of an element of under a byte. The first element of a byte is in its low end.
inline unsigned get_packed(const Tensor& tensor, int64_t index) {
  const int bits = bits_of(tensor.dtype());
  return (tensor.data<uint8_t>()[index * bits / 8] >> (index * bits % 8)) & ((1U << bits) - 1);
}

inline void set_packed(Tensor& tensor, int64_t index, unsigned code) {
  const int bits = bits_of(tensor.dtype());
  const int64_t shift = index * bits % 8;
  const unsigned mask = ((1U << bits) - 1) << shift;
  uint8_t& byte = tensor.data<uint8_t>()[index * bits / 8];
  byte = static_cast<uint8_t>((byte & ~mask) | ((code << shift) & mask));
}

// Between tensors of one type, strings included.
void copy_elements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count);

// Converts every element. Floats saturate when they become integers, and NaN becomes 0.
void cast_elements(const Tensor& from, Tensor& to);

// Shares the elements if the type is already right.
Tensor cast_to(const Tensor& tensor, DType dtype);

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor cast = cast_to(tensor, kDTypeOf<T>);
  return {cast.values<T>().begin(), cast.values<T>().end()};
}

// The shortest text that reads back as the same value.
std::string element_text(const Tensor& tensor, int64_t index);

// Joins tensors along their first axis.
Tensor stack_rows(const std::vector<Tensor>& parts);

}  // namespace kilter
