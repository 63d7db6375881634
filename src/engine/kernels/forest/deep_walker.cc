#include "engine/kernels/forest/deep_walker.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/floats.h"
#include "engine/kernels/forest/walk_layout.h"

namespace kilter::kernels {
namespace {

// Paths that are followed together: as many as x86-64 has registers for.
constexpr size_t kChains = 11;

// A byte of column saves an instruction a step.
constexpr int kFewColumnBits = 8;
constexpr int kManyColumnBits = 11;

constexpr size_t kMaxTargets = 32;
constexpr size_t kLineNodes = kCacheLine / sizeof(uint64_t);

// A number that sorts as the value does, and is the same for both zeros.
uint32_t code_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value + 0.0F);
  return bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 1U << 31);
}

// The highest float32 that goes left, if that settles where every input goes.
std::optional<float> limit_of(const Forest::Split& split, bool doubles) {
  const bool strict = split.test == Forest::Test::kLess;
  if (split.test == Forest::Test::kMember || split.reading != Forest::Reading::kPlain ||
      std::isnan(split.threshold) || (strict && split.threshold == -kInfinity)) {
    return std::nullopt;
  }
  const double limit = strict ? next_down(split.threshold) : split.threshold;
  const auto narrow = static_cast<float>(round_down<float>(limit));
  return doubles && narrow != limit ? std::nullopt : std::optional(narrow);
}

// Most leaves of a classifier are pure, so they share a few rows of votes, which stay in the cache.
class VoteTable {
 public:
  VoteTable(const Forest& forest, AlignedVector<double>& votes)
      : forest_(&forest), votes_(&votes), row_(forest.targets) {}

  // Absent if the leaf votes twice for a target, as one sum would round differently.
  std::optional<uint32_t> place_of(uint32_t leaf) {
    std::ranges::fill(row_, 0);
    for (const Forest::Vote& vote : forest_->votes_of(leaf)) {
      if (std::exchange(row_[vote.target], vote.weight) != 0) return std::nullopt;
    }
    key_.assign(reinterpret_cast<const char*>(row_.data()), row_.size() * sizeof(double));
    const auto [place, added] = places_.try_emplace(key_, static_cast<uint32_t>(votes_->size()));
    if (added) votes_->insert(votes_->end(), row_.begin(), row_.end());
    return place->second;
  }

 private:
  const Forest* forest_;
  AlignedVector<double>* votes_;
  std::vector<double> row_;
  std::string key_;
  std::unordered_map<std::string, uint32_t> places_;
};

}  // namespace

template <int kColumnBits>
class DeepWalker::Walk {
 public:
  Walk(const DeepWalker& walker, Carver& carver)
      : walker_(&walker),
        width_(walker.columns_.size() + 1),
        positions_(carver.take<uint32_t>(walker.trees_.size() + kChains)),
        list_(carver.take<uint32_t>(walker.trees_.size() + kChains)),
        codes_(carver.take<uint64_t>(group_offset(kMaxRows / kChains) + kChains * kStride)) {}

  void score(Rows rows, double* scores) const {
    // With few rows, a tree's nodes are not in the cache for the next, and many trees must wait together.
    constexpr size_t kFewestForGroups = 4 * kChains;
    if (rows.count >= kFewestForGroups) {
      switch (walker_->targets_) {
        case 1: return score_groups<1>(rows, scores);
        case 2: return score_groups<2>(rows, scores);
        case 3: return score_groups<3>(rows, scores);
        case 4: return score_groups<4>(rows, scores);
        default: return score_groups<0>(rows, scores);
      }
    }
    for (size_t row = 0; row < rows.count; ++row) score_row(rows.row(row), scores + row * walker_->targets_);
  }

 private:
  static constexpr uint64_t kColumnMask = (1U << kColumnBits) - 1;
  // Between the codes of a group's rows. It is a constant so that they need one register, and odd in
  // lines so that they spread over the cache's sets.
  static constexpr size_t kStride = (size_t{1} << kColumnBits) + 5 * kLineNodes;

  template <size_t kOffset>
  [[gnu::always_inline]] static void step(const uint64_t* nodes, const uint64_t* codes, uint64_t& position) {
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
    // The same as below. From that, GCC adds copies and spills.
    uint64_t column = 0;
    asm volatile(
        "mov (%[nodes],%[at],8), %[at]\n"
        ".if %c[mask] == 0xff\n movzbl %b[at], %k[column]\n"
        ".else\n mov %k[at], %k[column]\n and %[mask], %k[column]\n .endif\n"
        "add %c[offset](%[codes],%[column],8), %[at]\n"
        "shr %[shift], %[at]"
        : [at] "+r"(position), [column] "=&r"(column)
        : [nodes] "r"(nodes), [codes] "r"(codes), [mask] "i"(kColumnMask), [shift] "i"(kColumnBits + 32),
          [offset] "i"(kOffset * sizeof(uint64_t))
        : "cc", "memory");
#else
    const uint64_t node = nodes[position];
    position = (node + codes[kOffset + (node & kColumnMask)]) >> (kColumnBits + 32);
#endif
  }

