#include "engine/passes/rows/translate.h"

#include <cmath>
#include <map>
#include <numeric>

#include "base/floats.h"
#include "base/numbers.h"
#include "engine/ir/infer.h"
#include "engine/ops/activations.h"
#include "engine/ops/fused.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

using Code = RowWriter::Code;
using Columns = RowWriter::Columns;

// Their cells are numbers.
bool is_real(DType dtype) { return Floats::has(dtype) || dtype == DType::kBool; }

// None unless every input can be one.
RowResults operands(const RowNode& node) {
  RowResults all;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (all.emplace_back(node.operand(i)).empty()) return {};
  }
  return all;
}

RowResults real_operands(const RowNode& node) {
  return is_real(node.type(0).dtype) ? operands(node) : RowResults();
}

template <Code kCode>
RowResults unary(const RowNode& node) {
  if (!is_real(node.type(0).dtype)) return {};
  return {node.writer->each(kCode, node.result().dtype, node.inputs[0])};
}

template <Code kCode, bool kSwapped = false>
RowResults binary(const RowNode& node) {
  RowResults in = real_operands(node);
  if (in.empty()) return {};
  if (kSwapped) std::swap(in[0], in[1]);
  for (size_t i = 1; i < in.size(); ++i) in[0] = node.writer->each(kCode, node.result().dtype, in[0], in[i]);
  return {in[0]};
}

// With a number as the first operand.
template <Code kCode, int kNumber>
RowResults after_number(const RowNode& node) {
  if (!is_real(node.type(0).dtype)) return {};
  const Columns& x = node.inputs[0];
  return {node.writer->each(kCode, node.result().dtype, node.writer->constant(kNumber, x.size()), x)};
}

template <auto kFunction>
RowResults function(const RowNode& node) {
  if (!Floats::has(node.type(0).dtype)) return {};
  const auto on_float = +[](double x) -> double { return kFunction(static_cast<float>(x)); };
  const auto on_double = +[](double x) -> double { return kFunction(x); };
  return {node.writer->apply(node.type(0).dtype == DType::kFloat32 ? on_float : on_double, node.inputs[0])};
}

Columns clip_to(RowWriter& writer, const Columns& x, double low, double high) {
  const Columns lows = writer.constant(low, x.size());
  return writer.each(Code::kClip, DType::kFloat64, x, lows, writer.constant(high, x.size()));
}

RowResults relu(const RowNode& node) {
  if (!Floats::has(node.type(0).dtype)) return {};
  return {clip_to(*node.writer, node.inputs[0], 0, kInfinity)};
}

RowResults clip(const RowNode& node) {
  if (!node.reads_matrix() && node.type(0).dims->size() != 1) return {};
  const DType dtype = node.type(0).dtype;
  const double largest =
      dtype == DType::kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  std::array bounds{-largest, largest};
  for (const size_t i : {1, 2}) {
    if (!Floats::has(dtype) || (node.has(i) && node.contents(i) == nullptr)) return {};
    if (node.has(i)) bounds[i - 1] = node.writer->cells_of(*node.contents(i))[0];
  }
  return {clip_to(*node.writer, node.inputs[0], bounds[0], bounds[1])};
}

RowResults is_inf(const RowNode& node) {
  if (!node.attributes().flag("detect_negative", true) || !node.attributes().flag("detect_positive", true))
    return {};
  RowWriter& writer = *node.writer;
  const Columns sizes = writer.each(Code::kAbs, DType::kFloat64, node.inputs[0]);
  return {writer.each(Code::kEqual, DType::kBool, sizes, writer.constant(kInfinity, sizes.size()))};
}

RowResults where(const RowNode& node) {
  const RowResults in = operands(node);
  if (in.empty()) return {};
  if (node.contents(0) != nullptr) {
    Columns chosen = in[1];
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (node.writer->constant_at(in[0][i]) == 0) chosen[i] = in[2][i];
    }
    return {chosen};
  }
  return {node.writer->each(Code::kChoose, node.result().dtype, in[0], in[1], in[2])};
}

