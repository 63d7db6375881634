#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/kernels/forest/columns.h"
#include "engine/kernels/forest/walk_layout.h"

namespace kilter::kernels {

// Takes one row through the busy top of many trees at once, one tree in each byte of a vector.
//
// A tree's state is its node's offset from the root. A round offers each tree a few candidate splits;
// the one that matches its state looks up its code with byte shuffles, and the tree moves on. A tree
// with no match stays, so rare splits and rare columns can be left to the Walker.
struct TreeTops {
  static constexpr size_t kTrees = 64;         // in a group
  static constexpr size_t kTableColumns = 16;  // that one shuffle can look up
  static constexpr size_t kMaxColumns = 256;
  static constexpr uint8_t kNoNode = 0xff;

  // One split of each tree in a group.
  struct Candidates {
    std::array<uint8_t, kTrees> node;
    std::array<uint8_t, kTrees> column;        // an index into `columns`
    std::array<uint8_t, kTrees> highest_left;  // less 128, since x86 compares only signed bytes
    std::array<uint8_t, kTrees> left_child;
  };

  struct Round {
    uint32_t first_candidates;
    uint16_t candidates;
    uint16_t tables;  // how many of the first tables hold its columns
  };

  // It plans only the rounds that should take less time than the steps they save.
  TreeTops(const TreeList& list, const WalkLayout& layout, size_t column_count,
           std::span<const Columns::Test> tests);

  std::vector<uint32_t> columns;  // the busiest first, in whole tables
  AlignedVector<Candidates> candidates;
  std::vector<Round> rounds;
  std::vector<uint32_t> first_round;  // by group; then the end
  double steps_saved = 0;             // for a typical row, over all trees
};

// Gives the trees [first, first + count) their positions after the rounds. Both are whole groups.
// `codes` are shifted left by `shift`; `roots` starts at tree 0, and `positions` at tree `first`.
void descend(const TreeTops& tops, const uint32_t* codes, int shift, const uint32_t* roots, size_t first,
             size_t count, uint32_t* positions);

}  // namespace kilter::kernels
