// The operators that ONNX Runtime's quantisers write.
#include "base/elements.h"
#include "engine/ir/dim.h"
#include "engine/ops/microsoft.h"

namespace kilter::engine {
namespace {

using Values = std::vector<ValueId>;

Values expand_quantize(Builder& graph, const Request& node) {
  return {graph.add("QuantizeLinear", node.inputs, node.attributes)};
}

Values expand_dequantize(Builder& graph, const Request& node) {
  return {graph.add("DequantizeLinear", node.inputs, node.attributes)};
}

Values expand_dynamic_matmul(Builder& graph, const Request& node) {
  const Values a = graph.add_all("DynamicQuantizeLinear", {node.in(0)}, 3);
  const ValueId product = quantized_product(graph, {a[0], a[1], a[2]}, {node.in(1), node.in(2), node.in(3)});
  return {add_if_given(graph, product, node.in(4))};
}

Values expand_matmul_to_float(Builder& graph, const Request& node) {
  const ValueId product =
      quantized_product(graph, {node.in(0), node.in(2), node.in(4)}, {node.in(1), node.in(3), node.in(5)});
  return {add_if_given(graph, product, node.in(6))};
}

// Of the three inputs from `first`: codes, scale and zero point.
ValueId dequantized(Builder& graph, const Request& node, size_t first) {
  return graph.add("DequantizeLinear", {node.in(first), as_scalar(graph, node.in(first + 1)),
                                        as_scalar(graph, node.in(first + 2))});
}

// By the scale at input `first`, and the zero point after it.
Values requantized(Builder& graph, const Request& node, ValueId value, size_t first) {
  const ValueId zero_point =
      node.has(first + 1) ? as_scalar(graph, node.in(first + 1)) : graph.scalar(0, graph.dtype(node.in(0)));
  return {graph.add("QuantizeLinear", {value, as_scalar(graph, node.in(first)), zero_point})};
}

Values between_codes(Builder& graph, const Request& node, std::string_view type, size_t operands) {
  Values reals(operands);
  for (size_t i = 0; i < operands; ++i) reals[i] = dequantized(graph, node, 3 * i);
  return requantized(graph, node, graph.add(type, reals, node.attributes), 3 * operands);
}

Values pool_between_codes(Builder& graph, const Request& node, std::string_view type) {
  if (node.attributes.flag("channels_last")) unsupported("channels_last is not implemented");
  return between_codes(graph, node, type, 1);
}

Values expand_concat(Builder& graph, const Request& node) {
  Values reals;
  for (size_t first = 2; first < node.inputs.size(); first += 3)
    reals.push_back(dequantized(graph, node, first));
  return requantized(graph, node, graph.add("Concat", reals, node.attributes), 0);
}

Values expand_gemm(Builder& graph, const Request& node) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return node.attributes.flag(flag) ? graph.add("Transpose", {node.in(index)}) : node.in(index);
  };
  const ValueId product = graph.add("MatMulInteger", {operand(0, "transA"), operand(3, "transB"),
                                                      as_scalar(graph, node.in(2)), node.in(5)});
  const ValueId alpha = graph.scalar(node.attributes.get<float>("alpha", 1), DType::kFloat32);
  const ValueId scale = graph.add("Mul", {graph.add("Mul", {alpha, node.in(1)}), node.in(4)});
  const ValueId real =
      graph.add("Mul", {graph.cast(add_if_given(graph, product, node.in(6)), DType::kFloat32), scale});
  return node.has(7) ? requantized(graph, node, real, 7) : Values{real};
}

// Stored bytes seen as `rows` rows of `width` codes each, where every row begins on a byte. Nothing is
// copied.
Tensor codes_in(const ValueType& bytes, DType dtype, int64_t rows, int64_t width) {
  if (!bytes.contents || bytes.dtype != DType::kUint8)
    unsupported("its weights and zero points must be stored, as uint8");
  const int64_t per_byte = 8 / bits_of(dtype);
  const Dim row_bytes = floor_div(Dim(width) + (per_byte - 1), per_byte);
  if (bytes.contents->size() != (row_bytes * rows).size) {
    unsupported("{} bytes do not hold {} rows of {} {} codes", bytes.contents->size(), rows, width,
                name_of(dtype));
  }
  return Tensor::view(dtype, {rows, row_bytes.size * per_byte}, bytes.contents->data(),
                      std::make_shared<Tensor>(*bytes.contents));
}

