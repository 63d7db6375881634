#include <cmath>

#include "engine/ops/builder.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/shapes.h"

// Statistics are taken in double, which is at least as precise as any stash_type asks.
namespace kilter::engine {
namespace {

struct Moments {
  double standardize(double value) const { return (value - mean) * inverse_deviation; }

  double mean = 0;
  double inverse_deviation = 0;
};

// In two passes, as the mean of squares less the square of the mean cancels badly.
template <class T>
Moments moments_of(std::span<const T> values, double epsilon, bool centred = true) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  if (centred) {
    for (const double value : values) mean += value;
    mean /= count;
  }
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, 1 / std::sqrt(squares / count + epsilon)};
}

double read_epsilon(const Attributes& attributes) { return attributes.get<float>("epsilon", 1e-5F); }

void require_channels(const Inference& node) {
  if (node.dims(0).size() >= 2) return;
  fail("its input must have a batch and channels, but has the shape {}", to_string(node.dims(0)));
}

// RMSNormalization is the same without the mean.
template <bool kCentred>
class LayerNormalization final : public Op {
 public:
  explicit LayerNormalization(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", -1)),
        epsilon_(read_epsilon(attributes)),
        stash_type_(dtype_from_onnx(attributes.get<int64_t>("stash_type", 1))) {
    if (!is_floating(stash_type_) || bits_of(stash_type_) < 16) {
      fail("stash_type must be a float of 16 bits or more, but is {}", name_of(stash_type_));
    }
  }

  void infer(Inference& node) const override {
    for (ValueType& output : node.outputs) output.dtype = stash_type_;
    if (!node.yields(Floats::require(common_dtype(node)))) return;
    Dims dims = node.dims(0);
    require_broadcasts_to(node, 1, dims);
    require_broadcasts_to(node, 2, dims);
    node.outputs[0].dims = dims;
    for (size_t axis = resolve_axis(axis_, dims.size()); axis < dims.size(); ++axis) dims[axis] = 1;
    for (size_t i = 1; i < node.outputs.size(); ++i) node.outputs[i].dims = dims;
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const AxisView view(in.shape(), resolve_axis(axis_, in.rank()), in.rank());
    Floats::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      T* out = call.out(0).data<T>();
      for (int64_t line = 0; line < view.outer; ++line) {
        const std::span<const T> values = in.values<T>().subspan(line * view.size, view.size);
        const Moments moments = moments_of(values, epsilon_, kCentred);
        std::ranges::transform(values, out + line * view.size,
                               [&](T value) { return static_cast<T>(moments.standardize(value)); });
        if (call.wants(1)) stash(moments.mean, call.out(1), line);
        if (call.wants(2)) stash(moments.inverse_deviation, call.out(2), line);
      }
      const std::array steps{broadcast_strides(call.in(1).shape(), in.rank()),
                             call.has(2) ? broadcast_strides(call.in(2).shape(), in.rank()) : Strides{}};
      const T zero = 0;
      const T* scale = call.in(1).data<T>();
      const T* bias = call.has(2) ? call.in(2).data<T>() : &zero;
      for_each_strided(in.shape(), steps,
                       [&](int64_t i, const auto& at) { out[i] = out[i] * scale[at[0]] + bias[at[1]]; });
    });
  }

 private:
  static void stash(double value, Tensor& into, int64_t index) {
    Tensor element = Tensor::view(into.dtype(), {}, into.data() + index * bits_of(into.dtype()) / 8);
    cast_elements(Tensor::view(DType::kFloat64, {}, &value), element);
  }

  int64_t axis_;
  double epsilon_;
  DType stash_type_;
};

// The output has the type of the scale, which need not be that of the input.
std::vector<ValueId> expand_rms_normalization(Builder& graph, const Request& node) {
  const DType result = graph.dtype(node.in(1));
  const bool doubles = graph.dtype(node.in(0)) == DType::kFloat64 || result == DType::kFloat64;
  Request uniform{node.opset, node.inputs, node.attributes, {true}};
  for (ValueId& id : uniform.inputs) {
    if (!is_floating(graph.dtype(id))) unsupported("it does not take the type {}", name_of(graph.dtype(id)));
    id = graph.cast(id, doubles ? DType::kFloat64 : DType::kFloat32);
  }
  const OpDef plain{.name = "RMSNormalization", .make = make_op<LayerNormalization<false>>, .max_inputs = 2};
  return {graph.cast(graph.apply(plain, std::move(uniform))[0], result)};
}

class GroupNormalization final : public Op {
 public:
  // With no `groups`, each channel is a group: InstanceNormalization.
  GroupNormalization(double epsilon, std::optional<int64_t> groups, bool scales_groups)
      : epsilon_(epsilon), groups_(groups), scales_groups_(scales_groups) {
    if (groups && *groups < 1) fail("num_groups must be positive, but is {}", *groups);
  }

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(common_dtype(node)))) return;
    require_channels(node);
    const Dim& channels = node.dims(0)[1];
    if (groups_ && channels.known() && channels.size % *groups_ != 0) {
      fail("{} channels cannot be split into {} groups", channels.size, *groups_);
    }
    for (const size_t input : {1, 2}) require_dims(node, input, {scales_groups_ ? *groups_ : channels});
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    const AxisView view(call.in(0).shape(), 1);
    const int64_t width = view.size / groups_.value_or(view.size);
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      Moments moments;
      for (int64_t plane = 0; plane < view.outer * view.size; ++plane) {
        const T* in = call.in(0).data<T>() + plane * view.inner;
        if (plane % width == 0) moments = moments_of(std::span(in, width * view.inner), epsilon_);
        const int64_t at = plane % view.size / (scales_groups_ ? width : 1);
        const double scale = call.in(1).data<T>()[at];
        const double bias = call.in(2).data<T>()[at];
        T* out = call.out(0).data<T>() + plane * view.inner;
        for (int64_t i = 0; i < view.inner; ++i)
          out[i] = static_cast<T>(moments.standardize(in[i]) * scale + bias);
      }
    });
  }

 private:
  double epsilon_;
  std::optional<int64_t> groups_;
  bool scales_groups_;  // whether scale and bias have an element for each group, not each channel
};

