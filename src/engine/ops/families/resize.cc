#include <bitset>

#include "engine/ops/builder.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/resize_filter.h"

namespace kilter::engine {
namespace {

constexpr double kMaxLength = 0x1p40;

float checked_scale(float scale) {
  if (!(scale > 0 && scale <= kMaxLength))
    fail("a scale is {}, but must be positive and at most 2^40", scale);
  return scale;
}

bool is_whole(float scale) { return scale == std::floor(scale); }

int64_t checked_length(double length) {
  if (length > kMaxLength) fail("a resized axis would have more than 2^40 elements");
  return static_cast<int64_t>(length);
}

// In float32, so that 10 times 0.7 is 7.
int64_t scaled_length(int64_t length, float scale) {
  return checked_length(is_whole(scale) ? static_cast<double>(length) * scale
                                        : static_cast<float>(length) * scale);
}

class Resize final : public Op {
 public:
  explicit Resize(const Attributes& attributes)
      : filter_(attributes),
        axes_(attributes.get<std::vector<int64_t>>("axes", {})),
        policy_(attributes.choice<Policy>("keep_aspect_ratio_policy",
                                          {"stretch", "not_larger", "not_smaller"})) {}

  void infer(Inference& node) const override {
    node.outputs[0].dtype = require_interpolable(node.in(0).dtype, filter_.mode());
    if (node.has(kScales)) TypeSet<float>::require(node.in(kScales).dtype);
    if (node.has(kSizes)) TypeSet<int64_t>::require(node.in(kSizes).dtype);
    if (filter_.crops() && node.has(kRoi)) Floats::require(node.in(kRoi).dtype);
    if (!node.in(0).dims) return;
    const Dims& from = node.dims(0);
    const size_t count = axis_count(from.size());
    Dims& to = node.outputs[0].dims.emplace(from);
    for (size_t i = 0; i < count; ++i) to[axis_at(i, from.size())] = Dim();

    if (filter_.crops() && is_given(node, kRoi) == true)
      require_dims(node, kRoi, {static_cast<int64_t>(2 * count)});
    const std::optional<bool> scaled = is_given(node, kScales);
    const std::optional<bool> sized = is_given(node, kSizes);
    if (!scaled || !sized) return;
    if (*scaled == *sized) fail("it needs one of scales and sizes, but has {}", *scaled ? "both" : "neither");
    require_dims(node, *scaled ? kScales : kSizes, {static_cast<int64_t>(count)});
    if (*scaled) {
      infer_scaled(node, to);
    } else {
      infer_sized(node, to);
    }
    const bool stays_empty = std::ranges::any_of(to, [](const Dim& dim) { return dim.size <= 0; });
    if (!stays_empty && std::ranges::count(from, Dim(0)) > 0) {
      fail("cannot resize the empty {} to {}", to_string(from), to_string(to));
    }
  }

  size_t scratch_bytes(const Call& call) const override {
    return filter_.scratch_bytes(call.in(0), call.out(0));
  }

  void run(const Call& call) const override {
    const Shape& from = call.in(0).shape();
    const Shape& to = call.out(0).shape();
    std::array<ResizeAxis, kMaxRank> axes;
    for (size_t a = 0; a < from.size(); ++a) axes[a] = {from[a], to[a], static_cast<double>(to[a])};
    const auto given = [&](size_t input) { return call.has(input) && call.in(input).size() > 0; };
    const size_t count = axis_count(from.size());
    for (size_t i = 0; i < count; ++i) {
      ResizeAxis& axis = axes[axis_at(i, from.size())];
      axis.from_scale = given(kScales);
      if (axis.from_scale) {
        axis.exact_out = static_cast<double>(axis.in) * call.in(kScales).data<float>()[i];
      } else if (policy_ != Policy::kStretch) {
        axis.exact_out = common_scale(from, call.in(kSizes)).times(axis.in);
      }
      if (!filter_.crops() || !given(kRoi)) continue;
      Floats::visit(call.in(kRoi).dtype(), [&]<class T>(std::type_identity<T>) {
        axis.start = call.in(kRoi).data<T>()[i];
        axis.end = call.in(kRoi).data<T>()[count + i];
      });
    }
    filter_.apply(call.in(0), call.out(0), std::span(axes).first(from.size()), call.scratch);
  }

 private:
  enum Input : uint8_t { kRoi = 1, kScales, kSizes };
  enum class Policy : uint8_t { kStretch, kNotLarger, kNotSmaller };

  // Kept as a fraction, so that whole and half lengths come out exactly.
  struct Ratio {
    double times(int64_t length) const { return static_cast<double>(length) * to / from; }

