#include "inputs/tflite_uses.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/elements.h"
#include "base/numbers.h"
#include "base/text.h"
#include "pairing/quantize.h"

namespace kilter {
namespace {

using Role = InputUse::Role;

constexpr double kNoLimit = std::numeric_limits<double>::infinity();
constexpr double kHidingScore = -1000;
constexpr double kMargin = 0.05;

// A tensor's elements as scale * x + offset, for an element x of the input.
struct Trace {
  enum class Kind : uint8_t { kLinear, kPenalty, kLost };

  Kind kind = Kind::kLinear;
  double scale = 1;
  double offset = 0;
};

class Tracer {
 public:
  explicit Tracer(const tflite::Subgraph& graph) : graph_(graph) {}

  InputUse trace(int input) {
    std::unordered_map<int, Trace> traces{{input, Trace{}}};
    for (const tflite::Operator& op : graph_.operators) {
      op_ = &op;
      for (size_t position = 0; position < op.inputs.size(); ++position) {
        const auto found = traces.find(op.inputs[position]);
        if (found == traces.end()) continue;
        const Trace trace = found->second;
        note_needs(position, trace);
        const std::optional<Trace> next = after(position, trace);
        for (const int output : op.outputs) {
          if (output == tflite::Operator::kAbsent) continue;
          if (next) {
            traces.try_emplace(output, *next);
          } else if (!is({"SHAPE"}) && !is_floating(graph_.tensors[output].dtype) &&
                     !graph_.tensors[output].quantization) {
            traces.try_emplace(output, Trace{Trace::Kind::kLost});
          }
        }
      }
    }
    return use_;
  }

 private:
  bool is(std::initializer_list<std::string_view> types) const {
    return std::ranges::count(types, op_->type) > 0;
  }

  const tflite::TensorInfo* operand(size_t position) const {
    const bool present = position < op_->inputs.size() && op_->inputs[position] != tflite::Operator::kAbsent;
    return present ? &graph_.tensors[op_->inputs[position]] : nullptr;
  }

  std::optional<double> scalar(size_t position) const {
    const tflite::TensorInfo* tensor = operand(position);
    if (tensor == nullptr || tensor->data.size() > sizeof(double) || !is_real_number(tensor->dtype))
      return std::nullopt;
    std::optional<Tensor> contents = tensor->contents();
    if (!contents || contents->size() != 1) return std::nullopt;
    if (tensor->quantization && !tensor->quantization->per_channel())
      contents = dequantize(*contents, *tensor->quantization);
    return to_vector<double>(*contents)[0];
  }

  std::optional<Trace> after(size_t position, Trace trace) const {
    const bool is_data = position == (is({"SPLIT"}) ? 1 : 0);
    if (is({"CONCATENATION", "PACK", "MINIMUM", "MAXIMUM"}) ||
        (position > 0 && is({"SELECT", "SELECT_V2"})) ||
        (is_data && is({"CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE",
                        "SPLIT", "SPLIT_V", "UNPACK", "TILE", "BROADCAST_TO", "GATHER", "GATHER_ND", "PAD",
                        "QUANTIZE", "DEQUANTIZE"}))) {
      return trace;
    }
    if (!is({"ADD", "SUB", "MUL"}) || position > 1) return std::nullopt;
    if (trace.kind != Trace::Kind::kLinear) return trace;
    const std::optional<double> other = scalar(1 - position);
    if (!other)
      return is({"MUL"}) && trace.scale == 1 && trace.offset == 0 && is_spread_by_ones(1 - position)
                 ? std::optional(trace)
                 : std::nullopt;
    if (is({"MUL"})) {
      trace = {trace.kind, trace.scale * *other, trace.offset * *other};
    } else if (is({"SUB"}) && position == 1) {
      trace = {trace.kind, -trace.scale, *other - trace.offset};
    } else {
      trace.offset += is({"ADD"}) ? *other : -*other;
    }
    const auto [least, most] = std::minmax({trace.offset, trace.scale + trace.offset});
    if (least <= kHidingScore && most > kHidingScore / 10 && is_floating(operand(position)->dtype))
      trace.kind = Trace::Kind::kPenalty;
    return trace.scale != 0 && std::isfinite(trace.scale) ? std::optional(trace) : std::nullopt;
  }

