#include "engine/ops/shapes.h"

#include "base/text.h"
#include "engine/ops/dim_algebra.h"

namespace kilter::engine {
namespace {

template <class T>
T single(const Tensor& tensor) {
  if (tensor.size() != 1)
    fail("one value is needed, but a tensor has the shape {}", to_string(tensor.shape()));
  T value{};
  dispatch_plain(tensor.dtype(), [&]<class From>(std::type_identity<From>) {
    if constexpr (std::is_integral_v<T> && std::is_floating_point_v<From>) {
      fail("an integer is needed, but a tensor is of {}", name_of(tensor.dtype()));
    } else {
      value = static_cast<T>(*tensor.data<From>());  // NOLINT(bugprone-signed-char-misuse): a number
    }
  });
  return value;
}

}  // namespace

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
  // Numbers and symbols apart, so that their order does not change how the result is spelt.
  Dim numbers = 1;
  Dim symbols = 1;
  for (const Dim& dim : dims) dim.known() ? numbers = numbers* dim : symbols = symbols * dim;
  return symbols * numbers;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a;
  if (b.size() > result.size()) result.insert(result.begin(), b.size() - result.size(), 1);
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& into = result[result.size() - b.size() + i];
    if (b[i].size == 1 || b[i] == into) continue;
    if (into.size == 1 || (!into.known() && b[i].known())) {
      into = b[i];
    } else if (into.known() && b[i].known()) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    } else if (!into.known()) {
      into = broadcast_symbol(into, b[i]);
    }
  }
  return result;
}

Dims broadcast(const Inference& node) {
  Dims result;
  for (const ValueType* input : node.inputs) {
    if (input != nullptr) result = broadcast(result, *input->dims);
  }
  return result;
}

Ints::Ints(const Tensor* tensor) {
  if (tensor == nullptr) return;
  size_ = tensor->size();
  if (size_ > items_.size()) fail("a list of {} axes or sizes is too long for any tensor", size_);
  Indices::visit(tensor->dtype(), [&]<class T>(std::type_identity<T>) {
    std::ranges::copy(tensor->values<T>(), items_.begin());
  });
}

int64_t single_integer(const Tensor& tensor) { return single<int64_t>(tensor); }
double single_real(const Tensor& tensor) { return single<double>(tensor); }

void require_rank(const Inference& node, size_t index, size_t rank) {
  if (!node.has(index) || !node.in(index).dims || node.dims(index).size() == rank) return;
  fail("its input {} must have {}, but has the shape {}", index,
       count_of(static_cast<int64_t>(rank), "dimension"), to_string(node.dims(index)));
}

DType common_dtype(const Inference& node, size_t first) {
  const DType dtype = node.in(first).dtype;
  for (size_t i = first; i < node.inputs.size(); ++i) {
    if (node.has(i) && node.in(i).dtype != dtype) {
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
