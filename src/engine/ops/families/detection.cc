#include <cmath>

#include "engine/ops/input_shapes.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

int64_t positive(int64_t size, std::string_view name) {
  if (size < 1) fail("its {} must be positive, not {}", name, size);
  return size;
}

// Gives [regions, channels, height, width] for an image, and regions of `columns` numbers.
void infer_pooled(Inference& node, int64_t columns, int64_t height, int64_t width) {
  node.outputs[0].dtype = Floats::require(node.in(0).dtype);
  if (node.in(1).dtype != node.in(0).dtype) {
    fail("its inputs mix the types {} and {}", name_of(node.in(0).dtype), name_of(node.in(1).dtype));
  }
  require_rank(node, 0, 4);
  require_dims(node, 1, {Dim(), columns});
  node.outputs[0].dims = {node.in(1).dims.value_or(Dims(2))[0], node.in(0).dims.value_or(Dims(4))[1], height,
                          width};
}

template <class T>
const T* image_at(const Tensor& images, double index) {
  const AxisView view(images.shape(), 0);
  if (!(index >= 0 && index < static_cast<double>(view.size))) {
    fail("the batch index {} is out of range for a batch of {}", index, view.size);
  }
  return images.data<T>() + static_cast<int64_t>(index) * view.inner;
}

class RoiAlign final : public Op {
 public:
  RoiAlign(const Attributes& attributes, int opset)
      : takes_max_(attributes.choice("mode", {"avg", "max"}) == 1),
        half_pixel_(opset >= 16 && attributes.choice("coordinate_transformation_mode",
                                                     {"half_pixel", "output_half_pixel"}) == 0),
        height_(positive(attributes.get<int64_t>("output_height", 1), "output_height")),
        width_(positive(attributes.get<int64_t>("output_width", 1), "output_width")),
        sampling_ratio_(attributes.get<int64_t>("sampling_ratio", 0)),
        scale_(attributes.get<float>("spatial_scale", 1)) {
    if (sampling_ratio_ < 0) fail("its sampling_ratio must not be negative, but is {}", sampling_ratio_);
  }

  void infer(Inference& node) const override {
    TypeSet<int64_t>::require(node.in(2).dtype);
    infer_pooled(node, 4, height_, width_);
    require_dims(node, 2, {node.outputs[0].dims->front()});
  }

  void run(const Call& call) const override {
    const Shape& shape = call.in(0).shape();
    if (call.in(0).size() == 0) fail("there is nothing to pool in the empty {}", to_string(shape));
    std::vector<Sample> rows;
    std::vector<Sample> columns;
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t region = 0; region < call.in(2).size(); ++region) {
        const T* box = call.in(1).data<T>() + 4 * region;
        const T* image = image_at<T>(call.in(0), static_cast<double>(call.in(2).data<int64_t>()[region]));
        T* out = call.out(0).data<T>() + region * shape[1] * height_ * width_;
        for (int64_t bin = 0; bin < height_ * width_; ++bin) {
          sample_bin(box[1], box[3], bin / width_, height_, shape[2], rows);
          sample_bin(box[0], box[2], bin % width_, width_, shape[3], columns);
          for (int64_t channel = 0; channel < shape[1]; ++channel) {
            out[channel * height_ * width_ + bin] =
                pool(image + channel * shape[2] * shape[3], shape[3], rows, columns);
          }
        }
      }
    });
  }

 private:
  // A point between two pixels of one axis. Both weights are 0 outside the image.
  struct Sample {
    std::array<int64_t, 2> pixels{};
    std::array<double, 2> weights{};
  };

  // In the region's own type, which decides how many samples there are, and which are outside.
  template <class T>
  void sample_bin(T from, T to, int64_t bin, int64_t bins, int64_t size, std::vector<Sample>& samples) const {
    const T shift = half_pixel_ ? 0.5 : 0;
    const T start = from * scale_ - shift;
    const T length = to * scale_ - shift - start;
    const T step = (half_pixel_ ? length : std::max<T>(length, 1)) / static_cast<T>(bins);
    const T count = sampling_ratio_ > 0 ? static_cast<T>(sampling_ratio_) : std::max<T>(std::ceil(step), 0);
    const int64_t limit = std::max<int64_t>(1024, 2 * size);
    if (!(count <= static_cast<T>(limit)))
      fail("a bin would take {} samples along an axis, and the limit is {}", count, limit);
    samples.assign(static_cast<size_t>(count), {});
    for (size_t i = 0; i < samples.size(); ++i) {
      const double at = start + static_cast<T>(bin) * step + (static_cast<T>(i) + T{0.5}) * step / count;
      if (!(at >= -1 && at <= static_cast<double>(size))) continue;
      const double inside = std::clamp(at, 0.0, static_cast<double>(size - 1));
      const auto low = static_cast<int64_t>(inside);
      const double fraction = inside - static_cast<double>(low);
      samples[i] = {{low, std::min(low + 1, size - 1)}, {1 - fraction, fraction}};
    }
  }

  // The maximum is that of the weighted corners, and not of their sums, as the standard's own cases have it.
  template <class T>
  T pool(const T* plane, int64_t width, std::span<const Sample> rows, std::span<const Sample> columns) const {
    if (rows.empty() || columns.empty()) return 0;
    double sum = 0;
    double largest = -std::numeric_limits<double>::infinity();
    for (const Sample& row : rows) {
      for (const Sample& column : columns) {
        for (int corner = 0; corner < 4; ++corner) {
          const double value = row.weights[corner / 2] * column.weights[corner % 2] *
                               plane[row.pixels[corner / 2] * width + column.pixels[corner % 2]];
          sum += value;
          largest = std::max(largest, value);
        }
      }
    }
    return static_cast<T>(takes_max_ ? largest : sum / static_cast<double>(rows.size() * columns.size()));
  }

  bool takes_max_;
  bool half_pixel_;
  int64_t height_;
  int64_t width_;
  int64_t sampling_ratio_;
  float scale_;
};

