#pragma once

#include <span>
#include <variant>
#include <vector>

#include "engine/kernels/forest/columns.h"
#include "engine/kernels/forest/tree_list.h"
#include "engine/kernels/forest/tree_tops.h"
#include "engine/kernels/forest/walk_nodes.h"

namespace kilter::kernels {

// Scores a row by following its path down every tree. Below the TreeTops it steps several trees at
// once without a branch, so that their loads overlap, and drops finished trees between rounds.
class Walker {
 public:
  Walker(const TreeList& list, const Columns& columns, std::span<const Columns::Test> tests);

  // An estimate, to weigh against the sweep's.
  double cycles_per_row() const { return cycles_per_row_; }

  size_t scratch_bytes(const Columns& columns) const;

  // Adds the leaves to `scores`, which is [row][target].
  void score(const Columns& columns, Rows rows, double* scores, std::byte* scratch) const;

 private:
  struct Scratch;

  Walker(const TreeList& list, const Columns& columns, std::span<const Columns::Test> tests,
         const WalkLayout& layout);

  void group_trees(const TreeList& list);
  void add_leaves(const uint32_t* positions, size_t begin, size_t end, double* scores) const;

  const Forest* forest_;
  TreeTops tops_;
  std::variant<AlignedVector<PackedNode<16>>, AlignedVector<PackedNode<12>>, AlignedVector<WideNode>> nodes_;
  std::vector<uint32_t> roots_;
  AlignedVector<double> weights_;                           // by node, when each tree adds one number
  std::vector<uint32_t> leaves_;                            // by node, otherwise
  std::vector<std::pair<uint32_t, uint32_t>> target_ends_;  // each target, and where its trees end
  std::vector<uint32_t> chunk_ends_;                        // runs of trees that fit in the cache
  double steps_left_ = 0;                                   // in a typical tree, after its top
  double cycles_per_row_ = 0;
};

}  // namespace kilter::kernels