  // Chain i reads the codes i * kApart further on.
  template <size_t kApart, size_t... kChain>
  [[gnu::always_inline]] static void step_all(const uint64_t* nodes, const uint64_t* codes,
                                              uint64_t (&at)[kChains],
                                              std::index_sequence<kChain...> /*chains*/) {
    (step<kChain * kApart>(nodes, codes, at[kChain]), ...);
  }

  // Groups share a stride's room for as long as they fit.
  size_t group_offset(size_t group) const {
    const size_t sharing = kStride / width_;
    return group / sharing * kChains * kStride + group % sharing * width_;
  }

  void encode(const std::byte* row, uint64_t* codes) const {
    *codes++ = 0;
    for (const Column& column : walker_->columns_) {
      // Rounding up keeps a value on its side of every float32.
      const float value =
          walker_->doubles_
              ? -static_cast<float>(round_down<float>(-reinterpret_cast<const double*>(row)[column.feature]))
              : reinterpret_cast<const float*>(row)[column.feature];
      *codes++ = uint64_t{std::isnan(value) ? column.missing_code : code_of(value)} << kColumnBits;
    }
  }

  const double* votes_of(uint64_t leaf) const {
    return walker_->votes_.data() + static_cast<uint32_t>(leaf >> kColumnBits);
  }

  // Takes kSteps steps in each listed tree, and lists again those that were not yet at a leaf. Nothing
  // waits for the node that a tree has just reached, so the misses of all the trees overlap.
  template <int kSteps>
  [[gnu::noinline]] size_t advance(size_t count) const {
    const uint64_t* const nodes = walker_->nodes_.data();
    const uint64_t* const codes = codes_;
    std::fill_n(list_ + count, kChains, walker_->trees_.size());
    size_t listed = 0;
    for (const uint32_t* group = list_; group < list_ + count; group += kChains) {
      uint64_t at[kChains];
#pragma GCC unroll 16
      for (size_t i = 0; i < kChains; ++i) at[i] = positions_[group[i]];
#pragma GCC unroll 16
      for (int i = 0; i < kSteps; ++i) step_all<0>(nodes, codes, at, std::make_index_sequence<kChains>());
#pragma GCC unroll 16
      for (size_t i = 0; i < kChains; ++i) {
        __builtin_prefetch(nodes + at[i]);
        const uint32_t tree = group[i];
        list_[listed] = tree;
        listed += std::exchange(positions_[tree], static_cast<uint32_t>(at[i])) != at[i] ? 1 : 0;
      }
    }
    return listed;
  }

  void score_row(const std::byte* row, double* scores) const {
    encode(row, codes_);
    const size_t trees = walker_->trees_.size();
    for (uint32_t tree = 0; tree < trees; ++tree) {
      list_[tree] = tree;
      positions_[tree] = walker_->trees_[tree].root;
    }
    positions_[trees] = 0;
    size_t count = advance<4>(trees);
    while (count > 0) count = advance<2>(count);
    for (size_t target = 0; target < walker_->targets_; ++target) {
      double sum = scores[target];
      for (size_t tree = 0; tree < trees; ++tree) sum += votes_of(walker_->nodes_[positions_[tree]])[target];
      scores[target] = sum;
    }
  }

  // Takes a group of rows down one tree, until the last has reached its leaf.
  [[gnu::noinline]] static void find_leaves(const uint64_t* nodes, const uint64_t* codes, const Tree& tree,
                                            uint64_t* leaves) {
    uint64_t at[kChains];
#pragma GCC unroll 16
    for (uint64_t& position : at) position = tree.root;
    for (uint32_t steps = tree.sure_steps;; steps = 2) {
      for (; steps > 0; --steps) step_all<kStride>(nodes, codes, at, std::make_index_sequence<kChains>());
      uint64_t any = 0;
#pragma GCC unroll 16
      for (const uint64_t position : at) any |= nodes[position];
      if ((any & kColumnMask) == 0) break;
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kChains; ++i) leaves[i] = nodes[at[i]];
  }

