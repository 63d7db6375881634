#pragma once

#include <cmath>
#include <type_traits>

namespace kilter::engine {

// The larger or the smaller, or NaN if either is.
template <class T>
T extreme_of(bool larger, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(b)) return b;
  }
  return (larger ? b > a : b < a) ? b : a;
}

}  // namespace kilter::engine
