#pragma once

#include <span>

#include "engine/ops/interpolation.h"

// Resize's arithmetic, once its inputs have been read.
namespace kilter::engine {

struct ResizeAxis {
  bool changes() const { return in != out || exact_out != static_cast<double>(in) || start != 0 || end != 1; }

  int64_t in = 0;
  int64_t out = 0;
  double exact_out = 0;  // the scale times `in`, before it is rounded to `out`
  double start = 0;      // the region of interest, as fractions of the input
  double end = 1;
  bool from_scale = false;  // whether a float32 gave `exact_out`
};

class ResizeFilter {
 public:
  // Makes "floor" round up along an axis that shrinks, as opset 10 did.
  static constexpr std::string_view kCeilWhenShrinking = "kilter.ceil_when_shrinking";

  explicit ResizeFilter(const Attributes& attributes);

  Interpolation mode() const { return mode_; }
  bool crops() const { return transform_ == Transform::kCrop; }

  size_t scratch_bytes(const Tensor& in, const Tensor& out) const;

  // Neither tensor is empty.
  void apply(const Tensor& in, Tensor& out, std::span<const ResizeAxis> axes, std::byte* scratch) const;

 private:
  enum class Transform : uint8_t {
    kHalfPixel,
    kSymmetric,
    kPytorch,
    kAlignCorners,
    kAsymmetric,
    kTfHalfPixel,
    kCrop
  };
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };

  struct Taps;
  struct Workspace;

  // Where an output pixel lies in the input. Empty if it is to be extrapolated.
  std::optional<double> source_of(const ResizeAxis& axis, int64_t position) const;

  int64_t nearest_to(const ResizeAxis& axis, double source) const;
  void pick(const Tensor& in, Tensor& out, std::span<const ResizeAxis> axes, int64_t* table) const;

  Taps weigh(const ResizeAxis& axis, int64_t position, double* weights) const;
  template <class T>
  void filter_axis(const T* in, T* out, const ResizeAxis& axis, int64_t outer, int64_t inner,
                   const Workspace& space) const;
  template <class T>
  void filter(const Tensor& in, Tensor& out, std::span<const ResizeAxis> axes, const Workspace& space) const;

  Interpolation mode_;
  Transform transform_;
  Rounding rounding_;
  bool ceil_when_shrinking_;
  bool antialias_;
  bool exclude_outside_;
  double cubic_coefficient_;
  float extrapolation_;
};

}  // namespace kilter::engine
