#pragma once

#include <cstdint>
#include <vector>

#include "engine/kernels/forest/tree_list.h"

namespace kilter::kernels {

// Where the Walker keeps each node. A cache line holds the likeliest nodes below one entry, so that
// a path crosses few lines. Position 0 is unused.
struct WalkLayout {
  static constexpr Forest::Child kUnused = INT32_MIN;

  struct Slot {
    Forest::Child node = kUnused;
    uint32_t distance = 0;  // from a split to its left child, which the right one follows
  };

  WalkLayout(const TreeList& list, size_t line_slots);

  std::vector<Slot> slots;
  std::vector<uint32_t> roots;  // by tree of the list
  uint32_t max_distance = 0;
};

}  // namespace kilter::kernels
