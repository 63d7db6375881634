#include "engine/ir/dim.h"

#include "base/fail.h"

namespace kilter {
namespace {

// A long chain of arithmetic would otherwise take quadratic memory.
constexpr size_t kMaxSymbolLength = 120;

std::string text_of(const Dim& dim) { return dim.known() ? std::to_string(dim.size) : dim.symbol; }

Dim expression(const Dim& a, char sign, const Dim& b) {
  std::string left = text_of(a);
  std::string right = text_of(b);
  if (left.empty() || right.empty() || left.size() + right.size() > kMaxSymbolLength) return {};
  if ((sign == '+' || sign == '*') && right > left) std::swap(left, right);
  return Dim(fmt::format("({}{}{})", left, sign, right));
}

Dim checked(bool overflowed, int64_t result, const Dim& a, char sign, const Dim& b) {
  if (overflowed || result == Dim::kUnknown) fail("the size {} {} {} overflows", a.size, sign, b.size);
  return result;
}

}  // namespace

Dim operator+(const Dim& a, const Dim& b) {
  if (a.size == 0 || b.size == 0) return a.size == 0 ? b : a;
  if (!a.known() || !b.known()) return expression(a, '+', b);
  int64_t sum = 0;
  const bool overflowed = __builtin_add_overflow(a.size, b.size, &sum);
  return checked(overflowed, sum, a, '+', b);
}

Dim operator-(const Dim& a, const Dim& b) {
  if (b.size == 0) return a;
  if (same(a, b)) return 0;
  if (!a.known() || !b.known()) return expression(a, '-', b);
  int64_t difference = 0;
  const bool overflowed = __builtin_sub_overflow(a.size, b.size, &difference);
  return checked(overflowed, difference, a, '-', b);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.size == 0 || b.size == 0) return 0;
  if (a.size == 1 || b.size == 1) return a.size == 1 ? b : a;
  if (!a.known() || !b.known()) return expression(a, '*', b);
  int64_t product = 0;
  const bool overflowed = __builtin_mul_overflow(a.size, b.size, &product);
  return checked(overflowed, product, a, '*', b);
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.size == 0) fail("a size is divided by zero");
  if (b.size == 1) return a;
  if (!a.known() || !b.known()) return expression(a, '/', b);
  return a.size / b.size - (a.size % b.size != 0 && (a.size < 0) != (b.size < 0) ? 1 : 0);
}

}  // namespace kilter
