#include "pairing/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"

namespace kilter {
namespace {

// Calls change(value, scale, zero_point) on a float64 copy of each element.
template <class Change>
Tensor changed(const Tensor& tensor, const Quantization& quantization, const Change& change) {
  const auto channels = std::ssize(quantization.scales);
  int64_t run = std::max<int64_t>(tensor.size(), 1);
  if (quantization.per_channel()) {
    const auto axis = static_cast<size_t>(quantization.axis);
    if (axis >= tensor.rank() || tensor.shape()[axis] != channels) {
      fail("its {} scales for axis {} do not fit the shape {}", channels, quantization.axis,
           to_string(tensor.shape()));
    }
    run = element_count(Shape(tensor.shape().begin() + quantization.axis + 1, tensor.shape().end()));
  }
  Tensor result(DType::kFloat64, tensor.shape());
  cast_elements(tensor, result);
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t channel = i / run % channels;
    double& value = result.data<double>()[i];
    value =
        change(value, quantization.scales[channel], static_cast<double>(quantization.zero_points[channel]));
  }
  return result;
}

}  // namespace

std::pair<double, double> limits_of(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const double count = std::ldexp(1.0, bits_of(dtype));
  if (name_of(dtype).starts_with('u')) return {0, count - 1};
  return {-count / 2, count / 2 - 1};
}

Tensor quantize(const Tensor& real, const Quantization& quantization, DType dtype) {
  const std::pair limits = limits_of(dtype);
  const auto stored = [&](double value, double scale, double zero_point) {
    const double steps = scale == 0 || std::isnan(value) ? 0 : std::round(value / scale);
    return std::clamp(steps + zero_point, limits.first, limits.second);
  };
  return cast_to(changed(real, quantization, stored), dtype);
}

Tensor dequantize(const Tensor& stored, const Quantization& quantization) {
  return changed(stored, quantization,
                 [](double value, double scale, double zero_point) { return scale * (value - zero_point); });
}

}  // namespace kilter
