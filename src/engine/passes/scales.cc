// Scales and shifts that are folded into the weights beside them.
#include <cmath>

#include "engine/ops/exact.h"
#include "engine/ops/fused.h"
#include "engine/ops/shapes.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace kilter::engine {
namespace {

using Reals = std::vector<double>;

bool fits_float(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

// Absent if the product is out of float32's normal range, or the scale is not a proper number. A zero scale
// makes NaN of an infinite sum, and folding must neither cause nor hide that.
std::optional<float> scaled(float weight, double scale) {
  const double product = weight * scale;
  if (!std::isnormal(scale) || !fits_float(product)) return std::nullopt;
  if (weight != 0 && std::abs(product) < std::numeric_limits<float>::min()) return std::nullopt;
  return static_cast<float>(product);
}

// x * scale + shift, for each channel.
struct Affine {
  Reals scale;
  Reals shift;
};

// A Conv, Gemm or MatMul whose weights and bias are constant.
class Layer {
 public:
  static std::optional<Layer> of(const Matcher& graph, const Node& node) {
    const Tensor* weights = graph.contents(node.inputs[1]);
    const bool is_conv = node.type == "Conv";
    if (weights == nullptr || weights->size() == 0 ||
        (is_conv ? weights->rank() < 3 : weights->rank() != 2)) {
      return std::nullopt;
    }
    Layer layer(graph, node, *weights);
    layer.bias_.resize(layer.channels());
    const double beta = node.type == "Gemm" ? node.attributes.get<float>("beta", 1) : 1;
    if (node.inputs.size() < 3 || node.inputs[2] == kNoValue || beta == 0) return layer;
    std::optional<Reals> bias = layer.spread(graph.contents(node.inputs[2]), 0);
    if (!bias) return std::nullopt;
    std::ranges::transform(*bias, layer.bias_.begin(), [&](double value) { return value * beta; });
    return layer;
  }

  size_t channels() const { return weights_.shape()[weight_axis_]; }
  bool has_channels_second() const { return rank_ == inner_axes_ + 2; }

  // A value for each channel, if that is what broadcasting `tensor` over the output gives.
  std::optional<Reals> per_channel(const Tensor* tensor) const { return spread(tensor, inner_axes_); }

  ValueId followed_by(Rewriter& graph, const Node& replaced, const Affine& affine) const {
    Tensor bias(DType::kFloat32, {static_cast<int64_t>(channels())});
    for (size_t c = 0; c < channels(); ++c) {
      const double value = bias_[c] * affine.scale[c] + affine.shift[c];
      if (!fits_float(value)) return kNoValue;
      bias.data<float>()[c] = static_cast<float>(value);
    }
    Builder builder = graph.builder(replaced);
    ValueId weights = node_->inputs[1];
    if (std::ranges::any_of(affine.scale, [](double scale) { return scale != 1; })) {
      // Each layer that shares a weight would get a copy.
      constexpr size_t kMaxCopiedBytes = 4096;
      if (graph.readers(weights) > 1 && weights_.byte_size() > kMaxCopiedBytes) return kNoValue;
      const std::optional<Tensor> product = scaled_weights(affine.scale);
      if (!product) return kNoValue;
      weights = builder.constant(*product);
    }
    Attributes attributes = node_->type == "MatMul" ? Attributes() : node_->attributes;
    if (node_->type == "Gemm") attributes.set("beta", 1.0F);
    return builder.add(node_->type == "MatMul" ? kFusedMatMul : node_->type,
                       {node_->inputs[0], weights, builder.constant(bias)}, std::move(attributes));
  }

 private:
  Layer(const Matcher& graph, const Node& node, const Tensor& weights)
      : node_(&node),
        weights_(weights),
        weight_axis_(node.type == "Conv" || (node.type == "Gemm" && node.attributes.flag("transB")) ? 0 : 1),
        inner_axes_(weights.rank() - 2),
        rank_(node.type == "Conv" ? weights.rank() : graph.rank(node.outputs[0]).value_or(1)) {}

  // The tensor's channels are followed by `inner_axes` others.
  std::optional<Reals> spread(const Tensor* tensor, size_t inner_axes) const {
    if (tensor == nullptr || tensor->rank() > rank_ || !Floats::has(tensor->dtype())) return std::nullopt;
    if (tensor->size() == 1) return Reals(channels(), single_real(*tensor));
    if (std::cmp_not_equal(tensor->size(), channels()) || tensor->rank() <= inner_axes ||
        tensor->shape()[tensor->rank() - 1 - inner_axes] != tensor->size()) {
      return std::nullopt;
    }
    return to_vector<double>(*tensor);
  }

  std::optional<Tensor> scaled_weights(const Reals& scales) const {
    Tensor result = weights_.clone();
    const AxisView view(result.shape(), weight_axis_);
    auto* weight = result.data<float>();
    for (int64_t line = 0; line < view.outer * view.size; ++line) {
      for (int64_t i = 0; i < view.inner; ++i, ++weight) {
        const std::optional<float> product = scaled(*weight, scales[line % view.size]);
        if (!product) return std::nullopt;
        *weight = *product;
      }
    }
    return result;
  }

  const Node* node_;
  Tensor weights_;
  size_t weight_axis_;  // along which the channels lie
  size_t inner_axes_;   // of the output, after its channels
  size_t rank_;         // the least that the output can have
  Reals bias_;
};

std::optional<Affine> arithmetic_of(const Node& node, const Tensor* operand, const Layer& layer) {
  const std::optional<Reals> values = layer.per_channel(operand);
  if (!values) return std::nullopt;
  Affine affine{Reals(values->size(), 1), Reals(values->size(), 0)};
  for (size_t c = 0; c < values->size(); ++c) {
    const double value = (*values)[c];
    if (node.type == "Add" || node.type == "Sub") affine.shift[c] = node.type == "Add" ? value : -value;
    if (node.type == "Mul" || node.type == "Div") affine.scale[c] = node.type == "Mul" ? value : 1 / value;
  }
  return affine;
}

std::optional<Affine> batch_norm_of(const Matcher& graph, const Node& node, const Layer& layer) {
  if (!layer.has_channels_second()) return std::nullopt;
  std::array<Reals, 4> parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& given = *graph.contents(node.inputs[i + 1]);
    if (given.rank() != 1 || std::cmp_not_equal(given.size(), layer.channels())) return std::nullopt;
    parameters[i] = to_vector<double>(given);
  }
  auto& [scale, shift, mean, variance] = parameters;
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] /= std::sqrt(variance[c] + node.attributes.get<float>("epsilon", 1e-5F));
    shift[c] -= mean[c] * scale[c];
  }
  return Affine{scale, shift};
}