RowResults cast(const RowNode& node) {
  const DType from = node.type(0).dtype;
  const DType to = node.result().dtype;
  if (from != to && (from == DType::kString || to == DType::kString)) return {};
  return {cast_columns(*node.writer, node.inputs[0], from, to)};
}

RowResults view(const RowNode& node) {
  const RowLayout from = RowLayout::of(node.type(0)).value();
  const RowLayout to = RowLayout::of(node.result()).value();
  const bool shaped_by_data =
      std::ranges::any_of(std::span(node.inputs).subspan(1), std::not_fn(&Columns::empty));
  if (shaped_by_data || from.width != to.width || from.rows.size != to.rows.size) return {};
  return {node.inputs[0]};
}

// For an operator that only moves elements within rows. It is run on a row of column numbers.
RowResults moved(const RowNode& node) {
  Columns columns;
  Types types;
  Node probe{.op = node.node->op};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    probe.inputs.push_back(node.has(i) ? static_cast<ValueId>(types.size()) : kNoValue);
    if (!node.has(i)) continue;
    const bool is_data = i == 0 || node.node->type == "Concat";
    if (is_data == node.inputs[i].empty()) return {};
    if (!is_data) {
      types.push_back(node.type(i));
      continue;
    }
    std::vector<int64_t> numbers(node.inputs[i].size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(columns));
    columns.insert(columns.end(), node.inputs[i].begin(), node.inputs[i].end());
    types.push_back(ValueType::constant(Tensor::of(RowLayout::of(node.type(i)).value().one_row, numbers)));
  }
  for (size_t i = 0; i < node.node->outputs.size(); ++i) {
    probe.outputs.push_back(static_cast<ValueId>(types.size()));
    types.emplace_back();
  }
  infer_node(probe, types);
  if (!is_settled(probe, types) && !fold_node(probe, types, RowLayout::kMaxWidth * sizeof(int64_t)))
    return {};
  RowResults results;
  for (const ValueId id : probe.outputs) {
    Columns& picked = results.emplace_back();
    for (const int64_t number : types[id].contents.value().values<int64_t>())
      picked.push_back(columns[number]);
  }
  return results;
}

bool is_rows_axis(const RowNode& node, int64_t axis) {
  return resolve_axis(axis, node.type(0).dims->size()) == 0;
}

RowResults moved_along_axis(const RowNode& node) {
  return is_rows_axis(node, node.attributes().get<int64_t>("axis", 0)) ? RowResults() : moved(node);
}

RowResults slice(const RowNode& node) {
  if (node.contents(3) == nullptr) return {};
  const Tensor axes = cast_to(*node.contents(3), DType::kInt64);
  const auto is_rows = [&](int64_t axis) { return is_rows_axis(node, axis); };
  return std::ranges::any_of(axes.values<int64_t>(), is_rows) ? RowResults() : moved(node);
}

// The label of the best class. No other index is known to be in range.
RowResults label(const RowNode& node) {
  const Tensor& labels = *node.contents(0);
  const Node* source = node.index_source;
  if (source == nullptr || source->type != "ArgMax" || labels.rank() != 1 || node.inputs[1].size() != 1)
    return {};
  const std::optional<RowLayout> scores = RowLayout::of(node.graph->types[source->inputs[0]]);
  if (!scores || scores->axis != 0 || scores->width > labels.size()) return {};
  if (resolve_axis(source->attributes.get<int64_t>("axis", 0), scores->one_row.size()) == 0) return {};
  return {node.writer->pick(node.writer->cells_of(labels), node.inputs[1])};
}

RowResults extract(const RowNode& node) { return node.type(0).dims->size() > 1 ? moved(node) : RowResults(); }

bool works_across_row(const RowNode& node, int64_t axis) {
  return node.reads_matrix() && is_real(node.type(0).dtype) && !is_rows_axis(node, axis);
}

