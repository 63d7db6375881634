#include "engine/ops/shapes.h"

namespace kilter::engine {

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto limit = static_cast<int64_t>(rank);
  if (axis < -limit || axis >= limit) fail("axis {} is out of range for {} dimensions", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + limit : axis);
}

Dim unify(const Dim& a, const Dim& b) {
  if (a.known() && b.known() && a.size != b.size) fail("the sizes {} and {} do not match", a.size, b.size);
  return a.known() || (!b.known() && !a.symbol.empty()) ? a : b;
}

Dim product(std::span<const Dim> dims) {
  Shape sizes;
  Dims open;
  for (const Dim& dim : dims) dim.known() ? sizes.push_back(dim.size) : open.push_back(dim);
  const int64_t count = element_count(sizes);
  if (open.empty()) return count;
  return open.size() == 1 && count == 1 ? open[0] : Dim();
}

Dims broadcast(const Inference& node) {
  Dims result;
  for (const ValueType* input : node.inputs) {
    const Dims& dims = *input->dims;
    if (dims.size() > result.size()) result.insert(result.begin(), dims.size() - result.size(), 1);
    for (size_t i = 0; i < dims.size(); ++i) {
      Dim& into = result[result.size() - dims.size() + i];
      if (dims[i].size == 1 || dims[i] == into) continue;
      if (into.size == 1) {
        into = dims[i];
      } else {
        // Of two different symbols, either may turn out to be 1.
        into = into.known() || dims[i].known() ? unify(into, dims[i]) : Dim();
      }
    }
  }
  return result;
}

DType common_dtype(const Inference& node, size_t first) {
  const DType dtype = node.in(first).dtype;
  for (size_t i = first; i < node.inputs.size(); ++i) {
    if (node.in(i).dtype != dtype) {
      fail("its inputs mix the types {} and {}", name_of(dtype), name_of(node.in(i).dtype));
    }
  }
  return dtype;
}

AxisView::AxisView(const Shape& shape, size_t begin, size_t end) {
  for (size_t axis = 0; axis < begin; ++axis) outer *= shape[axis];
  for (size_t axis = begin; axis < end; ++axis) size *= shape[axis];
  for (size_t axis = end; axis < shape.size(); ++axis) inner *= shape[axis];
}

Strides broadcast_strides(const Shape& shape, size_t rank) {
  Strides strides{};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[rank - shape.size() + axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace kilter::engine
