#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "base/minifloat.h"

// Conversion between all the types of real numbers, bool included.
namespace kilter {

bool is_real_number(DType dtype);

// As static_cast, but floats saturate when they become integers, and NaN becomes 0.
template <class To, class From>
To convert_number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): a number
}

// The elements of an array from `first` on. Those of under a byte have no address of their own.
template <class Void>
struct NumbersAt {
  DType dtype;
  Void* data;
  int64_t first = 0;
};

// Rounds once, and allocates nothing. As ONNX has it, floats become 4- and 2-bit integers by rounding
// to the nearest and wrapping. It throws unless both types are of real numbers.
void convert_numbers(NumbersAt<const void> from, NumbersAt<void> to, int64_t count,
                     const CastRules& rules = {});

}  // namespace kilter
