#include <cmath>

#include "base/numbers.h"
#include "engine/ops/elementwise.h"

namespace kilter::engine {
namespace {

constexpr auto kAdd = [](auto a, auto b) { return wrapping(a) + wrapping(b); };
constexpr auto kSubtract = [](auto a, auto b) { return wrapping(a) - wrapping(b); };
constexpr auto kMultiply = [](auto a, auto b) { return wrapping(a) * wrapping(b); };
constexpr auto kNegate = []<class T>(T x) { return static_cast<T>(-wrapping(x)); };

constexpr auto kAbsolute = []<class T>(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::abs(x);
  } else {
    return is_negative(x) ? kNegate(x) : x;
  }
};

constexpr auto kSign = []<class T>(T x) -> T {
  if (x > 0) return 1;
  return is_negative(x) ? static_cast<T>(-1) : x;
};

constexpr auto kDivide = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) fail("an integer is divided by zero");
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return kNegate(a);
  }
  return a / b;
};

// Has the sign of `a`.
constexpr auto kTruncatedMod = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(wrapping(a) - wrapping(kDivide(a, b)) * wrapping(b));
  } else {
    return std::fmod(a, b);
  }
};

// Has the sign of `b`.
constexpr auto kFlooredMod = []<class T>(T a, T b) -> T {
  const T rest = kTruncatedMod(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
};

// A NaN on either side wins.
constexpr auto kLarger = [](auto a, auto b) { return a < b || std::isnan(b) ? b : a; };
constexpr auto kSmaller = [](auto a, auto b) { return b < a || std::isnan(b) ? b : a; };

// Exact, where std::pow would lose the low bits of an int64.
template <class T, class Exponent>
T integer_power(T base, Exponent exponent) {
  if (is_negative(exponent) && base != 1 && base != -1) return 0;
  std::make_unsigned_t<T> power = 1;
  auto square = wrapping(base);
  for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) power *= square;
  }
  return static_cast<T>(power);
}

constexpr auto kPower = []<class T, class Exponent>(T base, Exponent exponent) -> T {
  if constexpr (std::is_integral_v<T> && std::is_integral_v<Exponent>) {
    return integer_power(base, exponent);
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      if (exponent == 2) return base * base;
    }
    return convert_number<T>(std::pow(base, exponent));
  }
};

template <class... Exponents>
constexpr std::array kPowerLoops{
    typed_loop<kPower, float, Exponents>()..., typed_loop<kPower, double, Exponents>()...,
    typed_loop<kPower, int32_t, Exponents>()..., typed_loop<kPower, int64_t, Exponents>()...};

Dim add_dims(const Dim& a, const Dim& b) { return a + b; }
Dim subtract_dims(const Dim& a, const Dim& b) { return a - b; }
Dim multiply_dims(const Dim& a, const Dim& b) { return a * b; }
Dim negate_dim(const Dim& a, const Dim& /*same*/) { return Dim(0) - a; }
Dim absolute_dim(const Dim& a, const Dim& /*same*/) {
  if (a.known()) return std::abs(a.size);
  return is_plain_size(a) ? a : Dim();
}

// Div truncates, so it gets the symbol of a flooring division only where nothing was subtracted.
Dim divide_dims(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return kDivide(a.size, b.size);
  const auto has_no_minus = [](const Dim& dim) {
    return dim.known() ? dim.size >= 0 : dim.symbol.find('-') == std::string::npos;
  };
  return b.size == 1 || (has_no_minus(a) && has_no_minus(b)) ? floor_div(a, b) : Dim();
}

bool is_at_most(const Dim& a, const Dim& b) {
  return same(a, b) || (a.known() && (b.known() ? a.size <= b.size : a.size <= 0 && is_plain_size(b)));
}

Dim larger_dim(const Dim& a, const Dim& b) {
  if (is_at_most(a, b)) return b;
  return is_at_most(b, a) ? a : Dim();
}

Dim smaller_dim(const Dim& a, const Dim& b) {
  if (is_at_most(a, b)) return a;
  return is_at_most(b, a) ? b : Dim();
}

std::shared_ptr<const Op> make_mod(const Attributes& attributes, int /*opset*/) {
  if (attributes.flag("fmod")) return make_elementwise(kBinaryLoops<WideNumbers, kTruncatedMod>);
  return make_elementwise(kBinaryLoops<WideNumbers, kFlooredMod>);
}

std::shared_ptr<const Op> make_pow(const Attributes& /*attributes*/, int /*opset*/) {
  return make_elementwise(kPowerLoops<float, double, int32_t, int64_t, uint64_t>);
}

class Sum final : public Elementwise {
 public:
  Sum() : Elementwise(kBinaryLoops<WideNumbers, kAdd>) {}

  void run(const Call& call) const override {
    if (call.inputs.size() == 1) {
      copy_elements(call.in(0), 0, call.out(0), 0, call.in(0).size());
    } else {
      Elementwise::run(call);
    }
  }
};

std::vector<ValueId> expand_mean(Builder& graph, const Request& node) {
  const ValueId sum = graph.add("Sum", node.inputs);
  const auto count = static_cast<double>(node.inputs.size());
  return {graph.add("Div", {sum, graph.scalar(count, Floats::require(graph.dtype(sum)))})};
}

}  // namespace

std::vector<OpDef> arithmetic_ops() {
  return {
      elementwise_row("Abs", 1, 1, make_unary<WideNumbers, kAbsolute, absolute_dim>),
      elementwise_row("Neg", 1, 1, make_unary<Numbers, kNegate, negate_dim>),
      elementwise_row("Sign", 9, 1, make_unary<WideNumbers, kSign>),
      old_broadcast_row<"Add">(),
      old_broadcast_row<"Sub">(),
      old_broadcast_row<"Mul">(),
      old_broadcast_row<"Div">(),
      old_broadcast_row<"Pow">(),
      elementwise_row("Add", 7, 2, make_binary<WideNumbers, kAdd, add_dims>),
      elementwise_row("Sub", 7, 2, make_binary<WideNumbers, kSubtract, subtract_dims>),
      elementwise_row("Mul", 7, 2, make_binary<WideNumbers, kMultiply, multiply_dims>),
      elementwise_row("Div", 7, 2, make_binary<WideNumbers, kDivide, divide_dims>),
      elementwise_row("Pow", 7, 2, make_pow),
      elementwise_row("Mod", 10, 2, make_mod),
      elementwise_row("Max", 1, OpDef::kAny, make_binary<WideNumbers, kLarger, larger_dim>),
      elementwise_row("Min", 1, OpDef::kAny, make_binary<WideNumbers, kSmaller, smaller_dim>),
      elementwise_row("Sum", 1, OpDef::kAny, make_op<Sum>),
      {.name = "Mean", .max_inputs = OpDef::kAny, .widen = Widen::kHalves, .expand = expand_mean},
  };
}

}  // namespace kilter::engine
