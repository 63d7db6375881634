#include "probes/paths.h"

namespace kilter {

Paths::Paths(const Forest& forest) : above_(forest.splits.size()) {
  std::vector<uint32_t> depths(forest.splits.size(), 0);  // 0 until reached
  const auto reach = [&](Forest::Child child, Branch from) {
    if (Forest::is_leaf(child) || depths[child] > 0) return;
    depths[child] = from.split < 0 ? 1 : depths[from.split] + 1;
    above_[child] = from;
    splits_.push_back(child);
  };
  for (const Forest::Child root : forest.roots) {
    const size_t first = splits_.size();
    double total_depth = 0;
    reach(root, {});
    for (size_t next = first; next < splits_.size(); ++next) {
      const Forest::Child at = splits_[next];
      total_depth += depths[at];
      reach(forest.splits[at].left, {at, true});
      reach(forest.splits[at].right, {at, false});
    }
    steps_per_row_ +=
        1 + (splits_.size() == first ? 0 : total_depth / static_cast<double>(splits_.size() - first));
  }
}

}  // namespace kilter
