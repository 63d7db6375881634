#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

// What a float32 matrix product reads. Sizes are the product's business.
namespace kilter::kernels {

struct Matrix {
  Matrix from(size_t row, size_t column) const {
    return {data + row * row_step + column * column_step, row_step, column_step};
  }

  // Elements [first, first + count) of a row. They are copied to `buffer` only if they lie apart.
  const float* read_row(size_t row, size_t first, size_t count, float* buffer) const;

  const float* data = nullptr;
  size_t row_step = 0;  // in elements; 0 repeats one row
  size_t column_step = 1;
};

// An image as a convolution multiplies it, with no such matrix in memory: a row for each tap of each
// channel, a column for each window, and zeros for padding.
struct Patches {
  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_begin = 0;
  };
  using Axes = std::array<Axis, 3>;  // the innermost last; an image with fewer leaves the first as they are

  const float* read_row(size_t row, size_t first, size_t count, float* buffer) const;

  const float* channels = nullptr;
  const Axes* axes = nullptr;
};

// Each sum becomes clamp(scale * sum + addend_scale * addend, low, high). NaN stays NaN.
struct Epilogue {
  float scale = 1;
  Matrix addend;  // with no data for none; its column_step is 0 or 1
  float addend_scale = 1;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

}  // namespace kilter::kernels
