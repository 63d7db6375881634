// The activations, products and normalisations that ONNX Runtime's optimisers fuse, taken apart again.
#include <numeric>

#include "base/text.h"
#include "engine/ops/microsoft.h"

namespace kilter::engine {
namespace {

using Values = std::vector<ValueId>;

Values expand_gelu(Builder& graph, const Request& node) {
  return {graph.add("Gelu", {add_if_given(graph, node.in(0), node.in(1))})};
}

Values expand_fast_gelu(Builder& graph, const Request& node) {
  return {graph.add("Gelu", {add_if_given(graph, node.in(0), node.in(1))},
                    {{"approximate", std::string("tanh")}})};
}

ValueId times(Builder& graph, ValueId value, float factor) {
  return factor == 1 ? value : graph.add("Mul", {value, graph.scalar(factor, graph.dtype(value))});
}

Values expand_quick_gelu(Builder& graph, const Request& node) {
  const ValueId gate =
      graph.add("Sigmoid", {times(graph, node.in(0), node.attributes.get<float>("alpha", 1.702F))});
  return {graph.add("Mul", {node.in(0), gate})};
}

// With `rows_first`, an operand's rows come before its batch axes.
ValueId arranged(Builder& graph, ValueId operand, bool transposed, bool rows_first) {
  if (!transposed && !rows_first) return operand;
  std::vector<int64_t> axes(static_rank(graph, operand));
  if (axes.size() < 2) return operand;
  std::iota(axes.begin(), axes.end(), 0);
  if (rows_first) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  if (transposed) std::swap(axes.back(), axes[axes.size() - 2]);
  return graph.add("Transpose", {operand}, {{"perm", axes}});
}

Values expand_fused_matmul(Builder& graph, const Request& node) {
  const Attributes& attributes = node.attributes;
  const ValueId a = arranged(graph, node.in(0), attributes.flag("transA"), attributes.flag("transBatchA"));
  const ValueId b = arranged(graph, node.in(1), attributes.flag("transB"), attributes.flag("transBatchB"));
  return {times(graph, graph.add("MatMul", {a, b}), attributes.get<float>("alpha", 1))};
}

// Applies the operator that the node's `activation` names.
ValueId activated(Builder& graph, const Request& node, ValueId value, Attributes parameters) {
  constexpr std::array<std::string_view, 11> kNames{"Elu",      "HardSigmoid", "HardSwish",      "LeakyRelu",
                                                    "Relu",     "Selu",        "Sigmoid",        "Softplus",
                                                    "Softsign", "Tanh",        "ThresholdedRelu"};
  const auto name = node.attributes.get<std::string>("activation", "");
  if (name.empty()) return value;
  if (std::ranges::find(kNames, name) == kNames.end())
    unsupported("its activation {} is not implemented", quote(name));
  return graph.add(name, {value}, std::move(parameters));
}

Values expand_fused_gemm(Builder& graph, const Request& node) {
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto* value = node.attributes.find<float>("activation_" + name)) parameters.set(name, *value);
  }
  return {activated(graph, node, graph.add("Gemm", node.inputs, node.attributes), parameters)};
}

Values expand_fused_conv(Builder& graph, const Request& node) {
  const ValueId convolved = graph.add("Conv", {node.in(0), node.in(1), node.in(2)}, node.attributes);
  const ValueId sum = add_if_given(graph, convolved, node.in(3));
  const std::span<const float> values = node.attributes.list<float>("activation_params");
  if (node.attributes.get<std::string>("activation", "") == "Clip") {
    if (values.size() != 2) fail("Clip needs 2 activation_params, but it has {}", values.size());
    return {graph.add(
        "Clip", {sum, graph.scalar(values[0], graph.dtype(sum)), graph.scalar(values[1], graph.dtype(sum))})};
  }
  Attributes parameters;
  if (!values.empty()) parameters.set("alpha", values[0]);
  if (values.size() > 1) parameters.set("beta", values[1]);
  return {activated(graph, node, sum, parameters)};
}

Attributes epsilon_of(const Request& node) {
  return {{"epsilon", node.attributes.get<float>("epsilon", 1e-12F)}};
}

Values expand_skip_layer_norm(Builder& graph, const Request& node) {
  const ValueId sum = add_if_given(graph, graph.add("Add", {node.in(0), node.in(1)}), node.in(4));
  Values outputs = graph.add_all("LayerNormalization", {sum, node.in(2), node.in(3)},
                                 node.wants(1) || node.wants(2) ? 3 : 1, epsilon_of(node));
  outputs.resize(3, kNoValue);
  outputs.push_back(sum);
  return outputs;
}

