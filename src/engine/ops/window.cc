#include "engine/ops/window.h"

#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// With these bounds, and that on the size of a tensor, no position overflows.
constexpr int64_t kMaxAttribute = int64_t{1} << 31;
constexpr int64_t kMaxReach = int64_t{1} << 42;

Shape read_sizes(const Attributes& attributes, std::string_view name, int64_t least) {
  const auto sizes = attributes.list<int64_t>(name);
  for (const int64_t size : sizes) {
    if (size < least || size > kMaxAttribute)
      fail("{} must be from {} to 2^31, but holds {}", name, least, size);
  }
  return {sizes.begin(), sizes.end()};
}

void require_length(std::string_view name, const Shape& values, size_t length) {
  if (values.empty() || values.size() == length) return;
  fail("{} must have the length {}, but is {}", name, length, to_string(values));
}

Dim bounded(Dim reach) {
  if (reach.size > kMaxReach) fail("its windows reach over {} elements, and the limit is 2^42", reach.size);
  return reach;
}

Dim extent(const Dim& kernel, int64_t dilation) { return bounded(kernel * dilation + (1 - dilation)); }

void split_padding(int64_t total, bool more_at_end, WindowAxis& along) {
  total = std::max<int64_t>(total, 0);
  along.pad_begin = more_at_end ? total / 2 : total - total / 2;
  along.pad_end = total - along.pad_begin;
}

void append(Window& window, const WindowAxis& along) {
  window.axes[window.rank++] = along;
  window.input_size *= along.input;
  window.output_size *= along.output;
}

}  // namespace

WindowAxis::Taps WindowAxis::taps_within(int64_t window, int64_t low, int64_t high) const {
  const auto taps_before = [&](int64_t limit) {
    const int64_t distance = limit - position(window, 0);
    return distance <= 0 ? 0 : std::min(kernel, (distance + dilation - 1) / dilation);
  };
  return {taps_before(low), taps_before(high)};
}

int64_t Window::source(int64_t window, int64_t tap) const {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t axis = rank; axis-- > 0;) {
    const WindowAxis& along = axes[axis];
    const int64_t position = along.position(window % along.output, tap % along.kernel);
    if (position < 0 || position >= along.input) return kPadding;
    index += position * stride;
    stride *= along.input;
    window /= along.output;
    tap /= along.kernel;
  }
  return index;
}

WindowAttributes::WindowAttributes(const Attributes& attributes)
    : auto_pad_(
          attributes.get<std::string>("auto_pad", "").empty()
              ? AutoPad::kNotSet
              : attributes.choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
      ceil_mode_(attributes.flag("ceil_mode") && auto_pad_ == AutoPad::kNotSet),
      kernel_shape_(read_sizes(attributes, "kernel_shape", 1)),
      strides_(read_sizes(attributes, "strides", 1)),
      dilations_(read_sizes(attributes, "dilations", 1)),
      pads_(auto_pad_ == AutoPad::kNotSet ? read_sizes(attributes, "pads", 0) : Shape()),
      output_padding_(read_sizes(attributes, "output_padding", 0)),
      output_shape_(read_sizes(attributes, "output_shape", 0)) {}

Dims WindowAttributes::checked_kernel(size_t rank, std::span<const Dim> kernel) const {
  if (kernel.size() != rank)
    fail("its kernel has {} spatial axes, but its input has {}", kernel.size(), rank);
  require_length("kernel_shape", kernel_shape_, rank);
  require_length("strides", strides_, rank);
  require_length("dilations", dilations_, rank);
  require_length("pads", pads_, 2 * rank);
  require_length("output_padding", output_padding_, rank);
  // Some exporters put the batch and the channels in front.
  if (output_shape_.size() != rank + 2) require_length("output_shape", output_shape_, rank);
  Dims sizes(kernel.begin(), kernel.end());
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!kernel_shape_.empty()) sizes[axis] = unify(sizes[axis], kernel_shape_[axis]);
    if (sizes[axis].known() && sizes[axis].size < 1) fail("its kernel {} is empty", to_string(sizes));
  }
  return sizes;
}

