#include "engine/kernels/forest/walker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/kernels/forest/encode.h"

namespace kilter::kernels {
namespace {

// Trees that step together: as many as x86-64 has registers for.
constexpr size_t kChains = 10;

constexpr size_t kChunkNodes = size_t{32} << 10;
constexpr size_t kChunkTrees = 6 * kChains;
constexpr size_t kCodeBytesPerBlock = size_t{128} << 10;

// Takes `steps` steps in kChains trees, then lists those that have not reached a leaf.
template <class Node, class Start, class Name>
[[gnu::always_inline]] inline uint32_t* advance(const Node* nodes, const uint32_t* codes, int steps,
                                                const Start& start, const Name& tree, uint32_t* positions,
                                                uint32_t* unfinished) {
  size_t at[kChains];
#pragma GCC unroll 16
  for (size_t i = 0; i < kChains; ++i) at[i] = start(i);
  do {
#pragma GCC unroll 16
    for (size_t i = 0; i < kChains; ++i) at[i] += nodes[at[i]].step(codes);
  } while (--steps > 0);
#pragma GCC unroll 16
  for (size_t i = 0; i < kChains; ++i) {
    const uint32_t name = tree(i);
    positions[name] = static_cast<uint32_t>(at[i]);
    *unfinished = name;
    unfinished += nodes[at[i]].is_split() ? 1 : 0;
  }
  return unfinished;
}

// Gives each of `count` trees, a multiple of kChains, the position of the row's leaf.
template <class Node>
void walk(const Node* nodes, const uint32_t* codes, const uint32_t* roots, uint32_t count, int first_steps,
          int later_steps, uint32_t* positions, uint32_t* list) {
  uint32_t* end = list;
  for (uint32_t first = 0; first < count; first += kChains) {
    end = advance(
        nodes, codes, first_steps, [&](size_t i) { return roots[first + i]; },
        [&](size_t i) { return first + static_cast<uint32_t>(i); }, positions, end);
  }
  // One more tree, which rests on the leaf at node 0, fills the last group of each round.
  positions[count] = 0;
  while (end != list) {
    std::fill_n(end, kChains, count);
    const uint32_t* last = std::exchange(end, list);
    for (const uint32_t* group = list; group < last; group += kChains) {
      end = advance(
          nodes, codes, later_steps, [&](size_t i) { return positions[group[i]]; },
          [&](size_t i) { return group[i]; }, positions, end);
    }
  }
}

}  // namespace

struct Walker::Scratch {
  Scratch(const Walker& walker, const Columns& columns, Carver& carver)
      : stride(std::max(columns.count, Columns::kGroup)),
        rows(std::clamp<size_t>(kCodeBytesPerBlock / (stride * sizeof(uint32_t)), 1, kBlockRows)),
        positions(carver.take<uint32_t>(walker.roots_.size() + 1)),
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
    : forest_(list.forest) {
  const bool narrow =
      columns.count <= 0x10000 && columns.max_code <= 0xff && lay_out<NarrowNode>(list, tests, 0xfe);
  if (!narrow) lay_out<WideNode>(list, tests, UINT32_MAX);

  double depths = 0;
  size_t chunk_nodes = 0;
  for (uint32_t i = 0; i < list.trees.size(); ++i) {
    const TreeList::Tree& tree = list.trees[i];
    if (target_ends_.empty() || target_ends_.back().first != tree.target)
      target_ends_.emplace_back(tree.target, 0);
    target_ends_.back().second = i + 1;
    depths += list.size_of(tree.root).mean_depth;
    if (i % kChunkTrees == 0 && chunk_nodes >= kChunkNodes) {
      chunk_ends_.push_back(i);
      chunk_nodes = 0;
    }
    chunk_nodes += size_t{2} * list.size_of(tree.root).leaves;
  }
  chunk_ends_.push_back(static_cast<uint32_t>(list.trees.size()));
  roots_.resize(round_up(roots_.size(), kChains), 0);

  const double mean_depth = depths / static_cast<double>(std::max<size_t>(list.trees.size(), 1));
  first_steps_ = std::clamp(static_cast<int>(std::lround(mean_depth)), 1, 32);
  later_steps_ = std::max(first_steps_ / 2, 2);
  if (const char* e = getenv("K1")) first_steps_ = atoi(e);
  if (const char* e = getenv("K2")) later_steps_ = atoi(e);
  cycles_per_row_ = depths * (narrow ? 1.8 : 2.5) + 5.0 * static_cast<double>(list.trees.size());
}

// Breadth first, which keeps the busy top of each tree in few cache lines, and distances short.
template <class Node>
bool Walker::lay_out(const TreeList& list, std::span<const Columns::Test> tests, uint32_t max_distance) {
  std::vector<Forest::Child> order{~0};
  size_t total = 1;
  for (const TreeList::Tree& tree : list.trees) total += size_t{2} * list.size_of(tree.root).leaves - 1;
  order.reserve(total);
  auto& nodes = nodes_.emplace<AlignedVector<Node>>(total);
  list.scalar ? weights_.resize(total) : leaves_.resize(total);
  roots_.clear();
  for (const TreeList::Tree& tree : list.trees) {
    roots_.push_back(static_cast<uint32_t>(order.size()));
    order.push_back(tree.root);
    for (size_t at = roots_.back(); at < order.size(); ++at) {
      const Forest::Child child = order[at];
      if (!Forest::is_leaf(child)) {
        if (order.size() - at > max_distance) return false;
        nodes[at] = Node::split(tests[child], static_cast<uint32_t>(order.size() - at));
        order.insert(order.end(), {forest_->splits[child].left, forest_->splits[child].right});
      } else if (list.scalar) {
        weights_[at] = list.weight_of(child);
      } else {
        leaves_[at] = Forest::leaf_index(child);
      }
    }
  }
  return true;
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
              walk(nodes.data(), work.codes + row * work.stride, roots_.data() + begin,
                   static_cast<uint32_t>(round_up(end - begin, kChains)), first_steps_, later_steps_,
                   work.positions, work.list);
              add_leaves(work.positions, begin, end, scores + (first + row) * forest_->targets);
            }
            begin = end;
          }
        }
      },
      nodes_);
}

}  // namespace kilter::kernels
