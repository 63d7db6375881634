#include <cmath>

#include "engine/ops/input_shapes.h"
#include "engine/ops/matrix_product.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"
#include "engine/ops/window.h"

namespace kilter::engine {
namespace {

// Windows are taken this many at a time, so that scratch does not grow with the image.
constexpr int64_t kBlockWindows = 128;

struct Block {
  int64_t first;
  int64_t count;
};

template <class Visitor>
void for_each_block(const Window& window, const Visitor& visit) {
  for (int64_t first = 0; first < window.output_size; first += kBlockWindows) {
    visit(Block{first, std::min(kBlockWindows, window.output_size - first)});
  }
}

// Fills a [taps, block.count] table with Window::source.
void list_sources(const Window& window, Block block, int64_t taps, int64_t* sources) {
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t i = 0; i < block.count; ++i) *sources++ = window.source(block.first + i, tap);
  }
}

int64_t spatial_size(const Tensor& tensor) { return AxisView(tensor.shape(), 1).inner; }

int64_t read_groups(const Attributes& attributes, std::string_view name) {
  const auto groups = attributes.get<int64_t>(name, 1);
  if (groups < 1) fail("{} must be positive, but is {}", name, groups);
  return groups;
}

void require_divides(int64_t groups, const Dim& channels) {
  if (channels.known() && channels.size % groups != 0) {
    fail("{} channels cannot be split into {} groups", channels.size, groups);
  }
}

// Input 0 is the images, and input 1 the weights.
class Convolution : public Op {
 public:
  explicit Convolution(const Attributes& attributes)
      : windows_(attributes), groups_(read_groups(attributes, "group")) {}

  double flops(const Inference& node) const override {
    return 2 * count_elements(*node.outputs[0].dims) * count_elements(std::span(node.dims(1)).subspan(1));
  }

 protected:
  void check_weights(const Inference& node, bool transposed) const {
    require_image(node);
    require_rank(node, 1, node.dims(0).size());
    const Dims& weights = node.dims(1);
    require_divides(groups_, weights[0]);
    const Dim& channels = node.dims(0)[1];
    const Dim expected = transposed ? weights[0] : weights[1] * groups_;
    if (channels.known() && expected.known() && channels.size != expected.size) {
      fail("its weights {} take {} channels, but its input has {}", to_string(weights), expected.size,
           channels.size);
    }
  }

  Dims forward_dims(const Inference& node, size_t bias) const {
    check_weights(node, false);
    require_dims(node, bias, {node.dims(1)[0]});
    return image_dims(node.dims(0)[0], node.dims(1)[0],
                      windows_.output_dims(spatial(node.dims(0)), spatial(node.dims(1))));
  }

  Window forward_window(const Call& call) const {
    return windows_.resolve(spatial(call.in(0).shape()), spatial(call.in(1).shape()));
  }

  // Room for what the taps read in one group of channels, for a block of windows.
  static size_t patch_bytes(const Call& call) {
    const int64_t depth = AxisView(call.in(1).shape(), 0).inner;
    return depth * std::min(kBlockWindows, spatial_size(call.out(0))) * bits_of(call.in(0).dtype()) / 8;
  }

  // Computes a block of every output channel. read(plane, patch) fills a [taps, block.count] matrix from
  // one channel of one image, and planes count through the whole batch.
  template <class T, class Reader>
  void convolve(const Call& call, const Tensor* bias, Block block, T* patches, const Reader& read) const {
    const Tensor& weights = call.in(1);
    const int64_t filters = weights.shape()[0] / groups_;
    const int64_t channels = weights.shape()[1];
    const int64_t taps = spatial_size(weights);
    const int64_t depth = channels * taps;
    const int64_t plane_size = spatial_size(call.out(0));
    for (int64_t part = 0; part < call.in(0).shape()[0] * groups_; ++part) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        read(part * channels + channel, patches + channel * taps * block.count);
      }
      const int64_t first_filter = part % groups_ * filters;
      T* out = call.out(0).data<T>() + part * filters * plane_size + block.first;
      multiply(MatrixView<T>::dense(weights.data<T>() + first_filter * depth, filters, depth),
               MatrixView<T>::dense(patches, depth, block.count), [&](int64_t filter, int64_t i, auto sum) {
                 if (bias != nullptr)
                   sum += static_cast<ProductSum<T>>(bias->data<T>()[first_filter + filter]);
                 out[filter * plane_size + i] = static_cast<T>(sum);
               });
    }
  }

  // Weights with no channels are empty, and may claim any number of taps.
  static int64_t taps_in_use(const Call& call) {
    return call.in(1).size() == 0 ? 0 : spatial_size(call.in(1));
  }

  WindowAttributes windows_;
  int64_t groups_;
};

