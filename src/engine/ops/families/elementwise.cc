#include <cmath>

#include "engine/ops/activations.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// Integers compute in their unsigned twin, where overflow wraps.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <class T>
T negate(T value) {
  return static_cast<T>(-wrapping(value));
}

template <class T>
T sign(T value) {
  if (value > 0) return 1;
  return value < 0 ? -1 : value;
}

template <class T>
T divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) fail("an integer is divided by zero");
    if (b == -1) return negate(a);
  }
  return a / b;
}

// Has the sign of `a`.
template <class T>
T truncated_mod(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(wrapping(a) - wrapping(divide(a, b)) * wrapping(b));
  } else {
    return std::fmod(a, b);
  }
}

// Has the sign of `b`.
template <class T>
T floored_mod(T a, T b) {
  const T rest = truncated_mod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Applies `kFunction` to N broadcast inputs of one type. It returns that type, or bool.
template <class Types, size_t N, auto kFunction>
class Map final : public Op {
 public:
  void infer(Inference& node) const override {
    const DType dtype = Types::require(common_dtype(node));
    if (node.yields(std::is_same_v<Result<float>, bool> ? DType::kBool : dtype)) {
      node.outputs[0].dims = broadcast(node);
    }
  }

  void run(const Call& call) const override {
    Types::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      using Out = std::conditional_t<std::is_same_v<Result<T>, bool>, bool, T>;
      Out* out = call.out(0).data<Out>();
      const std::array<const T*, 2> in{call.in(0).data<T>(), call.in(N - 1).data<T>()};
      for_each_broadcast<N>(call, [&](int64_t index, const auto& at) {
        out[index] = static_cast<Out>(apply(in[0][at[0]], in[1][at[N - 1]]));
      });
    });
  }

 private:
  template <class T>
  static auto apply(T a, [[maybe_unused]] T b) {
    if constexpr (N == 1) {
      return kFunction(a);
    } else {
      return kFunction(a, b);
    }
  }

  template <class T>
  using Result = decltype(apply(T{}, T{}));
};

template <class Types, auto kFunction>
OpDef unary(std::string_view name, int since) {
  return {name, make_op<Map<Types, 1, kFunction>>, since};
}

template <class Types, auto kFunction>
OpDef binary(std::string_view name, int since) {
  return {name, make_op<Map<Types, 2, kFunction>>, since, 2, 2};
}

std::shared_ptr<const Op> make_mod(const Attributes& attributes, int /*opset*/) {
  static constexpr auto kTruncated = [](auto a, auto b) { return truncated_mod(a, b); };
  static constexpr auto kFloored = [](auto a, auto b) { return floored_mod(a, b); };
  if (attributes.get<int64_t>("fmod", 0) != 0) return std::make_shared<Map<Numbers, 2, kTruncated>>();
  return std::make_shared<Map<Numbers, 2, kFloored>>();
}

class Sum final : public Op {
 public:
  void infer(Inference& node) const override {
    if (node.yields(Floats::require(common_dtype(node)))) node.outputs[0].dims = broadcast(node);
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    Floats::visit(out.dtype(), [&]<class T>(std::type_identity<T>) {
      std::ranges::fill(out.values<T>(), -T{0});
      for (const Value* value : call.inputs) {
        const Tensor* in = &value->tensor;
        for_each_strided<1>(
            out.shape(), {broadcast_strides(in->shape(), out.rank())},
            [&](int64_t index, const auto& at) { out.data<T>()[index] += in->data<T>()[at[0]]; });
      }
    });
  }
};

class Where final : public Op {
 public:
  void infer(Inference& node) const override {
    TypeSet<bool>::require(node.in(0).dtype);
    if (node.yields(Numbers::require(common_dtype(node, 1)))) node.outputs[0].dims = broadcast(node);
  }

  void run(const Call& call) const override {
    Numbers::visit(call.out(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for_each_broadcast<3>(call, [&](int64_t index, const auto& at) {
        call.out(0).data<T>()[index] =
            call.in(0).data<bool>()[at[0]] ? call.in(1).data<T>()[at[1]] : call.in(2).data<T>()[at[2]];
      });
    });
  }
};

class Cast final : public Op {
 public:
  explicit Cast(const Attributes& attributes) : to_(dtype_from_onnx(attributes.get<int64_t>("to"))) {}

  void infer(Inference& node) const override {
    if (node.in(0).dtype != to_) {
      for (const DType dtype : {node.in(0).dtype, to_}) dispatch_plain(dtype, [](auto) {});
    }
    if (node.yields(to_)) node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override { cast_elements(call.in(0), call.out(0)); }

 private:
  DType to_;
};

}  // namespace

std::vector<OpDef> elementwise_ops() {
  return {
      unary<Numbers, [](auto x) { return std::signbit(x) ? negate(x) : x; }>("Abs", 6),
      unary<Numbers, [](auto x) { return negate(x); }>("Neg", 6),
      unary<Numbers, [](auto x) { return x < 0 ? 0 : x; }>("Relu", 6),
      unary<Numbers, [](auto x) { return sign(x); }>("Sign", 9),
      unary<Floats, [](auto x) { return std::exp(x); }>("Exp", 6),
      unary<Floats, [](auto x) { return std::log(x); }>("Log", 6),
      unary<Floats, [](auto x) { return sigmoid(x); }>("Sigmoid", 6),
      unary<Floats, [](auto x) { return std::isnan(x); }>("IsNaN", 9),
      binary<Numbers, [](auto a, auto b) { return wrapping(a) + wrapping(b); }>("Add", 7),
      binary<Numbers, [](auto a, auto b) { return wrapping(a) - wrapping(b); }>("Sub", 7),
      binary<Numbers, [](auto a, auto b) { return wrapping(a) * wrapping(b); }>("Mul", 7),
      binary<Numbers, [](auto a, auto b) { return divide(a, b); }>("Div", 7),
      binary<Numbers, [](auto a, auto b) { return b < a; }>("Greater", 7),
      binary<Numbers, [](auto a, auto b) { return a < b; }>("Less", 7),
      {"Mod", make_mod, 10, 2, 2},
      {"Sum", make_op<Sum>, 6, 1, OpDef::kAny},
      {"Where", make_op<Where>, 9, 3, 3},
      {"Cast", make_op<Cast>, 6},
  };
}

}  // namespace kilter::engine
