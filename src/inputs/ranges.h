#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pairing/input_pairing.h"

namespace kilter {

struct Range {
  double low = 0;
  double high = 0;
};

// For each of the reference's inputs, what "NAME=LO:HI" gives for it, under any target's name for it. The
// first pairing is the reference's own. Throws if a setting is malformed, or does not suit the input.
std::vector<std::optional<Range>> parse_ranges(const std::vector<std::string>& settings,
                                               std::span<const InputPairing> pairings);

}  // namespace kilter