Values expand_skip_rms_norm(Builder& graph, const Request& node) {
  const ValueId sum = add_if_given(graph, graph.add("Add", {node.in(0), node.in(1)}), node.in(3));
  return {graph.add("RMSNormalization", {sum, node.in(2)}, epsilon_of(node)), kNoValue, kNoValue, sum};
}

// In the quantised form, the tables' scales follow the mask, and their zero points follow those.
template <bool kQuantized>
Values expand_embed_layer_norm(Builder& graph, const Request& node) {
  enum Input : uint8_t {
    kIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kScale,
    kBias,
    kMask,
    kPositionIds
  };
  const auto reals = [&](Input table, ValueId stored) {
    constexpr size_t kTables = kMask - kWords;
    const size_t scale = size_t{kMask} + 1 + (table - kWords);
    return kQuantized ? graph.add("DequantizeLinear", {stored, node.in(scale), node.in(scale + kTables)})
                      : stored;
  };
  const auto rows = [&](Input table, ValueId ids) {
    return reals(table, graph.add("Gather", {node.in(table), ids}));
  };
  if (node.has(kSegmentIds) != node.has(kSegments))
    fail("it needs both segment ids and their embedding, or neither");
  const ValueId positions = !kQuantized && node.has(kPositionIds)
                                ? node.in(kPositionIds)
                                : count_up_to(graph, size_along(graph, node.in(kIds), 1));
  ValueId sum = graph.add("Add", {rows(kWords, node.in(kIds)), rows(kPositions, positions)});
  if (node.has(kSegments)) sum = graph.add("Add", {sum, rows(kSegments, node.in(kSegmentIds))});
  const ValueId normalised =
      graph.add("LayerNormalization", {sum, reals(kScale, node.in(kScale)), reals(kBias, node.in(kBias))},
                epsilon_of(node));
  if (!node.wants(1)) return {normalised, kNoValue, sum};
  if (!node.has(kMask)) {
    return {normalised,
            graph.add("Expand", {graph.scalar(0, DType::kInt32), size_along(graph, node.in(kIds), 0)}), sum};
  }
  const ValueId present =
      graph.cast(graph.add("Equal", {node.in(kMask), graph.scalar(1, DType::kInt32)}), DType::kInt32);
  return {normalised, graph.add("ReduceSum", {present, graph.ints({1})}, {{"keepdims", int64_t{0}}}), sum};
}

// ONNX Runtime had these two in the default domain before the standard did. Their result has the scale's
// type.
Values expand_early_layer_norm(Builder& graph, const Request& node) {
  const DType input = graph.dtype(node.in(0));
  const DType result = graph.dtype(node.in(1));
  const DType common = input == result || input == DType::kFloat64 ? input : DType::kFloat32;
  Values inputs = node.inputs;
  for (ValueId& id : inputs) id = id == kNoValue ? id : graph.cast(id, common);
  Values results = graph.add_all("LayerNormalization", inputs, node.wanted.size(), node.attributes);
  results[0] = graph.cast(results[0], result);
  return results;
}

Values expand_early_rms_norm(Builder& graph, const Request& node) {
  return {graph.add("RMSNormalization", node.inputs, node.attributes)};
}

}  // namespace

std::vector<OpDef> microsoft_fused_ops() {
  OpDef skip_layer_norm = microsoft_op("SkipLayerNormalization", expand_skip_layer_norm, 3, 5, 4);
  skip_layer_norm.narrowed_outputs = 0b1001;  // its statistics stay float32
  return {
      microsoft_op("Gelu", expand_gelu, 1, 1),
      microsoft_op("BiasGelu", expand_gelu, 2, 2),
      microsoft_op("FastGelu", expand_fast_gelu, 1, 2),
      microsoft_op("QuickGelu", expand_quick_gelu, 1, 1),
      microsoft_op("FusedMatMul", expand_fused_matmul, 2, 2),
      microsoft_op("FusedGemm", expand_fused_gemm, 2, 3),
      microsoft_op("FusedConv", expand_fused_conv, 2, 4),
      skip_layer_norm,
      microsoft_op("SkipSimplifiedLayerNormalization", expand_skip_rms_norm, 3, 4, 4),
      microsoft_op("EmbedLayerNormalization", expand_embed_layer_norm<false>, 1, 9, 3),
      microsoft_op("QEmbedLayerNormalization", expand_embed_layer_norm<true>, 1, 18, 2),
      {.name = "LayerNormalization",
       .min_inputs = 2,
       .max_inputs = 3,
       .outputs = 3,
       .expand = expand_early_layer_norm},
      {.name = "SimplifiedLayerNormalization",
       .min_inputs = 2,
       .max_inputs = 2,
       .outputs = 2,
       .expand = expand_early_rms_norm},
  };
}

}  // namespace kilter::engine
