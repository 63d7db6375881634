#include "engine/kernels/forest/tree_tops.h"

#include <algorithm>
#include <numeric>

#include "engine/kernels/forest/sweep.h"

namespace kilter::kernels {
namespace {

// In steps of the Walker, for a whole group.
constexpr double kCandidatesCost = 1.5;
constexpr double kTableCost = 0.7;
constexpr double kRoundCost = 5;

constexpr double kNegligibleShare = 1.0 / 16;

// Narrower vectors have no byte shuffle, or gain too little.
constexpr size_t kLeastVectorBytes = 32;

// A split that some rows have reached.
struct Waiting {
  double share;  // of the rows, judged by its share of the leaves
  uint8_t node;
  uint8_t left_child;
  uint8_t highest_left;
  uint32_t column;
};

class Planner {
 public:
  Planner(const TreeList& list, const WalkLayout& layout, std::span<const Columns::Test> tests,
          TreeTops& tops)
      : list_(&list), layout_(&layout), tests_(tests), tops_(&tops) {}

  void choose_columns(size_t column_count) {
    std::vector<double> traffic(column_count);
    for (size_t tree = 0; tree < layout_->roots.size(); ++tree) {
      std::vector<Waiting> splits;
      offer(tree, 0, splits);
      for (size_t i = 0; i < splits.size(); ++i) {
        traffic[splits[i].column] += splits[i].share * splits[i].share;
        if (splits[i].share > kNegligibleShare) offer_children(tree, splits[i].left_child, splits);
      }
    }
    std::vector<uint32_t>& columns = tops_->columns;
    columns.resize(column_count);
    std::iota(columns.begin(), columns.end(), 0);
    std::ranges::stable_sort(columns, std::greater(), [&](uint32_t column) { return traffic[column]; });
    places_.resize(column_count);
    for (uint32_t place = 0; place < column_count; ++place) places_[columns[place]] = place;
  }

  void plan_group(size_t first) {
    first_ = first;
    waiting_.assign(std::min(TreeTops::kTrees, layout_->roots.size() - first), {});
    for (size_t lane = 0; lane < waiting_.size(); ++lane) offer(first + lane, 0, waiting_[lane]);
    for (Choice best = choose_round(); best.gain > 0; best = choose_round()) add_round(best);
  }

 private:
  struct Choice {
    double gain = 0;
    size_t candidates = 0;
    size_t tables = 0;
  };

  void offer(size_t tree, size_t node, std::vector<Waiting>& splits) const {
    const WalkLayout::Slot& slot = layout_->slots[layout_->roots[tree] + node];
    if (slot.distance == 0 || node + slot.distance + 1 >= TreeTops::kNoNode) return;
    const Columns::Test test = tests_[slot.node];
    if (test.cut > 0xff) return;
    const double share =
        1.0 * list_->size_of(slot.node).leaves / list_->size_of(list_->trees[tree].root).leaves;
    splits.push_back({share, static_cast<uint8_t>(node), static_cast<uint8_t>(node + slot.distance),
                      static_cast<uint8_t>((test.cut - 1) ^ 0x80), test.column});
  }

  void offer_children(size_t tree, size_t left_child, std::vector<Waiting>& splits) const {
    offer(tree, left_child, splits);
    offer(tree, left_child + 1, splits);
  }

  bool in_tables(const Waiting& split, size_t tables) const {
    return places_[split.column] < tables * TreeTops::kTableColumns;
  }

  Choice choose_round() {
    for (auto& splits : waiting_) std::ranges::sort(splits, std::greater(), &Waiting::share);
    Choice best;
    for (const size_t tables : {1, 2, 3, 4, 6, 8, 12, 16}) {
      // Steps saved by each tree's busiest split, by its second, and so on.
      std::array<double, TreeTops::kNoNode> saved{};
      for (const auto& splits : waiting_) {
        size_t rank = 0;
        for (const Waiting& split : splits) {
          if (in_tables(split, tables)) saved[rank++] += split.share;
        }
      }
      Choice choice{-kRoundCost - kTableCost * static_cast<double>(tables), 0, tables};
      while (saved[choice.candidates] > kCandidatesCost)
        choice.gain += saved[choice.candidates++] - kCandidatesCost;
      if (choice.gain > best.gain) best = choice;
    }
    return best;
  }

  void add_round(const Choice& choice) {
    const size_t first = tops_->candidates.size();
    tops_->rounds.push_back({static_cast<uint32_t>(first), static_cast<uint16_t>(choice.candidates),
                             static_cast<uint16_t>(choice.tables)});
    TreeTops::Candidates none{};
    none.node.fill(TreeTops::kNoNode);
    tops_->candidates.resize(first + choice.candidates, none);
    for (size_t lane = 0; lane < waiting_.size(); ++lane) {
      std::vector<Waiting> later;
      size_t taken = 0;
      for (const Waiting& split : waiting_[lane]) {
        if (taken == choice.candidates || !in_tables(split, choice.tables)) {
          later.push_back(split);
          continue;
        }
        TreeTops::Candidates& into = tops_->candidates[first + taken++];
        into.node[lane] = split.node;
        into.column[lane] = static_cast<uint8_t>(places_[split.column]);
        into.highest_left[lane] = split.highest_left;
        into.left_child[lane] = split.left_child;
        tops_->steps_saved += split.share;
        offer_children(first_ + lane, split.left_child, later);
      }
      waiting_[lane] = std::move(later);
    }
  }

  const TreeList* list_;
  const WalkLayout* layout_;
  std::span<const Columns::Test> tests_;
  TreeTops* tops_;
  std::vector<uint32_t> places_;  // of each column in the tables
  size_t first_ = 0;
  std::vector<std::vector<Waiting>> waiting_;  // by tree of the group
};

}  // namespace

TreeTops::TreeTops(const TreeList& list, const WalkLayout& layout, size_t column_count,
                   std::span<const Columns::Test> tests)
    : first_round(1) {
  Planner planner(list, layout, tests, *this);
  planner.choose_columns(column_count);
  for (size_t first = 0; first < layout.roots.size(); first += kTrees) {
    if (sweep_width() >= kLeastVectorBytes) planner.plan_group(first);
    first_round.push_back(static_cast<uint32_t>(rounds.size()));
  }
  size_t tables = 0;
  for (const Round& round : rounds) tables = std::max<size_t>(tables, round.tables);
  columns.resize(tables * kTableColumns);
}

}  // namespace kilter::kernels
