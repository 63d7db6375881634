#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "result/result.h"

namespace kilter {

// Seconds a call, by round. Samples of one round share the machine's mood, so rounds are the units
// that are independent.
using Rounds = std::vector<std::vector<double>>;

// Interpolates between neighbours, as NumPy does. `share` is from 0 to 1.
double percentile(std::span<const double> sorted, double share);

// Fills in `n` and the times. There must be a sample.
Latency summarise(const Rounds& rounds, int64_t calls_per_sample);

// Fills in the ratio of the medians, and its 95% interval by resampling pairs of rounds.
Speedup estimate_speedup(Rounds reference, Rounds candidate, uint64_t seed);

}  // namespace kilter
