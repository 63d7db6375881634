#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "engine/ir/op.h"

// The reference matrix product, on which convolution and attention are built too.
namespace kilter::engine {

// What sums of T are kept in. Integers wrap around, which only unsigned ones may.
template <class T>
using ProductSum = std::conditional_t<std::is_floating_point_v<T>, double,
                                      std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <class T>
struct MatrixView {
  static MatrixView dense(const T* first, int64_t height, int64_t width) {
    return {first, height, width, width, 1};
  }

  MatrixView transposed() const { return {data, columns, rows, column_step, row_step}; }
  T at(int64_t row, int64_t column) const { return data[row * row_step + column * column_step]; }

  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
};

// Elements [first, first + count) of one row of a times b.
template <class T>
void sum_products(const MatrixView<T>& a, const MatrixView<T>& b, int64_t row, int64_t first, int64_t count,
                  ProductSum<T>* __restrict sums) {
  using Sum = ProductSum<T>;
  // Both orders of the loops add in the same order. Take the one that walks b as it is stored.
  if (b.column_step == 1 && count > 1) {
    std::fill_n(sums, count, Sum{0});
    for (int64_t k = 0; k < a.columns; ++k) {
      const auto factor = static_cast<Sum>(a.at(row, k));
      const T* line = b.data + k * b.row_step + first;
      for (int64_t j = 0; j < count; ++j) sums[j] += factor * static_cast<Sum>(line[j]);
    }
    return;
  }
  for (int64_t j = 0; j < count; ++j) {
    Sum sum = 0;
    for (int64_t k = 0; k < a.columns; ++k)
      sum += static_cast<Sum>(a.at(row, k)) * static_cast<Sum>(b.at(k, first + j));
    sums[j] = sum;
  }
}

// Calls take(row, column, sum) for each element of a times b.
template <class T, class Taker>
void multiply(const MatrixView<T>& a, const MatrixView<T>& b, const Taker& take) {
  constexpr int64_t kStrip = 128;  // columns of b that stay in the cache while all rows of a pass
  std::array<ProductSum<T>, kStrip> sums;
  for (int64_t first = 0; first < b.columns; first += kStrip) {
    const int64_t count = std::min(kStrip, b.columns - first);
    for (int64_t row = 0; row < a.rows; ++row) {
      sum_products(a, b, row, first, count, sums.data());
      for (int64_t j = 0; j < count; ++j) take(row, first + j, sums[j]);
    }
  }
}

// For Op::flops, where every dim is a number.
inline double count_elements(std::span<const Dim> dims) {
  double count = 1;
  for (const Dim& dim : dims) count *= static_cast<double>(dim.size);
  return count;
}

}  // namespace kilter::engine
