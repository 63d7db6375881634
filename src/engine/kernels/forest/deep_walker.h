#pragma once

#include <optional>
#include <vector>

#include "engine/kernels/forest/columns.h"
#include "engine/kernels/forest/tree_list.h"

namespace kilter::kernels {

// For forests with more thresholds than a byte can rank, as fully grown trees have. Searching those
// would cost as much as the walk, so a node holds its float32 threshold, and a value is not ranked.
//
// A node is 64 bits. From the top: the position of its left child, 32 bits that carry into that when
// the code of a value that goes right is added, and the column. A leaf leads to itself and reads
// column 0, whose code is 0, so its middle bits are free to give its votes.
class DeepWalker {
 public:
  // Absent for sets, special readings, thresholds that float32 cannot hold, and too many of anything.
  static std::optional<DeepWalker> build(const TreeList& list, DType input);

  // An estimate, to weigh against the sweep's.
  double cycles_per_row() const { return cycles_per_row_; }

  size_t scratch_bytes() const;

  // Adds the leaves to `scores`, which is [row][target]. It takes at most kMaxRows rows.
  void score(Rows rows, double* scores, std::byte* scratch) const;

  static constexpr size_t kMaxRows = 1024;

 private:
  template <int kColumnBits>
  class Walk;

  struct Column {
    uint32_t feature;
    uint32_t missing_code;
  };

  struct Tree {
    uint32_t root;
    uint32_t end;
    uint32_t sure_steps;  // that the slowest of a group of rows will hardly finish within
  };

  bool doubles_ = false;  // the input's type
  int column_bits_ = 0;
  size_t targets_ = 0;
  std::vector<Column> columns_;  // from column 1 on
  std::vector<Tree> trees_;
  AlignedVector<uint64_t> nodes_;
  AlignedVector<double> votes_;  // a weight for every target, for each distinct leaf
  double cycles_per_row_ = 0;
};

}  // namespace kilter::kernels
