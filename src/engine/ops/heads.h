#pragma once

#include "engine/ir/op.h"

// Attention's operands are [batch, heads, length, size], or packed as [batch, length, heads * size].
namespace kilter::engine {

struct HeadDims {
  // `packed_heads` is the attribute of that name, which only the packed form needs; 0 if absent.
  HeadDims(const Dims& dims, int64_t packed_heads, std::string_view attribute);

  Dims unpacked() const { return {batch, heads, length, size}; }
  Dims packed() const { return {batch, length, heads * size}; }

  Dim batch;
  Dim heads;
  Dim length;
  Dim size;
};

// For a shape that HeadDims has accepted.
struct HeadLayout {
  HeadLayout(const Shape& shape, int64_t packed_heads);

  // Of the `size` adjacent elements of one token in one head.
  int64_t offset(int64_t sample, int64_t head, int64_t token) const {
    return sample * (length * size * heads) + head * head_step + token * token_step;
  }

  int64_t batch;
  int64_t heads;
  int64_t length;
  int64_t size;
  int64_t head_step;
  int64_t token_step;
};

}  // namespace kilter::engine
