#pragma once

#include <optional>

#include "pairing/slot.h"

namespace kilter {

// From `from` to `to`, if one is the other without some of its dimensions of 1.
std::optional<AxisMap> across_ones(const Dims& from, const Dims& to);

// Whether some way to arrange the axes makes their shapes agree.
bool could_arrange(const Sides& sides, const Slot& reference, const Slot& candidate);

// From the reference's axes to the candidate's, if there is a way. Throws if there are several.
std::optional<AxisMap> arrange(const Sides& sides, const Slot& reference, const Slot& candidate);

}  // namespace kilter
