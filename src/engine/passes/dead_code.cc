#include "engine/ops/registry.h"
#include "engine/passes/captures.h"
#include "engine/passes/passes.h"

namespace kilter::engine {
namespace {

void drop_unread_captures(Node& node) {
  std::vector<std::vector<uint32_t>> readers;
  readers.reserve(node.bodies.size());
  for (const Graph& body : node.bodies) readers.push_back(body.reader_counts());
  filter_captures(node,
                  [&](size_t body, ValueId inner, ValueId /*outer*/) { return readers[body][inner] > 0; });
}

void drop_unread_outputs(Node& node, const std::vector<bool>& needed) {
  const OpDef* def = node.op && node.outputs.size() > 1 ? find_op(node.type, node.opset) : nullptr;
  if (def == nullptr || def->make == nullptr || def->outputs != node.outputs.size()) return;
  for (size_t i = def->required_outputs; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kNoValue && !needed[node.outputs[i]]) node.outputs[i] = kNoValue;
  }
}

}  // namespace

void remove_dead_code(Graph& graph) {
  std::vector<bool> needed(graph.types.size());
  for (const ValueId id : graph.outputs) needed[id] = true;
  // A value whose contents are known needs no node.
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(
        node.outputs, [&](ValueId id) { return id != kNoValue && needed[id] && !graph.types[id].contents; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    drop_unread_captures(*node);
    drop_unread_outputs(*node, needed);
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