Tensor block_zero_points(const Builder& graph, ValueId given, DType dtype, int64_t rows, int64_t blocks) {
  Tensor zero_points(dtype, {rows, blocks});
  if (given == kNoValue) {
    // Each byte is as many copies of the middle code as it holds.
    const int middles = dtype == DType::kUint2 ? 0xAA : (dtype == DType::kUint4 ? 0x88 : 0x80);
    std::fill_n(zero_points.data(), zero_points.byte_size(), static_cast<std::byte>(middles));
    return zero_points;
  }
  const Tensor padded = codes_in(graph.type(given), dtype, rows, blocks);
  for (int64_t row = 0; row < rows; ++row)
    copy_elements(padded, row * padded.shape()[1], zero_points, row * blocks, blocks);
  return zero_points;
}

// accuracy_level only permits a coarser product, so it is not read.
Values expand_matmul_nbits(Builder& graph, const Request& node) {
  const auto depth = node.attributes.get<int64_t>("K");
  const auto columns = node.attributes.get<int64_t>("N");
  const auto block_size = node.attributes.get<int64_t>("block_size");
  const auto bits = node.attributes.get<int64_t>("bits", 4);
  if (depth < 1 || columns < 1 || block_size < 8 || block_size % 8 != 0) {
    fail("it cannot have K = {}, N = {} and block_size = {}", depth, columns, block_size);
  }
  if (bits != 2 && bits != 4 && bits != 8) unsupported("weights of {} bits are not implemented", bits);
  if (node.has(4) || node.attributes.flag("weight_prepacked"))
    unsupported("reordered weights are not implemented");
  const DType dtype = bits == 2 ? DType::kUint2 : (bits == 4 ? DType::kUint4 : DType::kUint8);
  const int64_t blocks = (depth - 1) / block_size + 1;
  const Tensor codes = codes_in(graph.type(node.in(1)), dtype, columns, (Dim(blocks) * block_size).size);
  const Tensor zero_points = block_zero_points(graph, node.in(3), dtype, columns, blocks);
  const ValueId scales = graph.add("Reshape", {node.in(2), graph.ints({columns, blocks})});
  ValueId weights =
      graph.add("DequantizeLinear", {graph.constant(codes), scales, graph.constant(zero_points)},
                {{"axis", int64_t{1}}, {"block_size", block_size}});
  if (depth % block_size != 0)
    weights = graph.add("Slice", {weights, graph.ints({0}), graph.ints({depth}), graph.ints({1})});
  return {
      add_if_given(graph, graph.add("MatMul", {node.in(0), graph.add("Transpose", {weights})}), node.in(5))};
}

}  // namespace

std::vector<OpDef> microsoft_quantized_ops() {
  return {
      microsoft_op("QuantizeLinear", expand_quantize, 2, 3),
      microsoft_op("DequantizeLinear", expand_dequantize, 2, 3),
      microsoft_op("DynamicQuantizeMatMul", expand_dynamic_matmul, 3, 5),
      microsoft_op("MatMulIntegerToFloat", expand_matmul_to_float, 4, 7),
      microsoft_op("MatMulNBits", expand_matmul_nbits, 3, 6),
      microsoft_op("QGemm", expand_gemm, 6, 9),
      microsoft_op("QLinearConcat", expand_concat, 5, OpDef::kAny),
      microsoft_op(
          "QLinearAdd",
          [](Builder& graph, const Request& node) { return between_codes(graph, node, "Add", 2); }, 2, 8),
      microsoft_op(
          "QLinearMul",
          [](Builder& graph, const Request& node) { return between_codes(graph, node, "Mul", 2); }, 2, 8),
      microsoft_op(
          "QLinearSigmoid",
          [](Builder& graph, const Request& node) { return between_codes(graph, node, "Sigmoid", 1); }, 2, 5),
      microsoft_op(
          "QLinearLeakyRelu",
          [](Builder& graph, const Request& node) { return between_codes(graph, node, "LeakyRelu", 1); }, 2,
          5),
      microsoft_op(
          "QLinearAveragePool",
          [](Builder& graph, const Request& node) { return pool_between_codes(graph, node, "AveragePool"); },
          2, 5),
      microsoft_op(
          "QLinearGlobalAveragePool",
          [](Builder& graph, const Request& node) {
            return pool_between_codes(graph, node, "GlobalAveragePool");
          },
          5, 5),
  };
}

}  // namespace kilter::engine
