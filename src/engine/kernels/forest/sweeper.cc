#include "engine/kernels/forest/sweeper.h"

#include <algorithm>
#include <array>

#include "engine/kernels/forest/encode.h"
#include "engine/kernels/forest/sweep.h"

namespace kilter::kernels {
namespace {

constexpr uint32_t kMaxPartLeaves = 256;
constexpr uint32_t kMaxTreeLeaves = 4096;
constexpr uint32_t kMaxCutDepth = 112;
constexpr uint32_t kMaxByteColumns = 1 << 16;

// Parts whose leaves are added in one pass over the rows.
constexpr size_t kPartsPerPass = 8;

template <size_t kParts>
void add_pass(const std::array<const double*, kPartsPerPass>& weights, const uint8_t* leaves, size_t rows,
              double* sums) {
  for (size_t row = 0; row < rows; ++row) {
    double sum = sums[row];
#pragma GCC unroll 8
    for (size_t part = 0; part < kParts; ++part) sum += weights[part][leaves[part * kBlockRows + row]];
    sums[row] = sum;
  }
}

}  // namespace

// Writes the part of a tree that leads to its leaves [begin, end).
class Sweeper::Cutter {
 public:
  Cutter(Sweeper& sweeper, const TreeList& list, const Columns& columns, std::span<const Columns::Test> tests)
      : sweeper_(&sweeper), list_(&list), columns_(&columns), tests_(tests) {}

  void add_part(const TreeList::Tree& tree, uint32_t begin, uint32_t end) {
    start_part(tree.target);
    begin_ = begin;
    end_ = end;
    next_leaf_ = 0;
    add(tree.root, 0);
  }

  void start_part(uint32_t target) {
    const size_t leaves = sweeper_->weights_.size() + sweeper_->leaves_.size();
    sweeper_->parts_.push_back(
        {static_cast<uint32_t>(sweeper_->nodes_.size()), static_cast<uint32_t>(leaves), target});
  }

 private:
  // `first` is the number of the subtree's first leaf in the whole tree.
  void add(Forest::Child child, uint32_t first) {
    const bool outside = first >= end_ || first + list_->size_of(child).leaves <= begin_;
    if (outside || Forest::is_leaf(child)) {
      if (list_->scalar) {
        sweeper_->weights_.push_back(outside ? 0 : list_->weight_of(child));
      } else {
        sweeper_->leaves_.push_back(outside ? kNoLeaf : Forest::leaf_index(child));
      }
      ++next_leaf_;
      return;
    }
    const Forest::Split& split = list_->forest->splits[child];
    const Columns::Test test = columns_->as_byte(tests_[child]);
    const size_t at = sweeper_->nodes_.size();
    sweeper_->nodes_.push_back({static_cast<uint32_t>(test.column * kBlockRows),
                                static_cast<int8_t>(static_cast<int>(test.cut) - 129), next_leaf_});
    add(split.left, first);
    sweeper_->nodes_[at].first_right_leaf = next_leaf_;
    add(split.right, first + list_->size_of(split.left).leaves);
  }

  Sweeper* sweeper_;
  const TreeList* list_;
  const Columns* columns_;
  std::span<const Columns::Test> tests_;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  uint8_t next_leaf_ = 0;
};

struct Sweeper::Scratch {
  Scratch(const Columns& columns, Carver& carver)
      : leaves(carver.take<uint8_t>(kPartsPerPass * kBlockRows)),
        sums(carver.take<double>(kBlockRows)),
        encoding(carver.take<std::byte>(encode_scratch_bytes(columns))),
        codes(carver.take<int8_t>(columns.first_byte_column.back() * kBlockRows)) {}

