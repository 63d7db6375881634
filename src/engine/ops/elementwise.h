#pragma once

#include <array>
#include <span>
#include <type_traits>
#include <utility>

#include "engine/ops/builder.h"
#include "engine/ops/shapes.h"

// Operators that apply a function to broadcast inputs. Each brings one flat loop a type, and they share
// everything else.
namespace kilter::engine {

// What Widen::kSmall leaves.
using WideNumbers = TypeSet<float, double, int32_t, int64_t, uint64_t>;
using WideIntegers = TypeSet<int32_t, int64_t, uint64_t>;

// A node's float attributes, for a function that takes them as its last argument.
struct Coefficients {
  float alpha = 0;
  float beta = 0;
};

inline constexpr size_t kMaxOperands = 3;
using Operands = std::array<const void*, kMaxOperands>;
using FlatLoop = void (*)(Operands in, void* out, int64_t count, Coefficients coefficients);

// Fills `out` from `inputs` broadcast to its shape. Their elements are of 1, 2, 4 or 8 bytes.
void run_broadcast(FlatLoop loop, std::span<const Tensor* const> inputs, Tensor& out,
                   Coefficients coefficients = {});

// For a shape rule: a tensor's elements, repeated to the length of output 0. Absent if they are not
// known, or if it is not a short vector of int32 or int64.
std::optional<Dims> broadcast_elements(const Inference& node, size_t input);

// What is known of an element once it is stored as int32. A size is taken to fit, but not arithmetic on it.
Dim as_int32(const Dim& dim);

struct TypedLoop {
  DType first;
  DType last;  // the type of the last input
  DType result;
  FlatLoop run;
};

// With more inputs than its loops take, it folds them from the left.
class Elementwise : public Op {
 public:
  // Gives an element from what is known of the first and the last input's. It may throw, if in doubt.
  using OnDims = Dim (*)(const Dim& a, const Dim& b);

  explicit Elementwise(std::span<const TypedLoop> loops, Coefficients coefficients = {},
                       OnDims on_dims = nullptr)
      : loops_(loops), coefficients_(coefficients), on_dims_(on_dims) {}

  void infer(Inference& node) const override;
  void run(const Call& call) const override;

 private:
  const TypedLoop& loop_for(DType first, DType last) const;
  void infer_elements(Inference& node) const;

  std::span<const TypedLoop> loops_;
  Coefficients coefficients_;
  OnDims on_dims_;
};

// `kFunction` takes one or two inputs, or one and the coefficients. It gives bool, or what converts to
// `First`.
template <auto kFunction, class First, class... Rest>
constexpr TypedLoop typed_loop() {
  using Last = typename decltype((std::type_identity<First>{}, ..., std::type_identity<Rest>{}))::type;
  constexpr auto kApply = [](First a, [[maybe_unused]] Last b, [[maybe_unused]] Coefficients coefficients) {
    if constexpr (sizeof...(Rest) == 1) {
      return kFunction(a, b);
    } else if constexpr (std::is_invocable_v<decltype(kFunction), First>) {
      return kFunction(a);
    } else {
      return kFunction(a, coefficients);
    }
  };
  using Apply = decltype(kApply);
  using Out = std::conditional_t<std::is_same_v<decltype(kApply({}, {}, {})), bool>, bool, First>;
  return {kDTypeOf<First>, kDTypeOf<Last>, kDTypeOf<Out>,
          [](Operands in, void* out, int64_t count, Coefficients coefficients) {
            const auto* a = static_cast<const First*>(in[0]);
            const auto* b = static_cast<const Last*>(in[sizeof...(Rest)]);
            for (int64_t i = 0; i < count; ++i) {
              static_cast<Out*>(out)[i] = static_cast<Out>(Apply{}(a[i], b[i], coefficients));
            }
          }};
}

template <class Types, auto kFunction>
inline constexpr std::array<TypedLoop, 0> kUnaryLoops{};
template <class... Types, auto kFunction>
inline constexpr std::array kUnaryLoops<TypeSet<Types...>, kFunction>{typed_loop<kFunction, Types>()...};

template <class Types, auto kFunction>
inline constexpr std::array<TypedLoop, 0> kBinaryLoops{};
template <class... Types, auto kFunction>
inline constexpr std::array kBinaryLoops<TypeSet<Types...>, kFunction>{
    typed_loop<kFunction, Types, Types>()...};

using MakeOp = decltype(OpDef::make);

// Not a template, so that each operator costs the compiler little.
std::shared_ptr<const Op> make_elementwise(std::span<const TypedLoop> loops, Coefficients coefficients = {},
                                           Elementwise::OnDims on_dims = nullptr);

template <class Types, auto kFunction, Elementwise::OnDims kOnDims = nullptr>
std::shared_ptr<const Op> make_unary(const Attributes& /*attributes*/, int /*opset*/) {
  return make_elementwise(kUnaryLoops<Types, kFunction>, {}, kOnDims);
}

template <class Types, auto kFunction, Elementwise::OnDims kOnDims = nullptr>
std::shared_ptr<const Op> make_binary(const Attributes& /*attributes*/, int /*opset*/) {
  return make_elementwise(kBinaryLoops<Types, kFunction>, {}, kOnDims);
}

// A row for inputs that are widened. OpDef::kAny inputs means one or more.
OpDef elementwise_row(std::string_view name, int since, size_t inputs, MakeOp make);

// Before opset 7, the second input could be matched with the first's axes from `axis` on.
ValueId aligned_at(Builder& graph, ValueId first, ValueId second, int64_t axis);
std::vector<ValueId> expand_old_broadcast(std::string_view name, Builder& graph, const Request& node);

template <size_t N>
struct OpName {
  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays): made from a literal
  constexpr OpName(const char (&literal)[N]) { std::copy_n(literal, N, text.begin()); }
  std::array<char, N> text{};
};

template <OpName kName>
OpDef old_broadcast_row() {
  return {.name = kName.text.data(),
          .min_inputs = 2,
          .max_inputs = 2,
          .expand = [](Builder& graph, const Request& node) {
            return expand_old_broadcast(kName.text.data(), graph, node);
          }};
}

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
bool is_negative(T value) {
  if constexpr (std::is_signed_v<T>) return value < 0;
  return false;
}

// A number from 0 up, or the name of a size. Not an expression, whose arithmetic may wrap.
inline bool is_plain_size(const Dim& dim) {
  return dim.known() ? dim.size >= 0 : !dim.symbol.empty() && !dim.symbol.starts_with('(');
}

}  // namespace kilter::engine
