#pragma once

#include <cmath>
#include <limits>

namespace kilter {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
T next_up(T value) {
  return std::nextafter(value, std::numeric_limits<T>::infinity());
}

template <class T>
T next_down(T value) {
  return std::nextafter(value, -std::numeric_limits<T>::infinity());
}

// The largest T that is at most `value`, so that `x <= value` keeps its meaning for every T x.
template <class T>
T round_down(double value) {
  const T nearest = static_cast<T>(value);
  return nearest > value ? next_down(nearest) : nearest;
}

// `value` after a trip through float32.
inline double narrowed(double value) { return static_cast<float>(value); }

}  // namespace kilter
