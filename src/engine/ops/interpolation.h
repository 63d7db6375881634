#pragma once

#include <cmath>

#include "engine/ops/shapes.h"

// What the operators that sample between pixels share.
namespace kilter::engine {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// How far away a pixel can be and still have weight.
inline int radius_of(Interpolation mode) { return mode == Interpolation::kCubic ? 2 : 1; }

// The weight of a pixel at that distance. `a` is the coefficient of Keys' cubic kernel.
inline double pixel_weight(Interpolation mode, double distance, double a) {
  const double x = std::abs(distance);
  if (mode == Interpolation::kLinear) return std::max(1 - x, 0.0);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

// Any type can be picked from, but only real numbers can be mixed.
inline DType require_interpolable(DType dtype, Interpolation mode) {
  if (mode != Interpolation::kNearest &&
      (dtype == DType::kString || dtype == DType::kComplex64 || dtype == DType::kComplex128)) {
    unsupported("it cannot interpolate {}", name_of(dtype));
  }
  return dtype;
}

// Calls work(type, in, out) on floats. Integers are computed as float64, rounded and saturated.
template <class Work>
void interpolate_as_floats(const Tensor& in, Tensor& out, const Work& work) {
  if (Floats::has(in.dtype())) {
    Floats::visit(in.dtype(), [&](auto type) { work(type, in, out); });
    return;
  }
  Tensor exact(DType::kFloat64, out.shape());
  work(std::type_identity<double>(), cast_to(in, DType::kFloat64), exact);
  if (!is_floating(out.dtype())) {
    for (double& value : exact.values<double>()) value = std::nearbyint(value);
  }
  cast_elements(exact, out);
}

}  // namespace kilter::engine
