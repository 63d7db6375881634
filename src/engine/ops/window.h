#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/ir/op.h"

// Where the windows of convolution and pooling lie. A tap is one element of a window.
namespace kilter::engine {

inline constexpr size_t kMaxSpatialRank = kMaxRank - 2;

// The sizes after the batch and the channels, of a Shape or of Dims.
template <class T>
std::span<const T> spatial(const std::vector<T>& sizes) {
  return std::span(sizes).subspan(2);
}

struct WindowAxis {
  struct Taps {
    int64_t begin;
    int64_t end;  // never before `begin`
  };

  // Outside [0, input) it is padding.
  int64_t position(int64_t window, int64_t tap) const { return window * stride + tap * dilation - pad_begin; }

  // The taps of a window whose positions are in [low, high).
  Taps taps_within(int64_t window, int64_t low, int64_t high) const;

  int64_t input = 1;
  int64_t output = 1;  // the number of windows
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;  // under ceil_mode the last window may reach beyond it
};

// The windows over one channel of one image.
struct Window {
  static constexpr int64_t kPadding = -1;

  // What a tap of a window reads, or kPadding. All three count in row-major order.
  int64_t source(int64_t window, int64_t tap) const;

  size_t rank = 0;
  std::array<WindowAxis, kMaxSpatialRank> axes;
  int64_t input_size = 1;
  int64_t output_size = 1;
};

// auto_pad, kernel_shape, strides, dilations, pads and ceil_mode; and output_padding and output_shape for
// transposed windows. All sizes here are spatial. The rules validate; resolving relies on them, and
// allocates nothing.
class WindowAttributes {
 public:
  explicit WindowAttributes(const Attributes& attributes);

  // Empty if the node leaves it to its weights.
  const Shape& kernel_shape() const { return kernel_shape_; }

  Dims output_dims(std::span<const Dim> input, std::span<const Dim> kernel) const;
  Window resolve(std::span<const int64_t> input, std::span<const int64_t> kernel) const;

  // For an operator that spreads each element of `input` over a window. The Window is that of the
  // convolution which goes the other way, so its `input` is this operator's output.
  Dims transposed_dims(std::span<const Dim> input, std::span<const Dim> kernel) const;
  Window resolve_transposed(std::span<const int64_t> input, std::span<const int64_t> kernel) const;

 private:
  enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

  bool pads_to_same() const { return auto_pad_ == AutoPad::kSameUpper || auto_pad_ == AutoPad::kSameLower; }
  Dims checked_kernel(size_t rank, std::span<const Dim> kernel) const;
  WindowAxis given_axis(size_t axis, size_t rank) const;
  Dim output_dim(const WindowAxis& along, const Dim& input, const Dim& kernel) const;
  Dim unpadded_dim(size_t axis, const WindowAxis& along, const Dim& input, const Dim& kernel) const;
  Dim transposed_dim(size_t axis, size_t rank, const Dim& input, const Dim& kernel) const;

  AutoPad auto_pad_;
  bool ceil_mode_;
  Shape kernel_shape_;
  Shape strides_;
  Shape dilations_;
  Shape pads_;
  Shape output_padding_;
  Shape output_shape_;
};

// Throws unless input 0, whose rank is known, has a batch, channels and at least one more axis.
void require_image(const Inference& node);

// [batch, channels, sizes...]
Dims image_dims(const Dim& batch, const Dim& channels, Dims sizes);

}  // namespace kilter::engine