  // TensorFlow's BERT gives its mask a row for each token in this way.
  bool is_spread_by_ones(size_t position) const {
    const tflite::TensorInfo* tensor = operand(position);
    if (tensor == nullptr || tensor->dtype != DType::kFloat32 || tensor->data.size() > (1 << 16))
      return false;
    const std::optional<Tensor> contents = tensor->contents();
    return contents && std::ranges::all_of(contents->values<float>(), [](float value) { return value == 1; });
  }

  // Absent if this input of the operator is not an index.
  std::optional<Dim> rows_indexed(size_t position) const {
    const auto size_along = [&](size_t table, int64_t axis) {
      const Dims dims = operand(table) != nullptr ? operand(table)->dims : Dims{};
      if (axis < 0) axis += std::ssize(dims);
      return axis >= 0 && axis < std::ssize(dims) ? dims[axis] : Dim();
    };
    if (position == 1 && is({"GATHER"})) return size_along(0, op_->axis);
    if (position == 0 && is({"EMBEDDING_LOOKUP"})) return size_along(1, 0);
    if (position == 0 && is({"ONE_HOT"})) {
      const double depth = scalar(1).value_or(0);
      return depth >= 1 && depth < 1e12 ? Dim(static_cast<int64_t>(depth)) : Dim();
    }
    if (position != 1 || !is({"GATHER_ND"})) return std::nullopt;
    Dim least = size_along(0, 0);
    for (int64_t axis = 1; axis < size_along(1, -1).size && least.known(); ++axis)
      least = std::min(least.size, size_along(0, axis).size);
    return least;
  }

  void note_needs(size_t position, const Trace& trace) {
    const auto require = [&](Role role, double least, double most, std::string why) {
      const auto [low, high] =
          std::minmax({(least - trace.offset) / trace.scale, (most - trace.offset) / trace.scale});
      use_.require(role, low, high, std::move(why));
      use_.whole = use_.whole || (role != Role::kData && std::abs(trace.scale) == 1);
    };
    if (trace.kind == Trace::Kind::kPenalty && is({"SOFTMAX"})) {
      use_.role = std::max(use_.role, Role::kMask);
      use_.hides_ones = trace.scale < 0;
    }
    const std::optional<Dim> rows = rows_indexed(position);
    // Another subgraph, or a custom operator, may do anything with it.
    if ((rows && (!rows->known() || trace.kind != Trace::Kind::kLinear)) || is({"WHILE", "IF"}) ||
        std::ranges::any_of(op_->type, [](char c) { return c >= 'a' && c <= 'z'; })) {
      use_.unclear = true;
      return;
    }
    if (trace.kind != Trace::Kind::kLinear) return;
    if (rows) {
      require(Role::kIndex, 0, static_cast<double>(rows->size - 1),
              "indices into a table of " + count_of(rows->size, "row"));
    } else if (position == 0 && is({"LOG", "SQRT", "RSQRT"})) {
      require(Role::kData, kMargin, kNoLimit, "valid for " + op_->type);
    } else if (position == 1 && is({"DIV", "FLOOR_DIV", "FLOOR_MOD"})) {
      require(Role::kData, is_floating(operand(1)->dtype) ? kMargin : 1, kNoLimit,
              "a divisor in " + op_->type);
    } else if ((position == 1 && is({"TILE", "TOPK_V2"})) || (position == 0 && is({"FILL"}))) {
      require(Role::kSize, 1, 2, "a parameter of " + op_->type);
    } else if (position == 0 && is({"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"})) {
      use_.weighed = true;
    } else if (is({"QUANTIZE"}) && trace.scale == 1 && trace.offset == 0 && !op_->outputs.empty() &&
               op_->outputs[0] != tflite::Operator::kAbsent) {
      note_steps(graph_.tensors[op_->outputs[0]]);
    }
  }

  void note_steps(const tflite::TensorInfo& stored) {
    if (!stored.quantization || stored.quantization->per_channel() || !is_real_number(stored.dtype)) return;
    const auto [least, most] = limits_of(stored.dtype);
    const double scale = stored.quantization->scales[0];
    const auto zero_point = static_cast<double>(stored.quantization->zero_points[0]);
    const double low = scale * (least - zero_point);
    use_.require(Role::kData, low, scale * (most - zero_point), "what its quantisation can hold");
    if (use_.low == low) use_.step = scale;
  }

  const tflite::Subgraph& graph_;
  const tflite::Operator* op_ = nullptr;
  InputUse use_;
};

}  // namespace

InputUse use_in(const tflite::Subgraph& graph, int input) { return Tracer(graph).trace(input); }

}  // namespace kilter
