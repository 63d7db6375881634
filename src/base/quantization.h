#pragma once

#include <cstdint>
#include <vector>

namespace kilter {

// How stored integers stand for real numbers: real = scale * (stored - zero_point).
struct Quantization {
  // One of each, or one of each for every index along `axis`. Scales are finite and not negative, and
  // only a channel's can be 0.
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  int axis = 0;

  bool per_channel() const { return scales.size() > 1; }
  bool operator==(const Quantization&) const = default;
};

}  // namespace kilter
