#pragma once

#include <cstring>

#include "engine/ops/shapes.h"

// Moving elements of any type, without an instantiation for each.
namespace kilter::engine {

// Calls visit(move) once. move(from_block, to_block) copies `block` elements, and counts in blocks.
template <class Visitor>
void with_mover(const Tensor& from, Tensor& to, int64_t block, const Visitor& visit) {
  const auto of_bytes = [&]<int64_t Bytes>(std::integral_constant<int64_t, Bytes>) {
    visit([source = from.data(), target = to.data()](int64_t from_block, int64_t to_block) {
      std::memcpy(target + to_block * Bytes, source + from_block * Bytes, Bytes);
    });
  };
  switch (from.dtype() == DType::kString ? 0 : bits_of(from.dtype()) * block) {
    case 8: of_bytes(std::integral_constant<int64_t, 1>()); break;
    case 16: of_bytes(std::integral_constant<int64_t, 2>()); break;
    case 32: of_bytes(std::integral_constant<int64_t, 4>()); break;
    case 64: of_bytes(std::integral_constant<int64_t, 8>()); break;
    default:
      visit([&](int64_t from_block, int64_t to_block) {
        copy_elements(from, from_block * block, to, to_block * block, block);
      });
  }
}

// A copy of a box of elements that each side lays out in its own way.
class StridedCopy {
 public:
  // Adds an axis inside the earlier ones. There is room for two for each that a tensor can have.
  StridedCopy& axis(int64_t size, int64_t from_stride, int64_t to_stride);

  // The offsets are those of the box's first element.
  void run(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset) const;

 private:
  struct Axis {
    int64_t size;
    int64_t from_stride;
    int64_t to_stride;
  };

  template <class Visitor>
  void for_each_offset(size_t rank, int64_t from, int64_t to, const Visitor& visit) const;

  std::array<Axis, 2 * kMaxRank> axes_;
  size_t rank_ = 0;
  bool empty_ = false;
};

// Those of a row-major tensor, but 0 along an axis of size 1.
inline Strides strides_of(const Tensor& tensor) { return broadcast_strides(tensor.shape(), tensor.rank()); }

// Sets every element of `to` to element `index` of `from`.
void fill_with(const Tensor& from, int64_t index, Tensor& to);

// Sets every element to zero, false or the empty string.
void fill_with_zeros(Tensor& to);

}  // namespace kilter::engine