ValueId scale_in_layer(Rewriter& graph, const Node& node) {
  static const Pattern product = either({op("Conv"), op("Gemm"), op("MatMul"), op(kFusedMatMul)});
  static const Pattern operand = constant();
  static const Pattern whole =
      either({product + operand, product - operand, product * operand, product / operand,
              op("BatchNormalization", {product, constant(), constant(), constant(), constant()})});
  const std::optional<Match> match = graph.find(whole, node.outputs[0]);
  if (!match) return kNoValue;
  const Node& plain = match->node(product);
  if (plain.type == kFusedMatMul && Clamp::of(plain.attributes) != Clamp()) return kNoValue;
  const std::optional<Layer> layer = Layer::of(graph, plain);
  if (!layer) return kNoValue;
  const std::optional<Affine> affine = (*match)[operand] == kNoValue
                                           ? batch_norm_of(graph, node, *layer)
                                           : arithmetic_of(node, graph.contents((*match)[operand]), *layer);
  return affine ? layer->followed_by(graph, node, *affine) : kNoValue;
}

// The attributes of a linear model that reads the Scaler's input.
std::optional<Attributes> with_scaler(const Node& model, const Node& scaler, size_t features) {
  // A feature far from zero for its spread, such as a date, would lose its digits in the intercept.
  constexpr double kMaxScaledOffset = 16;
  const auto offsets = scaler.attributes.get<std::vector<float>>("offset", {0});
  const auto scales = scaler.attributes.get<std::vector<float>>("scale", {1});
  auto weights = model.attributes.get<std::vector<float>>("coefficients");
  auto intercepts = model.attributes.get<std::vector<float>>("intercepts", {});
  const auto covers = [&](const std::vector<float>& values) {
    return values.size() == 1 || values.size() == features;
  };
  if (!covers(offsets) || !covers(scales) || weights.size() != intercepts.size() * features)
    return std::nullopt;
  for (size_t sum = 0; sum < intercepts.size(); ++sum) {
    double intercept = intercepts[sum];
    for (size_t i = 0; i < features; ++i) {
      const double offset = offsets[i % offsets.size()];
      const double scale = scales[i % scales.size()];
      const std::optional<float> weight = scaled(weights[sum * features + i], scale);
      if (!weight || !(std::abs(offset * scale) <= kMaxScaledOffset)) return std::nullopt;
      weights[sum * features + i] = *weight;
      intercept -= offset * *weight;
    }
    if (!fits_float(intercept)) return std::nullopt;
    intercepts[sum] = static_cast<float>(intercept);
  }
  Attributes attributes = model.attributes;
  attributes.set("coefficients", std::move(weights));
  attributes.set("intercepts", std::move(intercepts));
  return attributes;
}

void scaler_in_model(Rewriter& graph, const Node& model) {
  if (model.type != "ai.onnx.ml.LinearRegressor" && model.type != "ai.onnx.ml.LinearClassifier") return;
  const Node* scaler = graph.made_by(model.inputs[0], "ai.onnx.ml.Scaler");
  const std::optional<Dims>& dims = graph.type(model.inputs[0]).dims;
  if (scaler == nullptr || is_exact(model) || !dims || dims->empty() || dims->back().size <= 0) return;
  std::optional<Attributes> attributes = with_scaler(model, *scaler, dims->back().size);
  if (!attributes) return;
  const std::vector<ValueId> outputs = graph.builder(model).add_all(
      model.type, {scaler->inputs[0]}, model.outputs.size(), std::move(*attributes));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (model.outputs[i] != kNoValue) graph.replace(model.outputs[i], outputs[i]);
  }
}

}  // namespace

void fold_channel_scales(Graph& graph) { fuse(graph, {scale_in_layer}); }
void fold_scalers(Graph& graph) { Rewriter::walk(graph, scaler_in_model); }

}  // namespace kilter::engine