RowResults softmax_row(const RowNode& node) {
  if (!works_across_row(node, node.attributes().get<int64_t>("axis", -1))) return {};
  return {node.writer->across(Code::kSoftmax, node.result().dtype, node.inputs[0])};
}

RowResults arg_max(const RowNode& node) {
  const Attributes& attributes = node.attributes();
  if (!works_across_row(node, attributes.get<int64_t>("axis", 0)) || attributes.flag("select_last_index"))
    return {};
  return {node.writer->across(Code::kArgMax, DType::kInt64, node.inputs[0])};
}

template <Code kCode>
RowResults reduce(const RowNode& node) {
  const Tensor* axes = node.contents(1);
  if (axes == nullptr || axes->size() != 1 || axes->dtype() != DType::kInt64 ||
      !works_across_row(node, *axes->data<int64_t>())) {
    return {};
  }
  RowWriter& writer = *node.writer;
  const Columns& x = node.inputs[0];
  if (kCode != Code::kLinear) return {writer.across(kCode, node.result().dtype, x)};
  return {writer.linear(node.result().dtype, x, std::vector(x.size(), 1.0), writer.constant(0, 1))};
}

// MatMul and Gemm, with the bias and bounds that earlier passes gave them.
RowResults product(const RowNode& node) {
  // Beyond these the float32 tiles are faster.
  constexpr int64_t kMaxFloatTargets = 8;
  constexpr int64_t kMaxFloatWeights = 1024;
  const Attributes& attributes = node.attributes();
  const DType dtype = node.result().dtype;
  if (!node.reads_matrix() || !Floats::has(dtype) || node.contents(1)->rank() > 2 ||
      attributes.flag("transA") || attributes.get("alpha", 1.0F) != 1 || attributes.get("beta", 1.0F) != 1) {
    return {};
  }
  const int64_t count = std::ssize(node.inputs[0]);
  const int64_t targets = node.contents(1)->size() / count;
  if (dtype == DType::kFloat32 && (targets > kMaxFloatTargets || count * targets > kMaxFloatWeights))
    return {};
  RowWriter& writer = *node.writer;
  const std::vector<double> given = writer.cells_of(*node.contents(1));
  std::vector<double> weights = given;
  if (!attributes.flag("transB")) {
    for (int64_t i = 0; i < count * targets; ++i) weights[i] = given[i % count * targets + i / count];
  }
  const Columns bias = node.has(2) ? node.operand(2) : writer.constant(0, targets);
  if (bias.empty()) return {};
  const Columns sums = writer.linear(dtype, node.inputs[0], weights, bias);
  const Clamp clamp = node.node->type.starts_with("kilter.") ? Clamp::of(attributes) : Clamp();
  return {clamp == Clamp() ? sums : clip_to(writer, sums, clamp.low, clamp.high)};
}

RowRule rule_for(const Node& node) {
  static const std::map<std::string_view, RowRule> rules{
      {"Add", binary<Code::kAdd>},
      {"Sum", binary<Code::kAdd>},
      {"Sub", binary<Code::kSubtract>},
      {"Mul", binary<Code::kMultiply>},
      {"Div", binary<Code::kDivide>},
      {"Max", binary<Code::kLarger>},
      {"Min", binary<Code::kSmaller>},
      {"And", binary<Code::kMultiply>},
      {"Or", binary<Code::kLarger>},
      {"Equal", binary<Code::kEqual>},
      {"Less", binary<Code::kLess>},
      {"LessOrEqual", binary<Code::kLessOrEqual>},
      {"Greater", binary<Code::kLess, true>},
      {"GreaterOrEqual", binary<Code::kLessOrEqual, true>},
      {"Not", after_number<Code::kSubtract, 1>},
      {"Neg", after_number<Code::kMultiply, -1>},
      {"Reciprocal", after_number<Code::kDivide, 1>},
      {"Abs", unary<Code::kAbs>},
      {"Sqrt", unary<Code::kSqrt>},
      {"Round", unary<Code::kRound>},
      {"IsNaN", unary<Code::kIsNan>},
      {"IsInf", is_inf},
      {"Log", function<[](auto x) { return std::log(x); }>},
      {"Exp", function<[](auto x) { return std::exp(x); }>},
      {"Floor", function<[](auto x) { return std::floor(x); }>},
      {"Sigmoid", function<[](auto x) { return sigmoid(x); }>},
      {"Relu", relu},
      {"Clip", clip},
      {"Where", where},
      {"Cast", cast},
      {"Concat", moved_along_axis},
      {"Gather", moved_along_axis},
      {"Split", moved_along_axis},
      {"Slice", slice},
      {"ai.onnx.ml.ArrayFeatureExtractor", extract},
      {"Softmax", softmax_row},
      {"ArgMax", arg_max},
      {"ReduceSum", reduce<Code::kLinear>},
      {"ReduceMax", reduce<Code::kMax>},
      {"ReduceMin", reduce<Code::kMin>},
      {"MatMul", product},
      {"Gemm", product},
      {kFusedMatMul, product},
      {kFusedGemm, product},
  };
  if (node.op->traits().view) return view;
  const auto found = rules.find(node.type);
  return found != rules.end() ? found->second : ml_row_rule(node.type);
}

}  // namespace

