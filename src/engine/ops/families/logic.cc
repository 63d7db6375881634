#include <cmath>

#include "base/minifloat.h"
#include "engine/ops/elementwise.h"

namespace kilter::engine {
namespace {

using Bools = TypeSet<bool>;

constexpr auto kEqual = [](auto a, auto b) { return a == b; };
constexpr auto kLess = [](auto a, auto b) { return a < b; };
constexpr auto kLessOrEqual = [](auto a, auto b) { return a <= b; };
constexpr auto kGreater = [](auto a, auto b) { return a > b; };
constexpr auto kGreaterOrEqual = [](auto a, auto b) { return a >= b; };

constexpr auto kNot = [](bool x) { return !x; };
constexpr auto kComplement = [](auto x) { return ~x; };
constexpr auto kAnd = []<class T>(T a, T b) { return static_cast<T>(a & b); };
constexpr auto kOr = []<class T>(T a, T b) { return static_cast<T>(a | b); };
constexpr auto kXor = []<class T>(T a, T b) { return static_cast<T>(a ^ b); };

constexpr auto kShiftLeft = [](auto a, auto b) { return wrapping(b) < 8 * sizeof(a) ? wrapping(a) << b : 0; };
constexpr auto kShiftRight = [](auto a, auto b) {
  return wrapping(b) < 8 * sizeof(a) ? wrapping(a) >> b : 0;
};

constexpr auto kIsNan = [](auto x) { return std::isnan(x); };
constexpr auto kIsInfinite = [](auto x, Coefficients detects) {
  return std::isinf(x) && (x < 0 ? detects.alpha : detects.beta) != 0;
};

// Exporters compare shapes with -1 before they expand to them.
Dim equal_dims(const Dim& a, const Dim& b) {
  if (same(a, b)) return 1;
  const auto is_below = [](const Dim& x, const Dim& y) {
    return x.known() && x.size < 0 && is_plain_size(y);
  };
  return (a.known() && b.known()) || is_below(a, b) || is_below(b, a) ? Dim(0) : Dim();
}

class Equal final : public Elementwise {
 public:
  Equal()
      : Elementwise(kBinaryLoops<TypeSet<float, double, int32_t, int64_t, uint64_t, bool>, kEqual>, {},
                    equal_dims) {}

  void infer(Inference& node) const override {
    if (common_dtype(node) != DType::kString) {
      Elementwise::infer(node);
    } else if (node.yields(DType::kBool)) {
      node.outputs[0].dims = broadcast(node);
    }
  }

  void run(const Call& call) const override {
    if (call.in(0).dtype() != DType::kString) {
      Elementwise::run(call);
      return;
    }
    for_each_broadcast<2>(call, [&](int64_t index, const auto& at) {
      call.out(0).data<bool>()[index] =
          call.in(0).data<std::string>()[at[0]] == call.in(1).data<std::string>()[at[1]];
    });
  }
};

class Where final : public Op {
 public:
  void infer(Inference& node) const override {
    if (node.in(0).dtype != DType::kBool) {
      fail("its condition must be of bool, but is of {}", name_of(node.in(0).dtype));
    }
    if (!node.yields(common_dtype(node, 1))) return;
    node.outputs[0].dims = broadcast(node);
    const Tensor* condition = node.contents(0);
    if (condition == nullptr) return;
    std::optional<Dims> chosen = broadcast_elements(node, 1);
    const std::optional<Dims> others = broadcast_elements(node, 2);
    if (!chosen || !others) return;
    for (size_t i = 0; i < chosen->size(); ++i) {
      if (!condition->data<bool>()[condition->size() == 1 ? 0 : i]) (*chosen)[i] = (*others)[i];
    }
    node.elements = std::move(chosen);
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    if (const FlatLoop loop = loop_for(out.dtype())) {
      run_broadcast(loop, std::array{&call.in(0), &call.in(1), &call.in(2)}, out);
      return;
    }
    for_each_broadcast<3>(call, [&](int64_t index, const auto& at) {
      const size_t side = call.in(0).data<bool>()[at[0]] ? 1 : 2;
      copy_elements(call.in(side), at[side], out, index, 1);
    });
  }

 private:
  template <class Bits>
  static void choose(Operands in, void* out, int64_t count, Coefficients /*unused*/) {
    for (int64_t i = 0; i < count; ++i) {
      const Bits if_true = static_cast<const Bits*>(in[1])[i];
      const Bits if_false = static_cast<const Bits*>(in[2])[i];
      static_cast<Bits*>(out)[i] = static_cast<const uint8_t*>(in[0])[i] != 0 ? if_true : if_false;
    }
  }

