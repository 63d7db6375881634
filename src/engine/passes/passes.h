#pragma once

#include <functional>
#include <string_view>

#include "engine/ir/graph.h"

namespace kilter::engine {

// Is told a pass's name, and the graph after it. A name may come more than once.
using PassObserver = std::function<void(std::string_view pass, const Graph& graph)>;

// Runs the passes of `level` in order, on bodies too, and verifies the graph after each.
void optimise(Graph& graph, int level, const PassObserver& observer = {});

// Computes nodes whose inputs are all constant.
void fold_constants(Graph& graph);

// Reads past Identity, and past a Cast to the type that a value already has.
void bypass_copies(Graph& graph);

// Drops nodes and constants that no output needs.
void remove_dead_code(Graph& graph);

// Lets trees read the original columns where nodes before them only pick, join, widen or truncate
// columns, or mark zeros as missing.
void fuse_tree_inputs(Graph& graph);

}  // namespace kilter::engine