bool RowNode::reads_matrix() const {
  return !inputs[0].empty() && type(0).dims->size() == 2 &&
         std::ranges::all_of(std::span(inputs).subspan(1), &Columns::empty);
}

Columns RowNode::operand(size_t index) const {
  const RowLayout to = RowLayout::of(result()).value();
  Shape shape;
  Columns given = inputs[index];
  if (const Tensor* constant = contents(index)) {
    if (constant->size() > to.width) return {};
    shape = constant->shape();
    shape.insert(shape.begin(), to.one_row.size() - shape.size(), 1);
    given = writer->constant(writer->cells_of(*constant));
  } else {
    // Rows that are not known to be as many might be broadcast.
    const auto first = std::ranges::find_if_not(inputs, &Columns::empty) - inputs.begin();
    if (node->inputs[first] != node->inputs[index] &&
        !same(type(first).dims->front(), type(index).dims->front()))
      return {};
    shape = RowLayout::of(type(index)).value().one_row;
  }
  if (given.empty() || shape.size() != to.one_row.size() || shape[0] != 1) return {};
  Columns spread;
  for (int64_t i = 0; i < to.width; ++i) {
    int64_t from = 0;
    int64_t stride = 1;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis], rest /= to.one_row[axis])
      from += rest % to.one_row[axis] % shape[axis] * stride;
    spread.push_back(given[from]);
  }
  return spread;
}

Columns cast_columns(RowWriter& writer, const Columns& value, DType from, DType to) {
  if (from == to || (is_real(from) && to == DType::kFloat64) || (from == DType::kBool && is_real(to)))
    return value;
  if (from == DType::kFloat64 && to == DType::kFloat32) return writer.each(Code::kCopy, to, value);
  using Castable = TypeSet<float, double, int32_t, int64_t, bool>;
  double (*convert)(double) = nullptr;
  Castable::visit(from, [&]<class From>(std::type_identity<From>) {
    Castable::visit(to, [&]<class To>(std::type_identity<To>) {
      convert = [](double cell) {
        return kernels::to_cell(convert_number<To>(kernels::from_cell<From>(cell)));
      };
    });
  });
  return writer.apply(convert, value);
}

RowResults translate(const RowNode& node) {
  const RowRule rule = rule_for(*node.node);
  if (rule == nullptr) return {};
  if (rule != view && rule != cast) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i].empty() && RowLayout::of(node.type(i)).value().axis != 0) return {};
    }
  }
  if (node.inputs[0].empty()) {
    if (rule == extract || node.node->type == "Gather") return label(node);
    // Only arithmetic broadcasts a constant first input.
    if (rule == view || rule == clip || rule == slice || rule == moved_along_axis) return {};
  }
  return rule(node);
}

}  // namespace kilter::engine
