#pragma once

#include <span>
#include <variant>
#include <vector>

#include "engine/kernels/forest/columns.h"
#include "engine/kernels/forest/tree_list.h"

namespace kilter::kernels {

// Scores a row by following its path down every tree. It steps many trees at once without a branch,
// so that their loads overlap, and drops finished trees between rounds.
class Walker {
 public:
  // A node's children are neighbours, `distance` nodes further on. A leaf steps to itself.
  //
  // From the top: 8 bits of distance, 8 of 256 - cut, 16 of column. Adding the code, shifted to the
  // middle field, carries into the distance just when the row goes right.
  struct NarrowNode {
    static constexpr int kCodeShift = 16;

    static NarrowNode split(Columns::Test test, uint32_t distance) {
      return {distance << 24 | (256 - test.cut) << kCodeShift | test.column};
    }
    size_t step(const uint32_t* codes) const { return (bits + codes[bits & 0xffff]) >> 24; }
    bool is_split() const { return bits != 0; }

    uint32_t bits = 0;
  };

  // For forests that those fields cannot hold.
  struct WideNode {
    static constexpr int kCodeShift = 0;

    static WideNode split(Columns::Test test, uint32_t distance) { return {test.column, test.cut, distance}; }
    size_t step(const uint32_t* codes) const { return distance + (codes[column] >= cut ? 1 : 0); }
    bool is_split() const { return distance != 0; }

    uint32_t column = 0;
    uint32_t cut = UINT32_MAX;
    uint32_t distance = 0;
  };

  Walker(const TreeList& list, const Columns& columns, std::span<const Columns::Test> tests);

  // An estimate, to weigh against the sweep's.
  double cycles_per_row() const { return cycles_per_row_; }

  size_t scratch_bytes(const Columns& columns) const;

  // Adds the leaves to `scores`, which is [row][target].
  void score(const Columns& columns, Rows rows, double* scores, std::byte* scratch) const;

 private:
  struct Scratch;

  template <class Node>
  bool lay_out(const TreeList& list, std::span<const Columns::Test> tests, uint32_t max_distance);
  void add_leaves(const uint32_t* positions, size_t begin, size_t end, double* scores) const;

  const Forest* forest_;
  std::variant<AlignedVector<NarrowNode>, AlignedVector<WideNode>> nodes_;
  std::vector<uint32_t> roots_;
  AlignedVector<double> weights_;                           // by node, when each tree adds one number
  std::vector<uint32_t> leaves_;                            // by node, otherwise
  std::vector<std::pair<uint32_t, uint32_t>> target_ends_;  // each target, and where its trees end
  std::vector<uint32_t> chunk_ends_;                        // runs of trees that fit in the cache
  int first_steps_ = 0;
  int later_steps_ = 0;
  double cycles_per_row_ = 0;
};

}  // namespace kilter::kernels
