#include "engine/ops/heads.h"

namespace kilter::engine {

HeadDims::HeadDims(const Dims& dims, int64_t packed_heads, std::string_view attribute) {
  if (dims.size() != 3 && dims.size() != 4)
    fail("it needs 3 or 4 dimensions, but an input has the shape {}", to_string(dims));
  batch = dims[0];
  length = dims[dims.size() - 2];
  if (dims.size() == 4) {
    heads = dims[1];
    size = dims[3];
    return;
  }
  if (packed_heads < 1 || packed_heads > std::numeric_limits<int32_t>::max() ||
      (dims[2].known() && dims[2].size % packed_heads != 0)) {
    fail("{} must divide the last size of {}, but is {}", attribute, to_string(dims), packed_heads);
  }
  heads = packed_heads;
  size = floor_div(dims[2], heads);
}

HeadLayout::HeadLayout(const Shape& shape, int64_t packed_heads)
    : batch(shape[0]),
      heads(shape.size() == 3 ? packed_heads : shape[1]),
      length(shape[shape.size() - 2]),
      size(shape.size() == 3 ? shape[2] / heads : shape[3]),
      head_step(shape.size() == 3 ? size : length * size),
      token_step(shape.back()) {}

}  // namespace kilter::engine