  static FlatLoop loop_for(DType dtype) {
    switch (bits_of(dtype)) {
      case 8: return choose<uint8_t>;
      case 16: return choose<uint16_t>;
      case 32: return choose<uint32_t>;
      case 64: return choose<uint64_t>;
      default: return nullptr;
    }
  }
};

std::shared_ptr<const Op> make_bit_shift(const Attributes& attributes, int /*opset*/) {
  if (!attributes.has("direction")) fail("the attribute direction is missing");
  if (attributes.choice("direction", {"LEFT", "RIGHT"}) == 0) {
    return make_elementwise(kBinaryLoops<WideIntegers, kShiftLeft>);
  }
  return make_elementwise(kBinaryLoops<WideIntegers, kShiftRight>);
}

// IsNaN and IsInf. They take the 8-bit floats too, which no Widen covers.
class Classify final : public Elementwise {
 public:
  Classify(std::span<const TypedLoop> loops, Coefficients coefficients)
      : Elementwise(loops, coefficients), on_floats_(loops[0].run), coefficients_(coefficients) {}

  void infer(Inference& node) const override {
    if (!is_float8(node.in(0).dtype)) {
      Elementwise::infer(node);
    } else if (node.yields(DType::kBool)) {
      node.outputs[0].dims = node.dims(0);
    }
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    if (!is_float8(in.dtype())) {
      Elementwise::run(call);
      return;
    }
    for (int64_t i = 0; i < in.size(); ++i) {
      const float value = decode_minifloat(in.dtype(), in.data<uint8_t>()[i]);
      on_floats_({&value}, call.out(0).data<bool>() + i, 1, coefficients_);
    }
  }

 private:
  static bool is_float8(DType dtype) { return is_floating(dtype) && bits_of(dtype) == 8; }

  FlatLoop on_floats_;
  Coefficients coefficients_;
};

std::shared_ptr<const Op> make_is_nan(const Attributes& /*attributes*/, int /*opset*/) {
  return std::make_shared<Classify>(kUnaryLoops<Floats, kIsNan>, Coefficients{});
}

std::shared_ptr<const Op> make_is_inf(const Attributes& attributes, int /*opset*/) {
  const Coefficients detects{attributes.flag("detect_negative", true) ? 1.0F : 0.0F,
                             attributes.flag("detect_positive", true) ? 1.0F : 0.0F};
  return std::make_shared<Classify>(kUnaryLoops<Floats, kIsInfinite>, detects);
}

}  // namespace

std::vector<OpDef> logic_ops() {
  return {
      old_broadcast_row<"Equal">(),
      old_broadcast_row<"Less">(),
      old_broadcast_row<"Greater">(),
      old_broadcast_row<"And">(),
      old_broadcast_row<"Or">(),
      old_broadcast_row<"Xor">(),
      elementwise_row("Equal", 7, 2, make_op<Equal>),
      elementwise_row("Less", 7, 2, make_binary<WideNumbers, kLess>),
      elementwise_row("Greater", 7, 2, make_binary<WideNumbers, kGreater>),
      elementwise_row("LessOrEqual", 12, 2, make_binary<WideNumbers, kLessOrEqual>),
      elementwise_row("GreaterOrEqual", 12, 2, make_binary<WideNumbers, kGreaterOrEqual>),
      elementwise_row("Not", 1, 1, make_unary<Bools, kNot>),
      elementwise_row("And", 7, 2, make_binary<Bools, kAnd>),
      elementwise_row("Or", 7, 2, make_binary<Bools, kOr>),
      elementwise_row("Xor", 7, 2, make_binary<Bools, kXor>),
      elementwise_row("BitwiseNot", 18, 1, make_unary<WideIntegers, kComplement>),
      elementwise_row("BitwiseAnd", 18, 2, make_binary<WideIntegers, kAnd>),
      elementwise_row("BitwiseOr", 18, 2, make_binary<WideIntegers, kOr>),
      elementwise_row("BitwiseXor", 18, 2, make_binary<WideIntegers, kXor>),
      elementwise_row("BitShift", 11, 2, make_bit_shift),
      elementwise_row("IsNaN", 9, 1, make_is_nan),
      elementwise_row("IsInf", 10, 1, make_is_inf),
      {"Where", make_op<Where>, 9, 3, 3},
  };
}

}  // namespace kilter::engine
