#pragma once

#include "engine/kernels/gemm/operands.h"

// The part of a matrix product that is compiled for each instruction set.
namespace kilter::kernels {

// A tile of sums stays in registers: this many rows of one panel, which is two vectors wide.
inline constexpr size_t kTileRows = 6;
size_t panel_width();

// A right operand, cut into panels. The last one must be whole, whatever the number of columns.
struct Panels {
  const float* data;
  size_t row_step;
  size_t panel_step;
};

struct Block {
  size_t rows;
  size_t depth;
  size_t columns;
  Matrix left;
  Panels right;
  float* out;
  size_t out_step;
  bool adds_to_out;
  Epilogue epilogue;
};

void multiply_block(const Block& block);

// Writes one row of each panel, and fills the last with zeros.
void spread_row(const float* row, size_t columns, float* panels, size_t panel_step);

}  // namespace kilter::kernels
