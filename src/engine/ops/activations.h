#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace kilter::engine {

template <class T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

// Over `count` values that lie `stride` apart. `in` may be `out`.
template <class T>
void softmax(const T* in, T* out, int64_t count, int64_t stride) {
  T largest = -std::numeric_limits<T>::infinity();
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, in[i * stride]);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += out[i * stride] = std::exp(in[i * stride] - largest);
  for (int64_t i = 0; i < count; ++i) out[i * stride] = static_cast<T>(out[i * stride] / sum);
}

}  // namespace kilter::engine