class Conv final : public Convolution {
 public:
  using Convolution::Convolution;

  void infer(Inference& node) const override {
    if (node.yields(Types::require(common_dtype(node)))) node.outputs[0].dims = forward_dims(node, 2);
  }

  size_t scratch_bytes(const Call& call) const override { return table_bytes(call) + patch_bytes(call); }

  void run(const Call& call) const override {
    const Window window = forward_window(call);
    const int64_t taps = taps_in_use(call);
    auto* sources = reinterpret_cast<int64_t*>(call.scratch);
    for_each_block(window, [&](Block block) {
      list_sources(window, block, taps, sources);
      Types::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
        T* patches = reinterpret_cast<T*>(call.scratch + table_bytes(call));
        convolve(call, call.contents(2), block, patches, [&](int64_t plane, T* patch) {
          const T* in = call.in(0).data<T>() + plane * window.input_size;
          for (int64_t i = 0; i < taps * block.count; ++i)
            patch[i] = sources[i] == Window::kPadding ? 0 : in[sources[i]];
        });
      });
    });
  }

 private:
  using Types = TypeSet<float, double, int32_t>;  // the quantised convolutions are said with int32

  static size_t table_bytes(const Call& call) {
    return taps_in_use(call) * std::min(kBlockWindows, spatial_size(call.out(0))) * sizeof(int64_t);
  }
};

class ConvTranspose final : public Convolution {
 public:
  using Convolution::Convolution;

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(common_dtype(node)))) return;
    check_weights(node, true);
    const Dim channels = node.dims(1)[1] * groups_;
    require_dims(node, 2, {channels});
    node.outputs[0].dims = image_dims(node.dims(0)[0], channels,
                                      windows_.transposed_dims(spatial(node.dims(0)), spatial(node.dims(1))));
  }

  double flops(const Inference& node) const override {
    return 2 * count_elements(node.dims(0)) * count_elements(std::span(node.dims(1)).subspan(1));
  }

  size_t scratch_bytes(const Call& call) const override {
    return taps_in_use(call) * std::min(kBlockWindows, spatial_size(call.in(0))) * sizeof(int64_t);
  }

  void run(const Call& call) const override {
    const Window window =
        windows_.resolve_transposed(spatial(call.in(0).shape()), spatial(call.in(1).shape()));
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      const AxisView out(call.out(0).shape(), 1);
      for (int64_t plane = 0; plane < out.outer * out.size; ++plane) {
        const T bias = call.has(2) ? call.in(2).data<T>()[plane % out.size] : 0;
        std::fill_n(call.out(0).data<T>() + plane * out.inner, out.inner, bias);
      }
      if (call.in(0).size() > 0) for_each_block(window, [&](Block block) { spread<T>(call, window, block); });
    });
  }

 private:
  // Adds what a block of input positions gives to the output.
  template <class T>
  void spread(const Call& call, const Window& window, Block block) const {
    const Tensor& weights = call.in(1);
    const int64_t channels = weights.shape()[0] / groups_;
    const int64_t filters = weights.shape()[1];
    const int64_t taps = spatial_size(weights);
    auto* targets = reinterpret_cast<int64_t*>(call.scratch);
    list_sources(window, block, taps, targets);
    for (int64_t part = 0; part < call.in(0).shape()[0] * groups_; ++part) {
      const T* first_in = call.in(0).data<T>() + part * channels * window.output_size + block.first;
      const MatrixView<T> in{first_in, channels, block.count, window.output_size, 1};
      for (int64_t filter = 0; filter < filters; ++filter) {
        const T* first_weight = weights.data<T>() + (part % groups_ * channels * filters + filter) * taps;
        T* out = call.out(0).data<T>() + (part * filters + filter) * window.input_size;
        multiply(MatrixView<T>{first_weight, taps, channels, 1, filters * taps}, in,
                 [&](int64_t tap, int64_t i, double sum) {
                   const int64_t target = targets[tap * block.count + i];
                   if (target != Window::kPadding) out[target] = static_cast<T>(out[target] + sum);
                 });
      }
    }
  }
};

