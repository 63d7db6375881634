#include <cmath>

#include "base/numbers.h"
#include "engine/ops/elementwise.h"

namespace kilter::engine {
namespace {

template <auto kFunction>
OpDef real_function(std::string_view name, int since) {
  OpDef row = elementwise_row(name, since, 1, make_unary<Floats, kFunction>);
  row.widen = Widen::kHalves;
  return row;
}

// Its first opsets allow integers.
constexpr auto kErf = []<class T>(T x) { return convert_number<T>(std::erf(x)); };

}  // namespace

std::vector<OpDef> real_functions_ops() {
  return {
      real_function<[](auto x) { return std::ceil(x); }>("Ceil", 1),
      real_function<[](auto x) { return std::floor(x); }>("Floor", 1),
      real_function<[](auto x) { return std::rint(x); }>("Round", 11),
      real_function<[](auto x) { return 1 / x; }>("Reciprocal", 1),
      real_function<[](auto x) { return std::sqrt(x); }>("Sqrt", 1),
      real_function<[](auto x) { return std::exp(x); }>("Exp", 1),
      real_function<[](auto x) { return std::log(x); }>("Log", 1),
      real_function<[](auto x) { return std::sin(x); }>("Sin", 7),
      real_function<[](auto x) { return std::cos(x); }>("Cos", 7),
      real_function<[](auto x) { return std::tan(x); }>("Tan", 7),
      real_function<[](auto x) { return std::asin(x); }>("Asin", 7),
      real_function<[](auto x) { return std::acos(x); }>("Acos", 7),
      real_function<[](auto x) { return std::atan(x); }>("Atan", 7),
      real_function<[](auto x) { return std::sinh(x); }>("Sinh", 9),
      real_function<[](auto x) { return std::cosh(x); }>("Cosh", 9),
      real_function<[](auto x) { return std::tanh(x); }>("Tanh", 1),
      real_function<[](auto x) { return std::asinh(x); }>("Asinh", 9),
      real_function<[](auto x) { return std::acosh(x); }>("Acosh", 9),
      real_function<[](auto x) { return std::atanh(x); }>("Atanh", 9),
      elementwise_row("Erf", 9, 1, make_unary<WideNumbers, kErf>),
  };
}

}  // namespace kilter::engine
