#pragma once

#include "engine/kernels/forest/sweeper.h"

namespace kilter::kernels {

// The Sweeper's inner loop: gives each row its leaf's number in one part.
void sweep(std::span<const Sweeper::Node> nodes, const int8_t* codes, size_t rows, uint8_t* leaves);

// Rows in a vector on this processor.
size_t sweep_width();

}  // namespace kilter::kernels
