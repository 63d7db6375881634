#include <cmath>
#include <numbers>

#include "base/numbers.h"
#include "engine/ops/activations.h"
#include "engine/ops/elementwise.h"

namespace kilter::engine {
namespace {

// It keeps NaN, and gives `high` if the bounds cross.
template <class T>
T clipped(T x, T low, T high) {
  return std::min(std::max(x, low), high);
}

template <class T>
T softplus(T x) {
  return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

constexpr auto kRelu = []<class T>(T x) { return std::max<T>(x, 0); };
constexpr auto kSigmoid = [](auto x) { return sigmoid(x); };
constexpr auto kSoftplus = [](auto x) { return softplus(x); };
constexpr auto kSoftsign = [](auto x) { return x / (1 + std::abs(x)); };
constexpr auto kMish = [](auto x) { return x * std::tanh(softplus(x)); };
constexpr auto kHardSwish = []<class T>(T x) { return x * clipped<T>(x * (T{1} / 6) + T{0.5}, 0, 1); };

// erfc and sigmoid keep the digits that 1 + erf and 1 + tanh lose below zero.
constexpr auto kGelu = []<class T>(T x) { return x / 2 * std::erfc(x * (-std::numbers::sqrt2_v<T> / 2)); };
constexpr auto kTanhGelu = []<class T>(T x) {
  constexpr T kScale = 2 * std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
  return x * sigmoid(kScale * (x + static_cast<T>(0.044715) * x * x * x));
};

constexpr auto kLeakyRelu = [](auto x, Coefficients c) { return x < 0 ? c.alpha * x : x; };
constexpr auto kThresholdedRelu = [](auto x, Coefficients c) { return x > c.alpha ? x : 0; };
constexpr auto kElu = [](auto x, Coefficients c) { return x < 0 ? c.alpha * std::expm1(x) : x; };
constexpr auto kSelu = [](auto x, Coefficients c) { return c.beta * kElu(x, c); };
constexpr auto kCelu = [](auto x, Coefficients c) { return x < 0 ? c.alpha * std::expm1(x / c.alpha) : x; };
constexpr auto kSwish = [](auto x, Coefficients c) { return x * sigmoid(c.alpha * x); };
constexpr auto kHardSigmoid = []<class T>(T x, Coefficients c) {
  return clipped<T>(c.alpha * x + c.beta, 0, 1);
};

constexpr auto kShrink = []<class T>(T x, Coefficients c) -> T {
  const auto real = static_cast<double>(x);
  if (real < -c.alpha) return convert_number<T>(real + c.beta);
  return real > c.alpha ? convert_number<T>(real - c.beta) : 0;
};

constexpr auto kPRelu = []<class T>(T x, T slope) {
  return is_negative(x) ? static_cast<T>(wrapping(x) * wrapping(slope)) : x;
};

template <auto kFunction>
std::shared_ptr<const Op> make_with_alpha(const Attributes& attributes, int /*opset*/) {
  return make_elementwise(kUnaryLoops<Floats, kFunction>, {attributes.get("alpha", 1.0F)});
}

std::shared_ptr<const Op> make_leaky_relu(const Attributes& attributes, int /*opset*/) {
  return make_elementwise(kUnaryLoops<Floats, kLeakyRelu>, {attributes.get("alpha", 0.01F)});
}

std::shared_ptr<const Op> make_selu(const Attributes& attributes, int opset) {
  return make_elementwise(kUnaryLoops<Floats, kSelu>,
                          {attributes.get("alpha", opset < 6 ? 1.6732F : 1.67326319F),
                           attributes.get("gamma", opset < 6 ? 1.0507F : 1.05070102F)});
}

std::shared_ptr<const Op> make_hard_sigmoid(const Attributes& attributes, int /*opset*/) {
  return make_elementwise(kUnaryLoops<Floats, kHardSigmoid>,
                          {attributes.get("alpha", 0.2F), attributes.get("beta", 0.5F)});
}

std::shared_ptr<const Op> make_shrink(const Attributes& attributes, int /*opset*/) {
  return make_elementwise(kUnaryLoops<WideNumbers, kShrink>,
                          {attributes.get("lambd", 0.5F), attributes.get("bias", 0.0F)});
}

std::shared_ptr<const Op> make_gelu(const Attributes& attributes, int /*opset*/) {
  if (attributes.choice("approximate", {"none", "tanh"}) == 0)
    return make_elementwise(kUnaryLoops<Floats, kGelu>);
  return make_elementwise(kUnaryLoops<Floats, kTanhGelu>);
}

// Before opset 7, a vector of slopes has one for each channel.
std::vector<ValueId> expand_old_prelu(Builder& graph, const Request& node) {
  const std::optional<Dims> dims = graph.type(node.in(0)).dims;
  const std::optional<Dims> slopes = graph.type(node.in(1)).dims;
  const bool per_channel = (!slopes || slopes->size() == 1) && (!dims || dims->size() > 2);
  return {graph.add("PRelu",
                    {node.in(0), per_channel ? aligned_at(graph, node.in(0), node.in(1), 1) : node.in(1)})};
}

class Clip final : public Op {
 public:
  void infer(Inference& node) const override {
    node.outputs[0] = {.dtype = WideNumbers::require(common_dtype(node)), .dims = node.in(0).dims};
    for (const size_t bound : {1, 2}) {
      const std::optional<Shape> shape = node.has(bound) ? node.in(bound).shape() : std::nullopt;
      if (shape && element_count(*shape) != 1) {
        fail("a bound must be one value, but has the shape {}", to_string(*shape));
      }
    }
  }

  void run(const Call& call) const override {
    WideNumbers::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      const T low = call.has(1) ? *call.in(1).data<T>() : std::numeric_limits<T>::lowest();
      const T high = call.has(2) ? *call.in(2).data<T>() : std::numeric_limits<T>::max();
      std::ranges::transform(call.in(0).values<T>(), call.out(0).data<T>(),
                             [=](T x) { return clipped(x, low, high); });
    });
  }
};

// The bounds were float attributes, whatever the input's type.
std::vector<ValueId> expand_old_clip(Builder& graph, const Request& node) {
  const DType dtype = WideNumbers::require(graph.dtype(node.in(0)));
  constexpr float kLargest = std::numeric_limits<float>::max();
  return {graph.add("Clip", {node.in(0), graph.scalar(node.attributes.get("min", -kLargest), dtype),
                             graph.scalar(node.attributes.get("max", kLargest), dtype)})};
}

}  // namespace