std::shared_ptr<const Op> make_group_normalization(const Attributes& attributes, int opset) {
  return std::make_shared<GroupNormalization>(read_epsilon(attributes), attributes.get<int64_t>("num_groups"),
                                              opset < 21);
}

std::shared_ptr<const Op> make_instance_normalization(const Attributes& attributes, int /*opset*/) {
  return std::make_shared<GroupNormalization>(read_epsilon(attributes), std::nullopt, false);
}

class LocalResponseNormalization final : public Op {
 public:
  explicit LocalResponseNormalization(const Attributes& attributes)
      : size_(attributes.get<int64_t>("size")),
        alpha_(attributes.get<float>("alpha", 1e-4F)),
        beta_(attributes.get<float>("beta", 0.75F)),
        bias_(attributes.get<float>("bias", 1)) {
    if (size_ < 1) fail("size must be positive, but is {}", size_);
  }

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(node.in(0).dtype))) return;
    require_channels(node);
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    const AxisView view(call.in(0).shape(), 1);
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      view.for_each_line([&](int64_t first, int64_t /*line*/) {
        const auto in = [&](int64_t channel) -> double {
          return call.in(0).data<T>()[first + channel * view.inner];
        };
        for (int64_t channel = 0; channel < view.size; ++channel) {
          const int64_t last = std::min(view.size - 1, channel + size_ / 2);
          double squares = 0;
          for (int64_t i = std::max<int64_t>(0, channel - (size_ - 1) / 2); i <= last; ++i)
            squares += in(i)*in(i);
          const double divisor = std::pow(bias_ + alpha_ / static_cast<double>(size_) * squares, beta_);
          call.out(0).data<T>()[first + channel * view.inner] = static_cast<T>(in(channel) / divisor);
        }
      });
    });
  }

 private:
  int64_t size_;
  double alpha_;
  double beta_;
  double bias_;
};

class LpNormalization final : public Op {
 public:
  explicit LpNormalization(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", -1)), power_(attributes.get<int64_t>("p", 2)) {
    if (power_ != 1 && power_ != 2) fail("p must be 1 or 2, but is {}", power_);
  }

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(node.in(0).dtype))) return;
    resolve_axis(axis_, node.dims(0).size());
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    const AxisView view(call.in(0).shape(), resolve_axis(axis_, call.in(0).rank()));
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      view.for_each_line([&](int64_t first, int64_t /*line*/) {
        const auto in = [&](int64_t i) -> double { return call.in(0).data<T>()[first + i * view.inner]; };
        double sum = 0;
        for (int64_t i = 0; i < view.size; ++i) sum += power_ == 1 ? std::abs(in(i)) : in(i)*in(i);
        const double norm = power_ == 1 ? sum : std::sqrt(sum);
        T* out = call.out(0).data<T>() + first;
        for (int64_t i = 0; i < view.size; ++i)
          out[i * view.inner] = norm == 0 ? 0 : static_cast<T>(in(i) / norm);
      });
    });
  }

 private:
  int64_t axis_;
  int64_t power_;
};

// The standard's body takes the variance in one pass, which gives NaN for data far from zero.
std::vector<ValueId> expand_mean_variance_normalization(Builder& graph, const Request& node) {
  const ValueId in = node.in(0);
  const ValueId epsilon = graph.scalar(1e-9, Floats::require(graph.dtype(in)));
  const ValueId axes = graph.ints(node.attributes.get<std::vector<int64_t>>("axes", {0, 2, 3}));
  const ValueId centred = graph.add("Sub", {in, graph.add("ReduceMean", {in, axes})});
  const ValueId variance = graph.add("ReduceMean", {graph.add("Mul", {centred, centred}), axes});
  return {graph.add("Div", {centred, graph.add("Add", {graph.add("Sqrt", {variance}), epsilon})})};
}

}  // namespace

std::vector<OpDef> normalization_ops() {
  using enum Widen;
  return {
      {.name = "LayerNormalization",
       .make = make_op<LayerNormalization<true>>,
       .since = 17,
       .min_inputs = 2,
       .max_inputs = 3,
       .outputs = 3,
       .widen = kHalves},
      {.name = "RMSNormalization",
       .since = 23,
       .min_inputs = 2,
       .max_inputs = 2,
       .expand = expand_rms_normalization},
      {.name = "InstanceNormalization",
       .make = make_instance_normalization,
       .min_inputs = 3,
       .max_inputs = 3,
       .widen = kHalves},
      {.name = "GroupNormalization",
       .make = make_group_normalization,
       .since = 18,
       .min_inputs = 3,
       .max_inputs = 3,
       .widen = kHalves},
      {.name = "LRN", .make = make_op<LocalResponseNormalization>, .widen = kHalves},
      {.name = "LpNormalization", .make = make_op<LpNormalization>, .widen = kHalves},
      {.name = "MeanVarianceNormalization",
       .since = 9,
       .widen = kHalves,
       .expand = expand_mean_variance_normalization},
  };
}

}  // namespace kilter::engine
