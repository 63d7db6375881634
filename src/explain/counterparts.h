#pragma once

#include <map>
#include <string>

#include "explain/lab.h"

namespace kilter::explain {

// For a tensor of the candidate, the reference's that should hold the same values.
using Counterparts = std::map<std::string, std::string>;

// Pairs the tensors that both labs have recorded: by name where names can be trusted, by value before a
// fault, and by structure and shared weights after it.
Counterparts find_counterparts(const Lab& reference, const Lab& candidate);

// The inputs alone: by name, else by value.
Counterparts pair_inputs(const Lab& reference, const Lab& candidate);

}  // namespace kilter::explain
