#pragma once

#include <string>
#include <vector>

#include "kilter/value.h"

namespace kilter {

// How the axes of one array become those of another: moved, or with some of size 1 added or dropped.
struct AxisMap {
  static constexpr int kNew = -1;

  // NCHW to NHWC, and back.
  static AxisMap to_channels_last(size_t rank);
  static AxisMap to_channels_first(size_t rank);

  bool changes_nothing() const { return sources.empty() && from_rank == 0; }
  bool transposes() const;
  AxisMap inverse() const;

  // Each throws if the rank is not `from_rank`, or an axis that is dropped is not of size 1.
  Shape apply(const Shape& shape) const;
  Tensor apply(const Tensor& tensor) const;

  // "NCHW to NHWC"
  std::string describe() const;

  // By default it changes nothing, at any rank.
  size_t from_rank = 0;
  std::vector<int> sources;  // for each axis of the result, the one that it was, or kNew
};

}  // namespace kilter
