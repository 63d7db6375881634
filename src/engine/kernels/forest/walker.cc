#include "engine/kernels/forest/walker.h"

#include <algorithm>

#include "engine/kernels/forest/encode.h"
#include "engine/kernels/forest/walk_layout.h"

namespace kilter::kernels {
namespace {

// Trees that step together: as many as x86-64 has registers for.
constexpr size_t kChains = 10;

constexpr size_t kChunkNodes = size_t{32} << 10;
constexpr size_t kChunkTrees = TreeTops::kTrees;
constexpr size_t kCodeBytesPerBlock = size_t{128} << 10;

// One row on its way down some trees.
template <class Node>
struct Walk {
  // Takes kSteps steps in kChains trees, then lists those that have not reached a leaf.
  template <int kSteps, class TreeOf>
  [[gnu::always_inline]] uint32_t* advance(const TreeOf& tree_of, uint32_t* unfinished) const {
    const Node* const all = nodes;
    const uint32_t* const row = codes;
    size_t at[kChains];
#pragma GCC unroll 16
    for (size_t i = 0; i < kChains; ++i) at[i] = positions[tree_of(i)];
#pragma GCC unroll 16
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 16
      for (size_t& position : at) Node::step(all, row, position);
    }
    size_t listed = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < kChains; ++i) {
      const size_t tree = tree_of(i);
      if (kSteps > 0) positions[tree] = static_cast<uint32_t>(at[i]);
      unfinished[listed] = static_cast<uint32_t>(tree);
      listed += all[at[i]].is_split() ? 1 : 0;
    }
    return unfinished + listed;
  }

  // Not inlined, so that the chains get the registers.
  template <int kFirstSteps, int kLaterSteps>
  [[gnu::noinline]] void finish() const {
    // Trees past the end rest at position 0, and fill the last group of each round.
    std::fill_n(positions + trees, kChains, 0);
    uint32_t* end = list;
    for (size_t first = 0; first < trees; first += kChains) {
      if (const size_t ahead = first + 4 * kChains; kFirstSteps > 3 && ahead < trees) {
#pragma GCC unroll 16
        for (size_t i = 0; i < kChains; ++i) __builtin_prefetch(nodes + positions[ahead + i]);
      }
      end = advance<kFirstSteps>([&](size_t i) { return first + i; }, end);
    }
    while (end != list) {
      std::fill_n(end, kChains, trees);
      const uint32_t* const last = end;
      end = list;
      for (const uint32_t* group = list; group < last; group += kChains) {
        end = advance<kLaterSteps>([&](size_t i) { return group[i]; }, end);
      }
    }
  }

  // Moves each tree's position to the row's leaf. The first round should finish about half of them.
  void run(double steps_left) const {
    if (steps_left < 1.5) return finish<0, 2>();
    return steps_left < 4 ? finish<3, 3>() : finish<6, 3>();
  }

  const Node* nodes;
  const uint32_t* codes;
  size_t trees;
  uint32_t* positions;
  uint32_t* list;
};

template <class Node>
AlignedVector<Node> make_nodes(const WalkLayout& layout, std::span<const Columns::Test> tests) {
  AlignedVector<Node> nodes(layout.slots.size());
  std::ranges::transform(layout.slots, nodes.begin(), [&](const WalkLayout::Slot& slot) {
    return slot.distance == 0 ? Node() : Node::split(tests[slot.node], slot.distance);
  });
  return nodes;
}

}  // namespace

struct Walker::Scratch {
  Scratch(const Walker& walker, const Columns& columns, Carver& carver)
      : stride(std::max(columns.count, Columns::kGroup)),
        rows(std::clamp<size_t>(kCodeBytesPerBlock / (stride * sizeof(uint32_t)), 1, kBlockRows)),
        positions(carver.take<uint32_t>(walker.roots_.size() + kChains)),
        list(carver.take<uint32_t>(walker.roots_.size() + kChains)),
        encoding(carver.take<std::byte>(encode_scratch_bytes(columns))),
        codes(carver.take<uint32_t>(rows * stride)) {}

  size_t stride;
  size_t rows;
  uint32_t* positions;
  uint32_t* list;
  std::byte* encoding;
  uint32_t* codes;
};

Walker::Walker(const TreeList& list, const Columns& columns, std::span<const Columns::Test> tests)
    : Walker(list, columns, tests, WalkLayout(list, kCacheLine / sizeof(uint32_t))) {}

