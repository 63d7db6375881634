#include "engine/ops/input_shapes.h"
#include "engine/ops/interpolation.h"
#include "engine/ops/op_def.h"

namespace kilter::engine {
namespace {

class GridSample final : public Op {
 public:
  explicit GridSample(const Attributes& attributes)
      : mode_(read_mode(attributes)),
        padding_(attributes.choice<Padding>("padding_mode", {"zeros", "border", "reflection"})),
        align_corners_(attributes.flag("align_corners")) {}

  void infer(Inference& node) const override {
    Floats::require(node.in(1).dtype);
    if (!node.yields(require_interpolable(node.in(0).dtype, mode_))) return;
    const Dims& image = node.dims(0);
    if (image.size() < 3)
      fail("its input 0 must have 3 or more dimensions, but has the shape {}", to_string(image));
    Dims grid(image.size());
    grid.front() = image[0];
    grid.back() = std::ssize(image) - 2;
    require_dims(node, 1, grid);
    Dims dims{unify(image[0], node.dims(1)[0]), image[1]};
    dims.insert(dims.end(), node.dims(1).begin() + 1, node.dims(1).end() - 1);
    node.outputs[0].dims = std::move(dims);
  }

  void run(const Call& call) const override {
    const Tensor& image = call.in(0);
    if (image.size() == 0) fail("there is nothing to sample in the empty {}", to_string(image.shape()));
    if (mode_ == Interpolation::kNearest) {
      const Tensor zero(image.dtype(), {});
      for_each_sample(call, [&](std::span<const Tap> taps, int64_t plane, int64_t index) {
        copy_elements(taps.empty() ? zero : image, taps.empty() ? 0 : plane + taps[0].offset, call.out(0),
                      index, 1);
      });
      return;
    }
    interpolate_as_floats(
        image, call.out(0), [&]<class T>(std::type_identity<T>, const Tensor& in, Tensor& out) {
          for_each_sample(call, [&](std::span<const Tap> taps, int64_t plane, int64_t index) {
            double sum = 0;
            for (const Tap& tap : taps) sum += tap.weight * in.data<T>()[plane + tap.offset];
            out.data<T>()[index] = static_cast<T>(sum);
          });
        });
  }

 private:
  enum class Padding : uint8_t { kZeros, kBorder, kReflection };

  struct Tap {
    int64_t offset;
    double weight;
  };

  // Opset 20 renamed the last two.
  static Interpolation read_mode(const Attributes& attributes) {
    using enum Interpolation;
    constexpr std::array kModes{kLinear, kNearest, kCubic, kLinear, kCubic};
    return kModes[attributes.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})];
  }

  // In the grid's own type, which decides the ties of the nearest pixel. NaN lies far before the image.
  double pixel_at(const Tensor& grid, int64_t index, int64_t size) const {
    constexpr double kFar = 0x1p50;
    double pixel = 0;
    Floats::visit(grid.dtype(), [&]<class T>(std::type_identity<T>) {
      const T shifted = grid.data<T>()[index] + 1;
      pixel =
          align_corners_ ? shifted / 2 * static_cast<T>(size - 1) : (shifted * static_cast<T>(size) - 1) / 2;
    });
    return pixel > -kFar ? std::min(pixel, kFar) : -kFar;
  }

  // Empty for a pixel of zeros.
  std::optional<int64_t> padded(int64_t pixel, int64_t size) const {
    if (pixel >= 0 && pixel < size) return pixel;
    if (padding_ == Padding::kZeros) return std::nullopt;
    if (padding_ == Padding::kBorder || size == 1) return std::clamp<int64_t>(pixel, 0, size - 1);
    const int64_t period = 2 * (align_corners_ ? size - 1 : size);
    const int64_t phase = (pixel % period + period) % period;
    return phase < size ? phase : period - phase - (align_corners_ ? 0 : 1);
  }

  // No pixel comes twice, so that the taps of many short axes cannot outnumber the image's pixels.
  void taps_along(double position, int64_t size, std::vector<Tap>& taps) const {
    taps.clear();
    const auto add = [&](int64_t pixel, double weight) {
      const std::optional<int64_t> inside = padded(pixel, size);
      if (!inside) return;
      const auto found = std::ranges::find(taps, *inside, &Tap::offset);
      (found != taps.end() ? *found : taps.emplace_back(*inside, 0)).weight += weight;
    };
    if (mode_ == Interpolation::kNearest) {
      add(static_cast<int64_t>(std::nearbyint(position)), 1.0);
      return;
    }
    const auto before = static_cast<int64_t>(std::floor(position));
    for (int64_t pixel = before + 1 - radius_of(mode_); pixel <= before + radius_of(mode_); ++pixel) {
      add(pixel, pixel_weight(mode_, static_cast<double>(pixel) - position, -0.75));
    }
  }