WindowAxis WindowAttributes::given_axis(size_t axis, size_t rank) const {
  return {.stride = strides_.empty() ? 1 : strides_[axis],
          .dilation = dilations_.empty() ? 1 : dilations_[axis],
          .pad_begin = pads_.empty() ? 0 : pads_[axis],
          .pad_end = pads_.empty() ? 0 : pads_[rank + axis]};
}

Dim WindowAttributes::output_dim(const WindowAxis& along, const Dim& input, const Dim& kernel) const {
  const Dim reach = extent(kernel, along.dilation);
  if (pads_to_same()) return floor_div(input + (along.stride - 1), along.stride);
  const int64_t room = along.pad_begin + along.pad_end + along.stride + (ceil_mode_ ? along.stride - 1 : 0);
  Dim count = floor_div(input + (room - reach), along.stride);
  if (!count.known()) return ceil_mode_ ? Dim() : count;
  if (count.size < 0)
    fail("a window of {} does not fit an axis of {} with its padding", reach.size, input.size);
  const bool starts_in_padding = count.size > 0 && along.position(count.size - 1, 0) >= input.size;
  return ceil_mode_ && starts_in_padding ? count - 1 : count;
}

Dims WindowAttributes::output_dims(std::span<const Dim> input, std::span<const Dim> kernel) const {
  Dims dims = checked_kernel(input.size(), kernel);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    dims[axis] = output_dim(given_axis(axis, dims.size()), input[axis], dims[axis]);
  }
  return dims;
}

Window WindowAttributes::resolve(std::span<const int64_t> input, std::span<const int64_t> kernel) const {
  Window window;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    WindowAxis along = given_axis(axis, input.size());
    along.input = input[axis];
    along.kernel = kernel[axis];
    along.output = output_dim(along, along.input, along.kernel).size;
    if (pads_to_same()) {
      const int64_t covered = along.position(along.output - 1, along.kernel - 1) + 1;
      split_padding(covered - along.input, auto_pad_ == AutoPad::kSameUpper, along);
    }
    append(window, along);
  }
  return window;
}

Dim WindowAttributes::unpadded_dim(size_t axis, const WindowAxis& along, const Dim& input,
                                   const Dim& kernel) const {
  const int64_t extra = output_padding_.empty() ? 0 : output_padding_[axis];
  return bounded(input * along.stride + (extent(kernel, along.dilation) + (extra - along.stride)));
}

Dim WindowAttributes::transposed_dim(size_t axis, size_t rank, const Dim& input, const Dim& kernel) const {
  const WindowAxis along = given_axis(axis, rank);
  const Dim unpadded = unpadded_dim(axis, along, input, kernel);
  if (!output_shape_.empty()) return output_shape_[output_shape_.size() - rank + axis];
  return pads_to_same() ? input * along.stride : unpadded - (along.pad_begin + along.pad_end);
}

Dims WindowAttributes::transposed_dims(std::span<const Dim> input, std::span<const Dim> kernel) const {
  Dims dims = checked_kernel(input.size(), kernel);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    dims[axis] = transposed_dim(axis, dims.size(), input[axis], dims[axis]);
  }
  return dims;
}

Window WindowAttributes::resolve_transposed(std::span<const int64_t> input,
                                            std::span<const int64_t> kernel) const {
  Window window;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    WindowAxis along = given_axis(axis, input.size());
    along.output = input[axis];
    along.kernel = kernel[axis];
    along.input = transposed_dim(axis, input.size(), along.output, along.kernel).size;
    if (pads_to_same() || !output_shape_.empty()) {
      const int64_t unpadded = unpadded_dim(axis, along, along.output, along.kernel).size;
      split_padding(unpadded - along.input, auto_pad_ == AutoPad::kSameUpper, along);
    }
    append(window, along);
  }
  return window;
}

void require_image(const Inference& node) {
  if (node.dims(0).size() >= 3) return;
  fail("its input must have a batch, channels and a spatial axis, but has the shape {}",
       to_string(node.dims(0)));
}

Dims image_dims(const Dim& batch, const Dim& channels, Dims sizes) {
  sizes.insert(sizes.begin(), {batch, channels});
  return sizes;
}

}  // namespace kilter::engine