Walker::Walker(const TreeList& list, const Columns& columns, std::span<const Columns::Test> tests,
               const WalkLayout& layout)
    : forest_(list.forest), tops_(list, layout, columns.count, tests) {
  // Sixteen bits of column save an instruction a step.
  if (PackedNode<16>::holds(columns, layout.max_distance)) {
    nodes_ = make_nodes<PackedNode<16>>(layout, tests);
  } else if (PackedNode<12>::holds(columns, layout.max_distance)) {
    nodes_ = make_nodes<PackedNode<12>>(layout, tests);
  } else {
    nodes_ = make_nodes<WideNode>(layout, tests);
  }
  roots_ = layout.roots;
  roots_.resize(round_up(roots_.size(), TreeTops::kTrees), 0);

  list.scalar ? weights_.resize(layout.slots.size()) : leaves_.resize(layout.slots.size());
  for (size_t at = 0; at < layout.slots.size(); ++at) {
    const Forest::Child node = layout.slots[at].node;
    if (node == WalkLayout::kUnused || !Forest::is_leaf(node)) continue;
    if (list.scalar) {
      weights_[at] = list.weight_of(node);
    } else {
      leaves_[at] = Forest::leaf_index(node);
    }
  }
  group_trees(list);
}

void Walker::group_trees(const TreeList& list) {
  double steps = 0;
  size_t chunk_nodes = 0;
  for (uint32_t i = 0; i < list.trees.size(); ++i) {
    const TreeList::Tree& tree = list.trees[i];
    if (target_ends_.empty() || target_ends_.back().first != tree.target)
      target_ends_.emplace_back(tree.target, 0);
    target_ends_.back().second = i + 1;
    steps += list.size_of(tree.root).mean_depth;
    if (i % kChunkTrees == 0 && chunk_nodes >= kChunkNodes) {
      chunk_ends_.push_back(i);
      chunk_nodes = 0;
    }
    chunk_nodes += size_t{2} * list.size_of(tree.root).leaves;
  }
  chunk_ends_.push_back(static_cast<uint32_t>(list.trees.size()));
  const auto trees = static_cast<double>(list.trees.size());
  steps_left_ = (steps - tops_.steps_saved) / std::max(trees, 1.0);
  cycles_per_row_ = tops_.steps_saved + trees * (3 * steps_left_ + 6);
}

size_t Walker::scratch_bytes(const Columns& columns) const {
  Carver counter;
  Scratch(*this, columns, counter);
  return counter.used();
}

// `positions` starts at tree `begin`.
void Walker::add_leaves(const uint32_t* positions, size_t begin, size_t end, double* scores) const {
  if (weights_.empty()) {
    for (size_t i = 0; i < end - begin; ++i) forest_->add_votes(leaves_[positions[i]], scores);
    return;
  }
  size_t tree = begin;
  for (const auto& [target, target_end] : target_ends_) {
    double sum = scores[target];
#pragma GCC unroll 4
    for (const size_t stop = std::min<size_t>(end, target_end); tree < stop; ++tree)
      sum += weights_[positions[tree - begin]];
    scores[target] = sum;
  }
}

void Walker::score(const Columns& columns, Rows rows, double* scores, std::byte* scratch) const {
  Carver carver(scratch);
  const Scratch work(*this, columns, carver);
  std::visit(
      [&]<class Node>(const AlignedVector<Node>& nodes) {
        for (size_t first = 0; first < rows.count; first += work.rows) {
          const size_t count = std::min(work.rows, rows.count - first);
          for (size_t row = 0; row < count; ++row) {
            // Leaves read column 0 even when no split does.
            work.codes[row * work.stride] = 0;
            encode_row(columns, rows.row(first + row), Node::kCodeShift, work.codes + row * work.stride,
                       work.encoding);
          }
          // Several rows share each chunk of trees while it is in the cache. One row takes them all at once.
          uint32_t begin = 0;
          for (const uint32_t end : std::span(chunk_ends_).last(count == 1 ? 1 : chunk_ends_.size())) {
            for (size_t row = 0; row < count; ++row) {
              const uint32_t* codes = work.codes + row * work.stride;
              descend(tops_, codes, Node::kCodeShift, roots_.data(), begin,
                      round_up(end - begin, TreeTops::kTrees), work.positions);
              Walk<Node>{nodes.data(), codes, end - begin, work.positions, work.list}.run(steps_left_);
              add_leaves(work.positions, begin, end, scores + (first + row) * forest_->targets);
            }
            begin = end;
          }
        }
      },
      nodes_);
}

}  // namespace kilter::kernels
