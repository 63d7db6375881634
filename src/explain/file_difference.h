#pragma once

#include <functional>
#include <optional>
#include <string>

#include "explain/explain.h"
#include "explain/graph.h"

namespace kilter::explain {

// The nodes of one file between tensors that both files have.
struct Region {
  const Graph& graph;
  Cut cut;
};

// What two files say differently.
struct FileDifference {
  Cause cause = Cause::kGraph;
  std::string text;            // goes after the node's title: "its attribute 'axis' is ..."
  const Node* node = nullptr;  // the candidate's, if it is not the region's last
};

// Whether the reference's tensor (the first) stands for the candidate's.
using SameSource = std::function<bool(const std::string&, const std::string&)>;

// Nothing if they say the same, but for names and the rounding of weights.
std::optional<FileDifference> compare_regions(const Region& reference, const Region& candidate,
                                              const SameSource& same_source);

// Whether two nodes have the same operator, attributes and weights, whatever else they read.
bool do_the_same(const Graph& reference, const Node& left, const Graph& candidate, const Node& right);

// Whether its two inputs may be swapped.
bool commutes(const Node& node);

// "Pad, MaxPool", cut if long.
std::string operators_of(const std::vector<const Node*>& nodes);

}  // namespace kilter::explain