  uint8_t* leaves;
  double* sums;
  std::byte* encoding;
  int8_t* codes;
};

std::optional<Sweeper> Sweeper::build(const TreeList& list, const Columns& columns,
                                      std::span<const Columns::Test> tests) {
  const auto too_large = [&](const TreeList::Tree& tree) {
    const TreeList::Size size = list.size_of(tree.root);
    return size.leaves > kMaxTreeLeaves || (size.leaves > kMaxPartLeaves && size.depth > kMaxCutDepth);
  };
  if (columns.first_byte_column.back() > kMaxByteColumns || std::ranges::any_of(list.trees, too_large)) {
    return std::nullopt;
  }
  Sweeper sweeper;
  sweeper.forest_ = list.forest;
  sweeper.scalar_ = list.scalar;
  Cutter cutter(sweeper, list, columns, tests);
  for (const TreeList::Tree& tree : list.trees) {
    // The paths to a part's first and last leaves each pass at most `depth` subtrees of other parts.
    const TreeList::Size size = list.size_of(tree.root);
    const uint32_t share = size.leaves <= kMaxPartLeaves ? size.leaves : kMaxPartLeaves - 2 * size.depth;
    for (uint32_t begin = 0; begin < size.leaves; begin += share) cutter.add_part(tree, begin, begin + share);
  }
  cutter.start_part(UINT32_MAX);
  return sweeper;
}

double Sweeper::cycles_for(size_t rows) const {
  const size_t padded = round_up(rows, kRowGranule);
  const double per_node = 1.5 + 1.2 * static_cast<double>(padded) / static_cast<double>(sweep_width());
  return per_node * static_cast<double>(nodes_.size()) + static_cast<double>(parts_.size() * (20 + rows));
}

size_t Sweeper::scratch_bytes(const Columns& columns) const {
  Carver counter;
  Scratch(columns, counter);
  return counter.used();
}

std::span<const Sweeper::Node> Sweeper::nodes_of(size_t part) const {
  return {nodes_.data() + parts_[part].first_node, nodes_.data() + parts_[part + 1].first_node};
}

void Sweeper::add_weights(const Scratch& work, size_t rows, double* scores) const {
  for (size_t part = 0; part + 1 < parts_.size();) {
    const uint32_t target = parts_[part].target;
    std::fill_n(work.sums, rows, 0);
    while (parts_[part].target == target) {
      const bool full =
          part + kPartsPerPass < parts_.size() && parts_[part + kPartsPerPass - 1].target == target;
      std::array<const double*, kPartsPerPass> weights{};
      for (size_t i = 0; i < (full ? kPartsPerPass : 1); ++i, ++part) {
        weights[i] = &weights_[parts_[part].first_leaf];
        const size_t count = parts_[part + 1].first_leaf - parts_[part].first_leaf;
        for (size_t leaf = 0; leaf < count; leaf += kCacheLine / sizeof(double))
          __builtin_prefetch(weights[i] + leaf);
        sweep(nodes_of(part), work.codes, rows, work.leaves + i * kBlockRows);
      }
      (full ? add_pass<kPartsPerPass> : add_pass<1>)(weights, work.leaves, rows, work.sums);
    }
    for (size_t row = 0; row < rows; ++row) scores[row * forest_->targets + target] = work.sums[row];
  }
}

void Sweeper::add_votes(const Scratch& work, size_t rows, double* scores) const {
  for (size_t part = 0; part + 1 < parts_.size(); ++part) {
    sweep(nodes_of(part), work.codes, rows, work.leaves);
    for (size_t row = 0; row < rows; ++row) {
      const uint32_t leaf = leaves_[parts_[part].first_leaf + work.leaves[row]];
      if (leaf != kNoLeaf) forest_->add_votes(leaf, scores + row * forest_->targets);
    }
  }
}

void Sweeper::score(const Columns& columns, Rows rows, double* scores, std::byte* scratch) const {
  Carver carver(scratch);
  const Scratch work(columns, carver);
  encode_block(columns, rows, work.codes, work.encoding);
  scalar_ ? add_weights(work, rows.count, scores) : add_votes(work, rows.count, scores);
}

}  // namespace kilter::kernels
