#include "engine/ops/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "base/memory.h"

namespace kilter::engine {
namespace {

Fourier::Complex turned(size_t numerator, size_t denominator) {
  return std::polar(
      1.0, -2 * std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator));
}

}  // namespace

Fourier::Fourier(int64_t length) : length_(length) {
  const size_t size = std::has_single_bit(length_) ? length_ : std::bit_ceil(2 * length_ - 1);
  require_memory(4 * size * sizeof(Complex));
  values_.resize(size);
  roots_.resize(size / 2);
  for (size_t i = 0; i < roots_.size(); ++i) roots_[i] = turned(i, size);
  if (size == length_) return;
  chirp_.resize(length_);
  chirp_spectrum_.resize(size);
  // The square of i is kept within one turn, so that its angle loses no digits.
  for (size_t i = 0, square = 0; i < length_; square = (square + 2 * i + 1) % (2 * length_), ++i) {
    chirp_[i] = turned(square, 2 * length_);
    chirp_spectrum_[i] = chirp_spectrum_[(size - i) % size] =
        std::conj(chirp_[i]) / static_cast<double>(size);
  }
  butterflies(chirp_spectrum_);
}

void Fourier::butterflies(std::span<Complex> values) const {
  const size_t size = values.size();
  for (size_t i = 1, reversed = 0; i < size; ++i) {
    size_t bit = size / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
  for (size_t half = 1, step = size / 2; half < size; half *= 2, step /= 2) {
    for (size_t first = 0; first < size; first += 2 * half) {
      for (size_t i = 0; i < half; ++i) {
        const Complex odd = values[first + half + i] * roots_[i * step];
        values[first + half + i] = values[first + i] - odd;
        values[first + i] += odd;
      }
    }
  }
}

void Fourier::forward() {
  if (chirp_.empty()) {
    butterflies(values_);
    return;
  }
  for (size_t i = 0; i < values_.size(); ++i) values_[i] = i < length_ ? values_[i] * chirp_[i] : 0;
  butterflies(values_);
  // Between conjugations, a forward transform is an inverse one.
  for (size_t i = 0; i < values_.size(); ++i) values_[i] = std::conj(values_[i] * chirp_spectrum_[i]);
  butterflies(values_);
  for (size_t i = 0; i < length_; ++i) values_[i] = std::conj(values_[i]) * chirp_[i];
}

void Fourier::inverse() {
  for (Complex& value : values()) value = std::conj(value);
  forward();
  for (Complex& value : values()) value = std::conj(value) / static_cast<double>(length_);
}

}  // namespace kilter::engine