class MaxRoiPool final : public Op {
 public:
  explicit MaxRoiPool(const Attributes& attributes) : scale_(attributes.get<float>("spatial_scale", 1)) {
    const auto& shape = attributes.get<std::vector<int64_t>>("pooled_shape");
    if (shape.size() != 2) fail("its pooled_shape must have 2 values, but has {}", shape.size());
    height_ = positive(shape[0], "pooled_shape");
    width_ = positive(shape[1], "pooled_shape");
  }

  void infer(Inference& node) const override { infer_pooled(node, 5, height_, width_); }

  void run(const Call& call) const override {
    const Shape& shape = call.in(0).shape();
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t region = 0; region < call.in(1).shape()[0]; ++region) {
        const T* box = call.in(1).data<T>() + 5 * region;
        const T* image = image_at<T>(call.in(0), box[0]);
        T* out = call.out(0).data<T>() + region * shape[1] * height_ * width_;
        for (int64_t bin = 0; bin < height_ * width_; ++bin) {
          const auto [top, bottom] = pixels_of(box[2], box[4], bin / width_, height_, shape[2]);
          const auto [left, right] = pixels_of(box[1], box[3], bin % width_, width_, shape[3]);
          for (int64_t channel = 0; channel < shape[1]; ++channel) {
            T largest = top < bottom && left < right ? -std::numeric_limits<T>::infinity() : 0;
            for (int64_t y = top; y < bottom && left < right; ++y) {
              const T* line = image + (channel * shape[2] + y) * shape[3];
              largest = std::max(largest, *std::max_element(line + left, line + right));
            }
            out[channel * height_ * width_ + bin] = largest;
          }
        }
      }
    });
  }

 private:
  template <class T>
  std::pair<int64_t, int64_t> pixels_of(T from, T to, int64_t bin, int64_t bins, int64_t size) const {
    const T start = std::round(from * scale_);
    const T step = std::max<T>(std::round(to * scale_) - start + 1, 1) / static_cast<T>(bins);
    const auto inside = [&](double pixel) {
      return pixel > 0 ? static_cast<int64_t>(std::min(pixel, static_cast<double>(size))) : 0;
    };
    return {inside(start + std::floor(static_cast<T>(bin) * step)),
            inside(start + std::ceil(static_cast<T>(bin + 1) * step))};
  }

  float scale_;
  int64_t height_;
  int64_t width_;
};

