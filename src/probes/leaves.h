#pragma once

#include "kilter/forest.h"

namespace kilter {

// False if only one of the forests gives the indices of its leaves, as a graph with linear leaves does.
bool leaves_are_comparable(const Forest& a, const Forest& b);

// The weight of the last vote: of the second class, where a binary classifier stores both.
double leaf_value(const Forest& forest, Forest::Child leaf);

// How far apart two leaves are, or 0 if rounding to float32 explains it.
double leaf_gap(const Forest& a, Forest::Child leaf_a, const Forest& b, Forest::Child leaf_b);

}  // namespace kilter
