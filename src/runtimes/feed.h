#pragma once

#include <algorithm>
#include <vector>

#include "kilter/value.h"

namespace kilter {

// The inputs of one call, in the signature's order.
using Feed = std::vector<Value>;

inline Feed feed_of(Tensor tensor) { return {Value{.tensor = std::move(tensor)}}; }

// Whether all are tensors of one length along their first axis.
inline bool are_rows(const Feed& feed) {
  return !feed.empty() && std::ranges::all_of(feed, [&](const Value& value) {
    return value.kind == ValueKind::kTensor && value.tensor.rank() > 0 &&
           value.tensor.shape()[0] == feed[0].tensor.shape()[0];
  });
}

// Inputs that are not rows count as one.
inline int64_t row_count(const Feed& feed) { return are_rows(feed) ? feed[0].tensor.shape()[0] : 1; }

}  // namespace kilter