    double to;
    double from;
  };

  // An empty input counts as absent. Empty if its shape is not yet known.
  static std::optional<bool> is_given(const Inference& node, size_t input) {
    if (!node.has(input)) return false;
    const std::optional<Shape> shape = node.in(input).shape();
    return shape ? std::optional(element_count(*shape) > 0) : std::nullopt;
  }

  size_t axis_count(size_t rank) const {
    std::bitset<kMaxRank> seen;
    for (const int64_t axis : axes_) seen.set(resolve_axis(axis, rank));
    if (seen.count() != axes_.size()) fail("its axes name an axis twice");
    return axes_.empty() ? rank : axes_.size();
  }

  size_t axis_at(size_t index, size_t rank) const {
    return axes_.empty() ? index : resolve_axis(axes_[index], rank);
  }

  Ratio common_scale(const Shape& from, const Tensor& sizes) const {
    Ratio chosen{};
    for (int64_t i = 0; i < sizes.size(); ++i) {
      const Ratio ratio{static_cast<double>(sizes.data<int64_t>()[i]),
                        static_cast<double>(from[axis_at(i, from.size())])};
      if (ratio.from == 0) fail("the empty {} has no aspect ratio to keep", to_string(from));
      if (i == 0 || (ratio.times(1) < chosen.times(1)) == (policy_ == Policy::kNotLarger)) chosen = ratio;
    }
    return chosen;
  }

  void infer_scaled(const Inference& node, Dims& to) const {
    const Tensor* scales = node.contents(kScales);
    for (int64_t i = 0; scales != nullptr && i < scales->size(); ++i) {
      const float scale = checked_scale(scales->data<float>()[i]);
      const size_t axis = axis_at(i, to.size());
      const Dim& from = node.dims(0)[axis];
      if (from.known()) {
        to[axis] = scaled_length(from.size, scale);
      } else if (is_whole(scale)) {
        to[axis] = from * static_cast<int64_t>(scale);
      }
    }
  }

  void infer_sized(const Inference& node, Dims& to) const {
    const Tensor* sizes = node.contents(kSizes);
    if (sizes != nullptr && std::ranges::min(sizes->values<int64_t>()) < 0) {
      fail("its sizes {} must not be negative", to_string(to_vector<int64_t>(*sizes)));
    }
    const Dims wanted = *node.in(kSizes).elements();
    const std::optional<Shape> from = node.in(0).shape();
    for (size_t i = 0; i < wanted.size(); ++i) {
      const size_t axis = axis_at(i, to.size());
      if (policy_ == Policy::kStretch) {
        to[axis] = wanted[i];
      } else if (sizes != nullptr && from) {
        to[axis] = checked_length(common_scale(*from, *sizes).times((*from)[axis]) + 0.5);
      }
    }
  }

  ResizeFilter filter_;
  std::vector<int64_t> axes_;
  Policy policy_;
};

std::vector<ValueId> add_old_resize(Builder& graph, const Request& node, ValueId scales) {
  if (scales == kNoValue) fail("it has no scales");
  const bool nearest = node.attributes.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  return {graph.add("Resize", {node.in(0), kNoValue, scales},
                    {{"mode", std::string(nearest ? "nearest" : "linear")},
                     {"coordinate_transformation_mode", std::string("asymmetric")},
                     {"nearest_mode", std::string("floor")},
                     {std::string(ResizeFilter::kCeilWhenShrinking), int64_t{1}}})};
}

std::vector<ValueId> expand_old_resize(Builder& graph, const Request& node) {
  return add_old_resize(graph, node, node.in(1));
}

std::vector<ValueId> expand_first_upsample(Builder& graph, const Request& node) {
  const std::vector<float> scales{1, 1, node.attributes.get<float>("height_scale"),
                                  node.attributes.get<float>("width_scale")};
  return add_old_resize(graph, node, graph.constant(Tensor::of(scales)));
}

}  // namespace

std::vector<OpDef> resize_ops() {
  return {
      {.name = "Upsample", .expand = expand_first_upsample},
      {.name = "Upsample",
       .since = 7,
       .max_inputs = 2,
       .moved = {{"scales", 1, 9}},
       .expand = expand_old_resize},
      {.name = "Resize", .since = 10, .min_inputs = 2, .max_inputs = 2, .expand = expand_old_resize},
      {.name = "Resize", .make = make_op<Resize>, .since = 11, .max_inputs = 4, .widen = Widen::kHalves},
  };
}

}  // namespace kilter::engine
