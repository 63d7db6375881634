#include "engine/ops/exact.h"
#include "engine/ops/trees.h"
#include "engine/passes/passes.h"

namespace kilter::engine {
namespace {

bool holds_tree(const Node& node) {
  return dynamic_cast<const TreeOp*>(node.op.get()) != nullptr ||
         std::ranges::any_of(node.bodies,
                             [](const Graph& body) { return std::ranges::any_of(body.nodes, holds_tree); });
}

// A loop may bring any result of its body round to a tree, so a body counts as a whole.
void mark_bodies(Node& node) {
  for (Graph& body : node.bodies) {
    for (Node& inner : body.nodes) {
      mark_exact(inner);
      mark_bodies(inner);
    }
  }
}

}  // namespace

void mark_tree_sources(Graph& graph) {
  std::vector<bool> leads_to_tree(graph.types.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::any_of(node->outputs, [&](ValueId id) { return id != kNoValue && leads_to_tree[id]; })) {
      mark_exact(*node);
    } else if (!holds_tree(*node)) {
      continue;
    }
    mark_bodies(*node);
    for (const ValueId id : node->inputs) {
      if (id != kNoValue) leads_to_tree[id] = true;
    }
  }
}

}  // namespace kilter::engine
