#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/kernels/forest/columns.h"
#include "engine/kernels/forest/tree_list.h"

namespace kilter::kernels {

// Scores a block of rows by testing every split on all of them, one row in each byte of a vector.
// That beats following each row's path until trees have several hundred leaves.
//
// A tree's leaves are numbered from the left, and each row holds the first leaf of the subtree that
// it has reached. Splits come parents first, so a split applies to the rows that hold its first leaf.
class Sweeper {
 public:
  struct Node {
    uint32_t offset;  // of its byte column
    int8_t highest_left;
    uint8_t first_leaf;
    uint8_t first_right_leaf;
  };

  // Absent if the trees are too large for this method.
  static std::optional<Sweeper> build(const TreeList& list, const Columns& columns,
                                      std::span<const Columns::Test> tests);

  // An estimate, to weigh against the walk's.
  double cycles_for(size_t rows) const;

  size_t scratch_bytes(const Columns& columns) const;

  // Adds the leaves to `scores`, which is [row][target]. It takes at most kBlockRows rows.
  void score(const Columns& columns, Rows rows, double* scores, std::byte* scratch) const;

 private:
  struct Scratch;
  class Cutter;

  // A tree with at most 256 leaves. A larger tree is the sum of several parts, in each of which the
  // leaves of the others add nothing.
  struct Part {
    uint32_t first_node;
    uint32_t first_leaf;
    uint32_t target;
  };

  static constexpr uint32_t kNoLeaf = UINT32_MAX;

  void add_weights(const Scratch& work, size_t rows, double* scores) const;
  void add_votes(const Scratch& work, size_t rows, double* scores) const;
  std::span<const Node> nodes_of(size_t part) const;

  const Forest* forest_ = nullptr;
  bool scalar_ = false;
  AlignedVector<Node> nodes_;
  std::vector<Part> parts_;        // then one more, for the ends
  AlignedVector<double> weights_;  // by leaf, when each tree adds one number
  std::vector<uint32_t> leaves_;   // by leaf, otherwise
};

}  // namespace kilter::kernels
