#pragma once

#include "engine/ir/fallback.h"
#include "engine/ir/graph.h"

namespace kilter::engine {

// Whether a node's type, attributes and inputs settle its results. Bodies and regions may hold anything.
inline bool is_pure(const Node& node) {
  return node.op && !node.op->traits().random && node.bodies.empty() && node.type != kRegionType;
}

}  // namespace kilter::engine