class DeformConv final : public Convolution {
 public:
  explicit DeformConv(const Attributes& attributes)
      : Convolution(attributes), offset_groups_(read_groups(attributes, "offset_group")) {}

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(common_dtype(node)))) return;
    require_image(node);
    require_divides(offset_groups_, node.dims(0)[1]);
    Dims dims = forward_dims(node, kBias);
    node.outputs[0].dims = dims;
    dims[1] = product(spatial(node.dims(1))) * offset_groups_;
    require_dims(node, kMask, dims);
    dims[1] = dims[1] * (std::ssize(dims) - 2);
    require_dims(node, kOffsets, dims);
  }

  size_t scratch_bytes(const Call& call) const override { return patch_bytes(call); }

  void run(const Call& call) const override {
    const Window window = forward_window(call);
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for_each_block(window, [&](Block block) {
        convolve(call, call.contents(kBias), block, reinterpret_cast<T*>(call.scratch),
                 [&](int64_t plane, T* patch) { read_patch(call, window, block, plane, patch); });
      });
    });
  }

 private:
  enum Input : uint8_t { kOffsets = 2, kBias, kMask };
  using Point = std::array<double, kMaxSpatialRank>;

  template <class T>
  void read_patch(const Call& call, const Window& window, Block block, int64_t plane, T* patch) const {
    const int64_t taps = spatial_size(call.in(1));
    const int64_t first_row = plane / (call.in(0).shape()[1] / offset_groups_) * taps;
    const T* in = call.in(0).data<T>() + plane * window.input_size;
    const T* offsets = call.in(kOffsets).data<T>();
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = first_row + tap;
      for (int64_t at = block.first; at < block.first + block.count; ++at) {
        Point point = undeformed(window, at, tap);
        for (size_t axis = 0; axis < window.rank; ++axis) {
          point[axis] += offsets[(row * window.rank + axis) * window.output_size + at];
        }
        const double mask = call.has(kMask) ? call.in(kMask).data<T>()[row * window.output_size + at] : 1;
        *patch++ = static_cast<T>(mask * interpolate(in, window, point, 0, 0));
      }
    }
  }

  static Point undeformed(const Window& window, int64_t at, int64_t tap) {
    Point point{};
    for (size_t axis = window.rank; axis-- > 0;) {
      const WindowAxis& along = window.axes[axis];
      point[axis] = static_cast<double>(along.position(at % along.output, tap % along.kernel));
      at /= along.output;
      tap /= along.kernel;
    }
    return point;
  }

  // Linear along `axis` and those after it, with zeros around the image.
  template <class T>
  static double interpolate(const T* in, const Window& window, const Point& point, size_t axis,
                            int64_t index) {
    if (axis == window.rank) return in[index];
    const int64_t size = window.axes[axis].input;
    const double below = std::floor(point[axis]);
    double value = 0;
    for (const double position : {below, below + 1}) {
      if (position >= 0 && position < static_cast<double>(size)) {
        value += (1 - std::abs(point[axis] - position)) *
                 interpolate(in, window, point, axis + 1, index * size + static_cast<int64_t>(position));
      }
    }
    return value;
  }

  int64_t offset_groups_;
};

}  // namespace

std::vector<OpDef> convolution_ops() {
  return {
      {.name = "Conv", .make = make_op<Conv>, .min_inputs = 2, .max_inputs = 3, .widen = Widen::kHalves},
      {.name = "ConvTranspose",
       .make = make_op<ConvTranspose>,
       .min_inputs = 2,
       .max_inputs = 3,
       .widen = Widen::kHalves},
      {.name = "DeformConv",
       .make = make_op<DeformConv>,
       .since = 19,
       .min_inputs = 3,
       .max_inputs = 5,
       .widen = Widen::kHalves},
  };
}

}  // namespace kilter::engine
