#pragma once

#include <string>

#include "convert/graph_builder.h"
#include "convert/tree_model.h"

namespace kilter {

// The same trees, each with a target of its own to which it gives the index of its leaf.
Forest with_leaf_ids(Forest forest);

// The float64 sums [N, targets], from the float64 input and the output of with_leaf_ids.
std::string add_linear_leaves(GraphBuilder& graph, const TreeModel& model, const std::string& input,
                              const std::string& leaf_ids);

}  // namespace kilter
