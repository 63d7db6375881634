#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

namespace kilter::engine {

// The discrete Fourier transform of one length, in O(n log n) whatever the length.
class Fourier {
 public:
  using Complex = std::complex<double>;

  explicit Fourier(int64_t length);

  // The signal, for the caller to fill, and after a transform its result.
  std::span<Complex> values() { return std::span(values_).first(length_); }

  void forward();
  void inverse();

 private:
  void butterflies(std::span<Complex> values) const;

  size_t length_;
  std::vector<Complex> values_;  // of a power of two
  std::vector<Complex> roots_;
  // Any other length is a convolution with a chirp, by Bluestein's method.
  std::vector<Complex> chirp_;
  std::vector<Complex> chirp_spectrum_;
};

}  // namespace kilter::engine
