#include "engine/kernels/forest/walk_layout.h"

#include <algorithm>
#include <deque>

#include "base/memory.h"

namespace kilter::kernels {
namespace {

// A split whose children have no place yet. Its share of the leaves stands in for its share of the rows.
struct Open {
  auto operator<=>(const Open&) const = default;

  uint32_t leaves;
  uint32_t position;
};

}  // namespace

WalkLayout::WalkLayout(const TreeList& list, size_t line_slots) : slots(2) {
  std::vector<Open> near;    // below this line's entry
  std::deque<Open> entries;  // for later lines
  const auto place = [&](Forest::Child node) {
    if (!Forest::is_leaf(node))
      near.push_back({list.size_of(node).leaves, static_cast<uint32_t>(slots.size())});
    slots.push_back({node});
  };
  const auto make_room = [&](size_t wanted) {
    if (slots.size() % line_slots + wanted > line_slots) slots.resize(round_up(slots.size(), line_slots));
  };

  for (const TreeList::Tree& tree : list.trees) {
    make_room(size_t{2} * list.size_of(tree.root).leaves);
    roots.push_back(static_cast<uint32_t>(slots.size()));
    place(tree.root);
    slots.emplace_back();  // so that no pair of children straddles two lines
    while (!near.empty() || !entries.empty()) {
      if (near.empty() || slots.size() % line_slots == 0) {
        std::ranges::sort(near);
        entries.insert(entries.end(), near.rbegin(), near.rend());
        near.assign(1, entries.front());
        entries.pop_front();
        make_room(std::min(size_t{2} * (near[0].leaves - 1), line_slots / 2));
      }
      std::iter_swap(std::ranges::max_element(near), near.end() - 1);
      const uint32_t parent = near.back().position;
      near.pop_back();
      slots[parent].distance = static_cast<uint32_t>(slots.size() - parent);
      max_distance = std::max(max_distance, slots[parent].distance);
      const Forest::Split& split = list.forest->splits[slots[parent].node];
      place(split.left);
      place(split.right);
    }
  }
}

}  // namespace kilter::kernels
