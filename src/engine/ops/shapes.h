#pragma once

#include <array>
#include <span>

#include "base/elements.h"
#include "engine/ir/op.h"

// What the operator families share: axes, broadcasting and the types that they compute in.
namespace kilter::engine {

// Counts a negative axis from the end.
size_t resolve_axis(int64_t axis, size_t rank);

// Of two dims that must be equal, the one that says more. It throws for two different numbers.
Dim unify(const Dim& a, const Dim& b);

Dim product(std::span<const Dim> dims);
Dims broadcast(const Dims& a, const Dims& b);
Dims broadcast(const Inference& node);  // of all the inputs that it has

// The type of the inputs from `first` on, which must be one type.
DType common_dtype(const Inference& node, size_t first = 0);

// A shape seen as [outer, size, inner] around the axes [begin, end).
struct AxisView {
  AxisView(const Shape& shape, size_t begin, size_t end);
  AxisView(const Shape& shape, size_t axis) : AxisView(shape, axis, axis + 1) {}

  // Calls visit(first element, number) for each line along the axis; its elements are `inner` apart.
  template <class Visitor>
  void for_each_line(const Visitor& visit) const {
    for (int64_t o = 0; o < outer; ++o) {
      for (int64_t i = 0; i < inner; ++i) visit(o * size * inner + i, o * inner + i);
    }
  }

  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

// Sets of types, for dispatch when running and for refusing others when inferring.
template <class... Types>
struct TypeSet {
  template <class Visitor>
  static void visit(DType dtype, const Visitor& visitor) {
    dispatch<Types...>(dtype, visitor);
  }
  static bool has(DType dtype) { return ((dtype == kDTypeOf<Types>) || ...); }
  static DType require(DType dtype) {
    if (!has(dtype)) unsupported("it does not take the type {}", name_of(dtype));
    return dtype;
  }
};
using Floats = TypeSet<float, double>;
using Numbers = TypeSet<float, double, int32_t, int64_t>;
using Indices = TypeSet<int32_t, int64_t>;

// The elements of a short int32 or int64 tensor, such as axes or pads, on the stack.
class Ints {
 public:
  // Empty for null. It throws for another type, or for more than two elements an axis.
  explicit Ints(const Tensor* tensor = nullptr);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](size_t index) const { return items_[index]; }
  const int64_t* begin() const { return items_.data(); }
  const int64_t* end() const { return items_.data() + size_; }

 private:
  std::array<int64_t, 2 * kMaxRank> items_;
  size_t size_ = 0;
};

// The one element of a tensor of a plain type. They throw if it has more or fewer.
int64_t single_integer(const Tensor& tensor);
double single_real(const Tensor& tensor);

// Throws unless input `index` has that rank. It is silent if the input is absent or its rank unknown.
void require_rank(const Inference& node, size_t index, size_t rank);

// Elements between neighbours along each axis.
using Strides = std::array<int64_t, kMaxRank>;

// For `shape` aligned to the end of `rank` axes; 0 along an axis that is broadcast.
Strides broadcast_strides(const Shape& shape, size_t rank);

// Calls visit(index, offsets) for each element of `shape` in order, with one offset for each stride.
template <size_t N, class Visitor>
void for_each_strided(const Shape& shape, const std::array<Strides, N>& strides, const Visitor& visit) {
  const int64_t count = element_count(shape);
  Strides position{};
  std::array<int64_t, N> offsets{};
  for (int64_t index = 0; index < count; ++index) {
    visit(index, offsets);
    for (size_t axis = shape.size(); axis-- > 0;) {
      const bool wraps = ++position[axis] == shape[axis];
      for (size_t k = 0; k < N; ++k) offsets[k] += strides[k][axis] * (wraps ? 1 - shape[axis] : 1);
      if (!wraps) break;
      position[axis] = 0;
    }
  }
}

// As above, over output 0 and the first N inputs broadcast to it.
template <size_t N, class Visitor>
void for_each_broadcast(const Call& call, const Visitor& visit) {
  const Tensor& out = call.out(0);
  std::array<int64_t, N> steps{};
  bool flat = true;
  for (size_t k = 0; k < N; ++k) {
    steps[k] = call.in(k).size() == 1 ? 0 : 1;
    flat = flat && (steps[k] == 0 || call.in(k).size() == out.size());
  }
  if (flat) {
    std::array<int64_t, N> offsets{};
    for (int64_t index = 0; index < out.size(); ++index) {
      visit(index, offsets);
      for (size_t k = 0; k < N; ++k) offsets[k] += steps[k];
    }
    return;
  }
  std::array<Strides, N> strides{};
  for (size_t k = 0; k < N; ++k) strides[k] = broadcast_strides(call.in(k).shape(), out.rank());
  for_each_strided(out.shape(), strides, visit);
}

}  // namespace kilter::engine
