#include <numeric>

#include "engine/ir/infer.h"
#include "engine/passes/passes.h"

namespace kilter::engine {
namespace {

// Larger results are cheaper to compute on each call than to keep.
constexpr size_t kMaxFoldedBytes = size_t{64} << 20;

}  // namespace

void fold_constants(Graph& graph) {
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    // A constant found earlier may settle this node's shape.
    with_context([&] { return node.describe(); }, [&] { infer_guarded_node(node, graph.types); });
    if (!is_settled(node, graph.types) && !fold_node(node, graph.types, kMaxFoldedBytes)) {
      kept.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(kept);
}

void bypass_copies(Graph& graph) {
  std::vector<ValueId> original(graph.types.size());
  std::iota(original.begin(), original.end(), 0);
  const auto redirect = [&](ValueId& id) { id = id == kNoValue ? id : original[id]; };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, redirect);
    if (!node.op || node.type != "Cast") continue;
    const DType dtype = graph.types[node.inputs[0]].dtype;
    if (dtype != DType::kUndefined && dtype == graph.types[node.outputs[0]].dtype) {
      original[node.outputs[0]] = node.inputs[0];
    }
  }
  std::ranges::for_each(graph.outputs, redirect);
}

void remove_dead_code(Graph& graph) {
  std::vector<bool> needed(graph.types.size());
  for (const ValueId id : graph.outputs) needed[id] = true;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](ValueId id) { return id != kNoValue && needed[id]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    for (const ValueId id : node->inputs) {
      if (id != kNoValue) needed[id] = true;
    }
  }
  std::erase_if(graph.nodes, is_dead);
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.types[id].contents.reset();
  }
}

}  // namespace kilter::engine
