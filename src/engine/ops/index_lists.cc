#include "engine/ops/index_lists.h"

namespace kilter::engine {

std::optional<Dims> listed(const Inference& node, size_t index, size_t longest) {
  if (!node.has(index)) return Dims();
  const ValueType& type = node.in(index);
  Indices::require(type.dtype);
  if (!type.dims) return std::nullopt;
  if (type.dims->size() > 1) require_rank(node, index, 1);
  if (const Dim length = product(*type.dims); length.size > static_cast<int64_t>(longest)) {
    fail("its input {} has {} elements, but can have at most {}", index, length.size, longest);
  }
  if (!type.contents) return type.elements();
  Dims numbers;
  numbers.reserve(type.contents->size());
  for (int64_t i = 0; i < type.contents->size(); ++i) {
    numbers.emplace_back(std::max(integer_at(*type.contents, i), Dim::kUnknown + 1));
  }
  return numbers;
}

bool all_known(const std::optional<Dims>& list) { return list && std::ranges::all_of(*list, &Dim::known); }

AxisSet distinct_axes(const Dims& axes, size_t rank) {
  if (rank > kMaxRank) unsupported("a tensor has {} dimensions, and the limit is {}", rank, kMaxRank);
  AxisSet found;
  for (const Dim& axis : axes) found.set(resolve_axis(axis.size, rank));
  if (found.count() != axes.size()) fail("the axes {} name one axis twice", to_string(axes));
  return found;
}

Dims reduced_dims(const Dims& dims, AxisSet axes, bool keep_dims) {
  Dims result;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!axes[axis] || keep_dims) result.push_back(axes[axis] ? Dim(1) : dims[axis]);
  }
  return result;
}

}  // namespace kilter::engine
