#pragma once

#include "engine/kernels/forest/columns.h"

namespace kilter::kernels {

// The most rows that encode_block() takes, and the stride of its byte columns.
inline constexpr size_t kBlockRows = 256;

// Rows in the widest vector. A block's columns are filled to a multiple of it.
inline constexpr size_t kRowGranule = 64;

size_t encode_scratch_bytes(const Columns& columns);

// Writes the row's code for each column, shifted left by `shift`.
void encode_row(const Columns& columns, const std::byte* row, int shift, uint32_t* codes, std::byte* scratch);

// Writes [byte column][kBlockRows] codes, less 128, since x86 compares only signed bytes.
void encode_block(const Columns& columns, Rows rows, int8_t* codes, std::byte* scratch);

}  // namespace kilter::kernels
