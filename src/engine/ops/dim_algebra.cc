#include "engine/ops/dim_algebra.h"

#include "base/text.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

Dim dim_spelt(std::string_view text) {
  const std::optional<int64_t> number = parse_integer(text);
  return number ? Dim(*number) : Dim(std::string(text));
}

// Present if the last operation that made `dim` has that sign.
std::optional<std::pair<Dim, Dim>> operands(const Dim& dim, char sign) {
  if (!dim.symbol.starts_with('(') || !dim.symbol.ends_with(')')) return std::nullopt;
  const std::string_view text = std::string_view(dim.symbol).substr(1, dim.symbol.size() - 2);
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(') ++depth;
    if (text[i] == ')') --depth;
    if (depth == 0 && text[i] == sign)
      return std::pair(dim_spelt(text.substr(0, i)), dim_spelt(text.substr(i + 1)));
  }
  return std::nullopt;
}

constexpr std::string_view kBroadcast = "broadcast";

// No input's symbol holds this or a bracket, and an expression holds it only within brackets.
constexpr char kSeparator = '/';

void add_broadcast_arguments(const Dim& dim, Dims& arguments) {
  const std::string_view text = dim.symbol;
  if (!text.starts_with(kBroadcast) || !text.substr(kBroadcast.size()).starts_with('(')) {
    arguments.push_back(dim);
    return;
  }
  int depth = 0;
  for (size_t first = kBroadcast.size() + 1, i = first; i < text.size(); ++i) {
    if (text[i] == '(') ++depth;
    if (text[i] == ')') --depth;
    if (depth < 0 || (depth == 0 && text[i] == kSeparator)) {
      arguments.emplace_back(std::string(text.substr(first, i - first)));
      first = i + 1;
    }
  }
}

struct Factors {
  explicit Factors(std::span<const Dim> dims) {
    for (const Dim& dim : dims) multiply(dim);
  }

  void multiply(const Dim& dim) {
    if (dim.known()) {
      number = number * dim;
    } else if (const auto parts = operands(dim, '*')) {
      multiply(parts->first);
      multiply(parts->second);
    } else {
      symbols.push_back(dim);
    }
  }

  // False if it has no such factor.
  bool cancel(const Dim& symbol) {
    const auto found = std::ranges::find_if(symbols, [&](const Dim& own) { return same(own, symbol); });
    if (found == symbols.end()) return false;
    symbols.erase(found);
    return true;
  }

  bool cancel_symbols_of(const Factors& other) {
    return std::ranges::all_of(other.symbols, [&](const Dim& symbol) { return cancel(symbol); });
  }

  Dim number = 1;
  Dims symbols;
};

}  // namespace

Dim function_symbol(std::string_view name, std::span<const Dim> arguments) {
  // A long chain of them would otherwise take quadratic memory.
  constexpr size_t kMaxLength = 240;
  std::string text = fmt::format("{}(", name);
  for (const Dim& argument : arguments) {
    if (!argument.known() && argument.symbol.empty()) return {};
    text += argument.known() ? std::to_string(argument.size) : argument.symbol;
    text += kSeparator;
  }
  text.back() = ')';
  return text.size() > kMaxLength ? Dim() : Dim(std::move(text));
}

Dim broadcast_symbol(const Dim& a, const Dim& b) {
  Dims arguments;
  add_broadcast_arguments(a, arguments);
  add_broadcast_arguments(b, arguments);
  std::ranges::sort(arguments, {}, &Dim::symbol);
  arguments.erase(std::ranges::unique(arguments).begin(), arguments.end());
  return function_symbol(kBroadcast, arguments);
}

bool never_negative(const Dim& dim) {
  return dim.known() ? dim.size >= 0 : !dim.symbol.empty() && dim.symbol.find('-') == std::string::npos;
}

bool zero_implies_zero(const Dim& dim, const Dim& other) {
  if (other.size == 0) return true;
  return dim.size != 0 && Factors({&other, 1}).cancel_symbols_of(Factors({&dim, 1}));
}

Dim cancelled_difference(const Dim& a, const Dim& b) {
  if (const auto terms = operands(a, '+')) {
    if (same(terms->first, b)) return terms->second;
    if (same(terms->second, b)) return terms->first;
  }
  return a - b;
}

Dim cancelled_quotient(std::span<const Dim> above, std::span<const Dim> below) {
  Factors top(above);
  const Factors bottom(below);
  if (bottom.number.size <= 0 || !top.cancel_symbols_of(bottom)) return {};
  const Dim symbols = product(top.symbols);
  if (top.number.size % bottom.number.size == 0) return symbols * floor_div(top.number, bottom.number);
  return floor_div(symbols * top.number, bottom.number);
}

}  // namespace kilter::engine
