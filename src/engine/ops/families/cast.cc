#include <charconv>
#include <cstring>

#include "base/numbers.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/registry.h"

namespace kilter::engine {
namespace {

// Spelt as ONNX Runtime does, since the standard leaves the digits open.
std::string text_of(const Tensor& numbers, int64_t index) {
  if (numbers.dtype() == DType::kBool) return numbers.data<bool>()[index] ? "1" : "0";
  if (!is_floating(numbers.dtype())) return element_text(numbers, index);
  double value = 0;
  convert_numbers({numbers.dtype(), numbers.data(), index}, {DType::kFloat64, &value}, 1);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  return fmt::format("{:.8g}", value);
}

// Tells whether all of `text` is a T.
template <class T>
bool parse_as(std::string_view text, const NumbersAt<void>& to, const CastRules& rules) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return false;
  convert_numbers({kDTypeOf<T>, &value}, to, 1, rules);
  return true;
}

void parse(std::string_view text, const NumbersAt<void>& to, const CastRules& rules) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::string_view digits = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  digits.remove_prefix(std::min(digits.find_first_not_of(kSpaces), digits.size()));
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  // A double would round long integers.
  if (!is_floating(to.dtype) &&
      (parse_as<int64_t>(digits, to, rules) || parse_as<uint64_t>(digits, to, rules))) {
    return;
  }
  if (!parse_as<double>(digits, to, rules)) fail("the text \"{:.40}\" is not a number", text);
}

class Cast final : public Op {
 public:
  Cast(const Attributes& attributes, int opset)
      : to_(dtype_from_onnx(attributes.get<int64_t>("to"))),
        rules_{.saturate = attributes.flag("saturate", true),
               .fnuz_infinity_is_nan = opset < 24,
               .rounding = attributes.choice<CastRules::Rounding>("round_mode", {"up", "down", "nearest"})} {}

  void infer(Inference& node) const override {
    const DType from = node.in(0).dtype;
    const auto is_castable = [](DType dtype) { return dtype == DType::kString || is_real_number(dtype); };
    if (from != to_ && !(is_castable(from) && is_castable(to_))) {
      fail("{} cannot be cast to {}", name_of(from), name_of(to_));
    }
    node.outputs[0] = {.dtype = to_, .dims = node.in(0).dims};
    if (!node.in(0).symbolic || !Indices::has(to_)) return;
    node.elements = node.in(0).symbolic;
    if (to_ == DType::kInt32) std::ranges::transform(*node.elements, node.elements->begin(), as_int32);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    Tensor& out = call.out(0);
    if (bits_of(to_) < 8) out.data()[out.byte_size() - 1] = {};  // its unused bits
    if (in.dtype() == to_) {
      copy_elements(in, 0, out, 0, in.size());
    } else if (to_ == DType::kString) {
      for (int64_t i = 0; i < in.size(); ++i) out.data<std::string>()[i] = text_of(in, i);
    } else if (in.dtype() == DType::kString) {
      for (int64_t i = 0; i < in.size(); ++i) parse(in.data<std::string>()[i], {to_, out.data(), i}, rules_);
    } else {
      convert_numbers({in.dtype(), in.data()}, {to_, out.data()}, in.size(), rules_);
    }
  }

 private:
  DType to_;
  CastRules rules_;
};

// The type was named, not numbered.
std::vector<ValueId> expand_old_cast(Builder& graph, const Request& node) {
  if (!node.attributes.has("to")) fail("the attribute to is missing");
  const auto to = node.attributes.choice<int64_t>(
      "to", {"UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING", "BOOL",
             "FLOAT16", "DOUBLE", "UINT32", "UINT64"});
  return {graph.add("Cast", {node.in(0)}, {{"to", to}})};
}

std::vector<ValueId> expand_cast_like(Builder& graph, const Request& node) {
  const DType to = graph.dtype(node.in(1));
  if (to == DType::kUndefined) unsupported("the type to cast to is not known");
  Request cast{node.opset, {node.in(0)}, node.attributes, node.wanted};
  cast.attributes.set("to", static_cast<int64_t>(to));
  return graph.apply(newest_op("Cast"), std::move(cast));
}

class BitCast final : public Op {
 public:
  explicit BitCast(const Attributes& attributes) : to_(dtype_from_onnx(attributes.get<int64_t>("to"))) {}

  void infer(Inference& node) const override {
    const DType from = node.in(0).dtype;
    if (to_ == DType::kString || bits_of(from) != bits_of(to_)) {
      fail("the bits of {} cannot be read as {}", name_of(from), name_of(to_));
    }
    node.outputs[0] = {.dtype = to_, .dims = node.in(0).dims};
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    if (to_ == DType::kBool) {
      // A bool must be 0 or 1.
      convert_numbers({DType::kUint8, in.data()}, {to_, call.out(0).data()}, in.size());
    } else {
      std::memcpy(call.out(0).data(), in.data(), in.byte_size());
    }
  }

 private:
  DType to_;
};

}  // namespace

std::vector<OpDef> cast_ops() {
  return {
      {.name = "Cast", .expand = expand_old_cast},
      {"Cast", make_op<Cast>, 6},
      {.name = "CastLike", .since = 15, .min_inputs = 2, .max_inputs = 2, .expand = expand_cast_like},
      {"BitCast", make_op<BitCast>, 26},
  };
}

}  // namespace kilter::engine
