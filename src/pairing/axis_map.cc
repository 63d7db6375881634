#include "pairing/axis_map.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/text.h"

namespace kilter {
namespace {

AxisMap identity(size_t rank) {
  AxisMap map{rank, std::vector<int>(rank)};
  std::iota(map.sources.begin(), map.sources.end(), 0);
  return map;
}

}  // namespace

AxisMap AxisMap::to_channels_last(size_t rank) {
  AxisMap map = identity(rank);
  std::rotate(map.sources.begin() + 1, map.sources.begin() + 2, map.sources.end());
  return map;
}

AxisMap AxisMap::to_channels_first(size_t rank) { return to_channels_last(rank).inverse(); }

bool AxisMap::transposes() const {
  std::vector<int> kept = sources;
  std::erase(kept, kNew);
  return !std::ranges::is_sorted(kept);
}

AxisMap AxisMap::inverse() const {
  AxisMap back{sources.size(), std::vector<int>(from_rank, kNew)};
  for (size_t axis = 0; axis < sources.size(); ++axis) {
    if (sources[axis] != kNew) back.sources[sources[axis]] = static_cast<int>(axis);
  }
  return back;
}

Shape AxisMap::apply(const Shape& shape) const {
  if (changes_nothing()) return shape;
  if (shape.size() != from_rank) {
    fail("expected {}, found the shape {}", count_of(static_cast<int64_t>(from_rank), "dimension"),
         to_string(shape));
  }
  Shape result;
  for (const int source : sources) result.push_back(source == kNew ? 1 : shape[source]);
  for (size_t axis = 0; axis < from_rank; ++axis) {
    if (shape[axis] != 1 && std::ranges::count(sources, static_cast<int>(axis)) == 0)
      fail("axis {} of the shape {} must be 1, as the other model lacks it", axis, to_string(shape));
  }
  return result;
}

Tensor AxisMap::apply(const Tensor& tensor) const {
  if (changes_nothing()) return tensor;
  const Shape shape = apply(tensor.shape());
  if (!transposes()) return tensor.reshaped(shape);
  Tensor result(tensor.dtype(), shape);
  Shape strides(from_rank, 1);
  for (size_t axis = from_rank - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * tensor.shape()[axis];
  Shape place(shape.size());
  int64_t from = 0;
  for (int64_t to = 0; to < result.size(); ++to) {
    copy_elements(tensor, from, result, to, 1);
    for (size_t axis = shape.size(); axis-- > 0;) {
      const int64_t stride = sources[axis] == kNew ? 0 : strides[sources[axis]];
      from += stride;
      if (++place[axis] < shape[axis]) break;
      from -= stride * std::exchange(place[axis], 0);
    }
  }
  return result;
}

std::string AxisMap::describe() const {
  if (!transposes()) {
    const auto added = std::ssize(sources) - static_cast<int64_t>(from_rank);
    if (added == 0) return "";
    return fmt::format("{} of 1 {}", count_of(std::abs(added), "dimension"), added > 0 ? "added" : "dropped");
  }
  const std::string_view space = std::string_view("DHW").substr(5 - std::clamp<size_t>(from_rank, 3, 5));
  if (from_rank == 3) return "last two axes swapped";
  return sources.back() == 1 ? fmt::format("NC{0} to N{0}C", space) : fmt::format("N{0}C to NC{0}", space);
}

}  // namespace kilter
