#pragma once

#include "check/match.h"

namespace kilter {

// Looks for where and why a network failed, and puts that in front of the comparison's explanation.
// `repro` is a folder for the smallest model that still differs, or empty.
void diagnose(Match& match, const Path& repro, Comparison& comparison, Result& result);

}  // namespace kilter