  // Calls visit(taps, first element of the input's channel, element of the output).
  template <class Visitor>
  void for_each_sample(const Call& call, const Visitor& visit) const {
    const Shape& shape = call.in(0).shape();
    const AxisView image(shape, 1);
    const int64_t points = AxisView(call.out(0).shape(), 1).inner;
    const int64_t rank = std::ssize(shape) - 2;
    std::vector<Tap> taps;
    std::vector<Tap> along;
    std::vector<Tap> product;
    for (int64_t point = 0; point < image.outer * points; ++point) {
      taps.assign(1, {0, 1});
      for (int64_t axis = 0; axis < rank; ++axis) {
        // The grid lists the last axis first.
        const int64_t size = shape[2 + axis];
        taps_along(pixel_at(call.in(1), point * rank + rank - 1 - axis, size), size, along);
        product.clear();
        for (const Tap& a : taps) {
          for (const Tap& b : along) product.push_back({a.offset * size + b.offset, a.weight * b.weight});
        }
        taps.swap(product);
      }
      for (int64_t channel = 0; channel < image.size; ++channel) {
        const int64_t plane = point / points * image.size + channel;
        visit(taps, plane * image.inner, plane * points + point % points);
      }
    }
  }

  Interpolation mode_;
  Padding padding_;
  bool align_corners_;
};

class AffineGrid final : public Op {
 public:
  explicit AffineGrid(const Attributes& attributes) : align_corners_(attributes.flag("align_corners")) {}

  void infer(Inference& node) const override {
    node.outputs[0].dtype = Floats::require(node.in(0).dtype);
    TypeSet<int64_t>::require(node.in(1).dtype);
    require_rank(node, 1, 1);
    const std::optional<Shape> length = node.in(1).shape();
    if (!length) return;
    const int64_t rank = length->front() - 2;
    if (rank != 2 && rank != 3) fail("its size must have 4 or 5 values, but has {}", length->front());
    const Tensor* given = node.contents(1);
    if (given != nullptr && std::ranges::min(given->values<int64_t>()) < 0) {
      fail("its size {} must not be negative", to_string(to_vector<int64_t>(*given)));
    }
    Dims dims = *node.in(1).elements();
    require_dims(node, 0, {dims[0], rank, rank + 1});
    dims.erase(dims.begin() + 1);
    dims.emplace_back(rank);
    node.outputs[0].dims = std::move(dims);
  }

  void run(const Call& call) const override {
    const Shape& shape = call.out(0).shape();
    const int64_t rank = shape.back();
    Floats::visit(call.out(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t point = 0; point < call.out(0).size() / rank; ++point) {
        std::array<double, 4> position{1, 1, 1, 1};  // the last axis first, and then a 1 for the translation
        int64_t rest = point;
        for (int64_t k = 0; k < rank; rest /= shape[rank - k], ++k) {
          position[k] = normalised(rest % shape[rank - k], shape[rank - k]);
        }
        for (int64_t row = 0; row < rank; ++row) {
          const T* theta = call.in(0).data<T>() + (rest * rank + row) * (rank + 1);
          double sum = 0;
          for (int64_t k = 0; k <= rank; ++k) sum += theta[k] * position[k];
          call.out(0).data<T>()[point * rank + row] = static_cast<T>(sum);
        }
      }
    });
  }

 private:
  double normalised(int64_t pixel, int64_t size) const {
    if (!align_corners_) return static_cast<double>(2 * pixel + 1) / static_cast<double>(size) - 1;
    return static_cast<double>(2 * pixel) / static_cast<double>(std::max<int64_t>(size - 1, 1)) - 1;
  }

  bool align_corners_;
};

}  // namespace

std::vector<OpDef> grids_ops() {
  return {
      {.name = "GridSample",
       .make = make_op<GridSample>,
       .since = 16,
       .min_inputs = 2,
       .max_inputs = 2,
       .widen = Widen::kHalves},
      {.name = "AffineGrid",
       .make = make_op<AffineGrid>,
       .since = 20,
       .min_inputs = 2,
       .max_inputs = 2,
       .widen = Widen::kHalves},
  };
}

}  // namespace kilter::engine