class NonMaxSuppression final : public Op {
 public:
  explicit NonMaxSuppression(const Attributes& attributes) : centred_(attributes.flag("center_point_box")) {}

  Traits traits() const override { return {.makes_outputs = true}; }

  void infer(Inference& node) const override {
    for (const size_t input : {kBoxes, kScores, kMaxOverlap, kMinScore}) {
      if (node.has(input)) TypeSet<float>::require(node.in(input).dtype);
    }
    if (node.has(kMaxCount)) TypeSet<int64_t>::require(node.in(kMaxCount).dtype);
    require_dims(node, kBoxes, {Dim(), Dim(), 4});
    const Dims boxes = node.in(kBoxes).dims.value_or(Dims(3));
    require_dims(node, kScores, {boxes[0], Dim(), boxes[1]});
    node.outputs[0] = {.dtype = DType::kInt64, .dims = Dims{Dim(), 3}};
  }

  void run(const Call& call) const override {
    const auto given = [&](size_t input) { return call.has(input) && call.in(input).size() > 0; };
    const int64_t max_count = given(kMaxCount) ? single_integer(call.in(kMaxCount)) : 0;
    const double max_overlap = given(kMaxOverlap) ? single_real(call.in(kMaxOverlap)) : 0;
    if (!(max_overlap >= 0 && max_overlap <= 1))
      fail("its iou_threshold is {}, but must be 0 to 1", max_overlap);
    const std::optional<double> min_score =
        given(kMinScore) ? std::optional(single_real(call.in(kMinScore))) : std::nullopt;
    const AxisView view(call.in(kScores).shape(), 1);
    std::vector<int64_t> selected;
    std::vector<Box> kept;
    for (int64_t first = 0; first < call.in(kScores).size(); first += view.inner) {
      const int64_t image = first / view.inner / view.size;
      kept.clear();
      for (const int64_t index :
           ranked(call.in(kScores).values<float>().subspan(first, view.inner), min_score)) {
        if (std::ssize(kept) >= max_count) break;
        const Box box = box_of(call.in(kBoxes).data<float>() + 4 * (image * view.inner + index));
        if (std::ranges::any_of(kept, [&](const Box& other) { return overlap(box, other) > max_overlap; }))
          continue;
        kept.push_back(box);
        selected.insert(selected.end(), {image, first / view.inner % view.size, index});
      }
    }
    call.out(0) = Tensor::of<int64_t>({std::ssize(selected) / 3, 3}, selected);
  }

 private:
  enum Input : uint8_t { kBoxes, kScores, kMaxCount, kMaxOverlap, kMinScore };

  struct Box {
    float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

    std::array<float, 2> low;
    std::array<float, 2> high;
  };

  Box box_of(const float* given) const {
    Box box{};
    for (int axis = 0; axis < 2; ++axis) {
      const float a = given[axis];
      const float b = given[axis + 2];
      box.low[axis] = centred_ ? a - b / 2 : std::min(a, b);
      box.high[axis] = centred_ ? a + b / 2 : std::max(a, b);
    }
    return box;
  }

  // Intersection over union.
  static float overlap(const Box& a, const Box& b) {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
  }

  // The best first, and of equals the earliest. A score of NaN is never chosen.
  static std::vector<int64_t> ranked(std::span<const float> scores, std::optional<double> min_score) {
    std::vector<int64_t> order;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (min_score ? scores[i] > *min_score : !std::isnan(scores[i])) order.push_back(i);
    }
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
    return order;
  }

  bool centred_;
};

}  // namespace

std::vector<OpDef> detection_ops() {
  return {
      {.name = "RoiAlign",
       .make = make_op<RoiAlign>,
       .since = 10,
       .min_inputs = 3,
       .max_inputs = 3,
       .widen = Widen::kHalves},
      {.name = "MaxRoiPool",
       .make = make_op<MaxRoiPool>,
       .min_inputs = 2,
       .max_inputs = 2,
       .widen = Widen::kHalves},
      {.name = "NonMaxSuppression",
       .make = make_op<NonMaxSuppression>,
       .since = 10,
       .min_inputs = 2,
       .max_inputs = 5,
       .widen = Widen::kHalves},
  };
}

}  // namespace kilter::engine
