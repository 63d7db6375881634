#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/ir/limits.h"

namespace kilter::engine {

// An Einsum's equation. A label is a number: first the letters, in the order of their codes, then the
// axes that an ellipsis stands for.
class EinsumEquation {
 public:
  static constexpr size_t kLetters = 52;
  static constexpr size_t kLabels = kLetters + kMaxRank;

  using Labels = std::vector<size_t>;

  // A label for each axis.
  struct Terms {
    std::vector<Labels> inputs;
    Labels output;
  };

  explicit EinsumEquation(std::string_view text);

  // It throws if operands of these ranks do not fit.
  Terms label(std::span<const size_t> ranks) const;

 private:
  struct Term {
    Labels letters;
    std::optional<size_t> ellipsis;  // how many letters come before it
  };

  static Term parse_term(std::string_view text);
  static Labels spell_out(const Term& term, size_t ellipsis_rank);

  std::vector<Term> inputs_;
  Term output_;
};

}  // namespace kilter::engine