std::vector<OpDef> activation_ops() {
  return {
      elementwise_row("Relu", 1, 1, make_unary<Numbers, kRelu>),
      elementwise_row("Sigmoid", 1, 1, make_unary<Floats, kSigmoid>),
      elementwise_row("Softplus", 1, 1, make_unary<Floats, kSoftplus>),
      elementwise_row("Softsign", 1, 1, make_unary<Floats, kSoftsign>),
      elementwise_row("Mish", 18, 1, make_unary<Floats, kMish>),
      elementwise_row("HardSwish", 14, 1, make_unary<Floats, kHardSwish>),
      elementwise_row("LeakyRelu", 1, 1, make_leaky_relu),
      elementwise_row("ThresholdedRelu", 10, 1, make_with_alpha<kThresholdedRelu>),
      elementwise_row("Elu", 1, 1, make_with_alpha<kElu>),
      elementwise_row("Celu", 12, 1, make_with_alpha<kCelu>),
      elementwise_row("Swish", 24, 1, make_with_alpha<kSwish>),
      elementwise_row("Selu", 1, 1, make_selu),
      elementwise_row("HardSigmoid", 1, 1, make_hard_sigmoid),
      elementwise_row("Shrink", 9, 1, make_shrink),
      elementwise_row("Gelu", 20, 1, make_gelu),
      {.name = "PRelu", .min_inputs = 2, .max_inputs = 2, .expand = expand_old_prelu},
      elementwise_row("PRelu", 7, 2, make_binary<WideNumbers, kPRelu>),
      {.name = "Clip", .widen = Widen::kHalves, .expand = expand_old_clip},
      {.name = "Clip", .make = make_op<Clip>, .since = 11, .max_inputs = 3, .widen = Widen::kSmall},
  };
}

}  // namespace kilter::engine
