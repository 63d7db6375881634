#pragma once

#include <string>

#include "convert/graph_builder.h"
#include "kilter/forest.h"

namespace kilter {

// Each writes a summed forest that has at least one tree, only plain readings, and no
// one-leaf tree, empty set or shared subtree. `features` is float64.

// TreeEnsemble, which gives float64 sums. Each leaf must have one vote.
std::string add_tree_ensemble(GraphBuilder& graph, const Forest& forest, const std::string& features);

// TreeEnsembleRegressor, which older runtimes have. It sums in float64 and gives float32.
std::string add_tree_regressor(GraphBuilder& graph, const Forest& forest, const std::string& features,
                               const std::vector<double>& base);

}  // namespace kilter
