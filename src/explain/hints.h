#pragma once

#include <string>
#include <vector>

#include "explain/lab.h"

namespace kilter::explain {

// Tries the usual mistakes at a model's edges, and describes the first whose undoing makes the targets agree.
std::optional<std::string> find_hint(const Mismatch& mismatch, const Deadline& deadline);

}  // namespace kilter::explain
