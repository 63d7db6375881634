#pragma once

#include <vector>

#include "pairing/output_pairing.h"

namespace kilter {

// Makes a label of each output NAME_round that, on both sides, is that side's NAME rounded. Its flips are
// then reported, and NAME decides the verdict. One that is anything else stays a score.
void mark_rounded_scores(std::vector<OutputPair>& pairs);

}  // namespace kilter
