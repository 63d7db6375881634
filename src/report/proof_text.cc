#include "report/proof_text.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/text.h"

namespace kilter {
namespace {

using Outcome = ProofRecord::Outcome;

// The whole row if it is short.
std::string row_text(const ProofRecord& proof) {
  constexpr size_t kMostBytes = 60;
  std::string text;
  size_t shown = 0;
  for (const auto& [name, value] : proof.row) {
    if (value == 0) continue;
    text += fmt::format("{}{} = {}", shown++ > 0 ? ", " : "", quote(name),
                        std::isnan(value) ? "NaN" : fmt::to_string(value));
    if (text.size() > kMostBytes) return "--out FILE.json has the row";
  }
  if (shown == 0) return "every feature is 0";
  return shown == proof.row.size() ? text : text + ", the rest 0";
}

}  // namespace

std::string_view name_of(Outcome outcome) {
  constexpr std::array kNames = {"proved", "counterexample", "differs", "undecided", "overridden"};
  return kNames.at(static_cast<size_t>(outcome));
}

std::string proof_text(const ProofRecord& proof) {
  switch (proof.outcome) {
    case Outcome::kProved:
      return fmt::format(
          "proved: every input reaches the same leaves, and outputs differ by at most {:g} ({} input){}",
          proof.bound, proof.input_type,
          proof.within_tolerance ? "." : ". That is over the tolerance, so the rows decide.");
    case Outcome::kCounterexample:
      return fmt::format("a counter-example, confirmed on both runtimes: {}.", row_text(proof));
    case Outcome::kDiffers:
      return fmt::format("none: {}, but the search found no row over the tolerance.", proof.reason);
    case Outcome::kOverridden: return fmt::format("none: {}.", proof.reason);
    case Outcome::kUndecided: break;
  }
  return fmt::format("could not decide, so the rows do: {}.", proof.reason);
}

}  // namespace kilter
