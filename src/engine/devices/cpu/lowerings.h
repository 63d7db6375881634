#pragma once

#include "engine/exec/device.h"

// Each gives a fast kernel for a node, or null if it has none for it.
namespace kilter::engine {

std::unique_ptr<Kernel> lower_trees(const Graph& graph, const Node& node);

}  // namespace kilter::engine