  // All the rows take one tree while it is in the cache, and fetch the next. kTargets is 0 for any number.
  template <size_t kTargets>
  void score_groups(Rows rows, double* scores) const {
    const size_t targets = kTargets == 0 ? walker_->targets_ : kTargets;
    const size_t groups = ceil_div(rows.count, kChains);
    uint64_t* group_codes[kMaxRows / kChains + 1];
    for (size_t group = 0; group < groups; ++group) {
      group_codes[group] = codes_ + group_offset(group);
      for (size_t i = 0; i < kChains; ++i)
        encode(rows.row(std::min(group * kChains + i, rows.count - 1)), group_codes[group] + i * kStride);
    }
    const uint64_t* const nodes = walker_->nodes_.data();
    constexpr size_t kMostLinesAhead = 16;
    for (const Tree& tree : walker_->trees_) {
      size_t ahead = tree.end;
      const size_t stop = std::min<size_t>(ahead + (tree.end - tree.root), walker_->nodes_.size());
      for (size_t group = 0; group < groups; ++group) {
        for (size_t line = 0; line < kMostLinesAhead && ahead < stop; ++line, ahead += kLineNodes)
          __builtin_prefetch(nodes + ahead, 0, 2);
        uint64_t leaves[kChains];
        find_leaves(nodes, group_codes[group], tree, leaves);
        double* sums = scores + group * kChains * targets;
        for (const uint64_t leaf : std::span(leaves, std::min(kChains, rows.count - group * kChains))) {
          const double* votes = votes_of(leaf);
#pragma GCC unroll 4
          for (size_t target = 0; target < targets; ++target) *sums++ += votes[target];
        }
      }
    }
  }

  const DeepWalker* walker_;
  size_t width_;  // of a row's codes
  uint32_t* positions_;
  uint32_t* list_;
  uint64_t* codes_;
};

std::optional<DeepWalker> DeepWalker::build(const TreeList& list, DType input) {
  const Forest& forest = *list.forest;
  if (forest.targets > kMaxTargets ||
      (forest.aggregate != Forest::Aggregate::kSum && forest.aggregate != Forest::Aggregate::kAverage)) {
    return std::nullopt;
  }
  DeepWalker walker;
  walker.doubles_ = input == DType::kFloat64;
  walker.targets_ = forest.targets;
  std::unordered_map<uint64_t, uint64_t> columns;
  const auto column_of = [&](const Forest::Split& split) {
    const auto [place, added] =
        columns.try_emplace(uint64_t{split.feature} * 2 + (split.missing_left ? 1 : 0), columns.size() + 1);
    if (added) walker.columns_.push_back({split.feature, split.missing_left ? 0 : UINT32_MAX});
    return place->second;
  };
  for (const Forest::Split& split : forest.splits) {
    if (!limit_of(split, walker.doubles_)) return std::nullopt;
    column_of(split);
  }
  const int bits = walker.column_bits_ =
      columns.size() < 1U << kFewColumnBits ? kFewColumnBits : kManyColumnBits;
  const WalkLayout layout(list, kLineNodes);
  if (columns.size() >= 1U << bits || layout.slots.size() >= size_t{1} << (32 - bits)) return std::nullopt;

  VoteTable votes(forest, walker.votes_);
  walker.nodes_.resize(layout.slots.size());
  for (size_t at = 0; at < layout.slots.size(); ++at) {
    const auto [node, distance] = layout.slots[at];
    if (node == WalkLayout::kUnused) continue;
    const bool is_leaf = Forest::is_leaf(node);
    const std::optional<uint32_t> middle =
        is_leaf ? votes.place_of(Forest::leaf_index(node))
                : ~code_of(limit_of(forest.splits[node], walker.doubles_).value_or(0));
    if (!middle) return std::nullopt;
    walker.nodes_[at] =
        ((at + distance) << 32 | *middle) << bits | (is_leaf ? 0 : column_of(forest.splits[node]));
  }
  for (size_t i = 0; i < list.trees.size(); ++i) {
    const double depth = list.size_of(list.trees[i].root).mean_depth;
    const size_t end = i + 1 < list.trees.size() ? layout.roots[i + 1] : layout.slots.size();
    walker.trees_.push_back(
        {layout.roots[i], static_cast<uint32_t>(end), static_cast<uint32_t>(std::ceil(depth))});
    walker.cycles_per_row_ += 2 * depth + 6;
  }
  return walker;
}

size_t DeepWalker::scratch_bytes() const {
  Carver counter;
  if (column_bits_ == kFewColumnBits) {
    Walk<kFewColumnBits>(*this, counter);
  } else {
    Walk<kManyColumnBits>(*this, counter);
  }
  return counter.used();
}

void DeepWalker::score(Rows rows, double* scores, std::byte* scratch) const {
  Carver carver(scratch);
  if (column_bits_ == kFewColumnBits) {
    Walk<kFewColumnBits>(*this, carver).score(rows, scores);
  } else {
    Walk<kManyColumnBits>(*this, carver).score(rows, scores);
  }
}

}  // namespace kilter::kernels
