#pragma once

#include <utility>

#include "base/quantization.h"
#include "kilter/tensor.h"

namespace kilter {

// The least and the greatest value of an integer type.
std::pair<double, double> limits_of(DType dtype);

// Rounds halves away from zero, as LiteRT does, and clamps to the type. NaN becomes the zero point.
Tensor quantize(const Tensor& real, const Quantization& quantization, DType dtype);

// As float64, so that nothing is rounded.
Tensor dequantize(const Tensor& stored, const Quantization& quantization);

}  // namespace kilter
