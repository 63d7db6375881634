#include "engine/ops/registry.h"

#include <map>

namespace kilter::engine {

const OpDef* find_op(std::string_view domain, std::string_view name, int opset) {
  static const auto table = [] {
    std::map<std::pair<std::string_view, std::string_view>, OpDef> rows;
    for (const auto family : {elementwise_ops, movement_ops, reduction_ops, ml_ops, tree_ops}) {
      for (const OpDef& def : family()) rows.emplace(std::pair(def.domain, def.name), def);
    }
    return rows;
  }();
  const auto found = table.find({domain, name});
  return found != table.end() && opset >= found->second.since ? &found->second : nullptr;
}

}  // namespace kilter::engine
