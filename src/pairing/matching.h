#pragma once

#include <optional>
#include <vector>

#include "pairing/slot.h"

namespace kilter {

// For each of the reference's slots, which of the candidate's stands for it, if any: by the rules, by name,
// by name without decorations, then by shape and type. Position never counts. Throws if that leaves a choice.
std::vector<std::optional<size_t>> match_slots(const Sides& sides, const std::vector<Slot>& references,
                                               const std::vector<Slot>& candidates);

}  // namespace kilter
