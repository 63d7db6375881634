#include "engine/passes/rewriter.h"

#include "engine/ops/exact.h"

namespace kilter::engine {

Rewriter::Rewriter(Graph& graph)
    : Matcher(graph), graph_(&graph), replacements_(graph.types.size(), kNoValue) {}

void Rewriter::walk(Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  // Moving the vector leaves its nodes where the producers point.
  std::vector<Node> given = std::exchange(graph.nodes, {});
  std::vector<Node*> visited;
  visited.reserve(given.size());
  for (Node& next : given) {
    rewriter.pending_.push_back(&next);
    while (!rewriter.pending_.empty()) {
      Node& node = *visited.emplace_back(rewriter.pending_.back());
      rewriter.pending_.pop_back();
      for (ValueId& id : node.inputs) id = rewriter.resolve(id);
      if (!node.op || !rewriter.is_live(node)) continue;
      with_context([&] { return node.describe(); }, [&] { rule(rewriter, node); });
    }
  }
  std::erase_if(visited, [&](const Node* node) { return !rewriter.is_live(*node); });
  graph.nodes.reserve(visited.size());
  for (Node* node : visited) graph.nodes.push_back(std::move(*node));
  for (ValueId& id : graph.outputs) id = rewriter.resolve(id);
}

ValueId Rewriter::resolve(ValueId id) const {
  while (id != kNoValue && replacements_[id] != kNoValue) id = replacements_[id];
  return id;
}

bool Rewriter::is_live(const Node& node) const {
  return std::ranges::any_of(node.outputs,
                             [&](ValueId id) { return id != kNoValue && producers_[id] == &node; });
}

void Rewriter::adopt_new_nodes() {
  producers_.resize(graph_->types.size());
  readers_.resize(graph_->types.size());
  replacements_.resize(graph_->types.size(), kNoValue);
  for (; !graph_->nodes.empty(); graph_->nodes.pop_back()) {
    Node& node = added_.emplace_back(std::move(graph_->nodes.back()));
    pending_.push_back(&node);
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++readers_[resolve(id)];
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) producers_[id] = &node;
    }
  }
}

void Rewriter::replace(ValueId id, ValueId other) {
  if (other >= producers_.size()) graph_->names[other] = graph_->names[id];
  adopt_new_nodes();
  other = resolve(other);
  if (other == id) return;
  replacements_[id] = other;
  readers_[other] += std::exchange(readers_[id], 0);
  retire({id});
}

void Rewriter::drop(const Node& node) {
  std::vector<ValueId> unread;
  unlink(node, unread);
  retire(std::move(unread));
}

void Rewriter::release(ValueId id) {
  if (--readers_[id] == 0) retire({id});
}

void Rewriter::unlink(const Node& node, std::vector<ValueId>& unread) {
  for (const ValueId id : node.outputs) {
    if (id != kNoValue) producers_[id] = nullptr;
  }
  for (const ValueId id : node.inputs) {
    if (id != kNoValue && --readers_[resolve(id)] == 0) unread.push_back(resolve(id));
  }
}

void Rewriter::retire(std::vector<ValueId> unread) {
  const auto is_unread = [&](ValueId id) { return id == kNoValue || readers_[id] == 0; };
  while (!unread.empty()) {
    const ValueId id = unread.back();
    unread.pop_back();
    graph_->types[id].contents.reset();
    const Node* node = producers_[id];
    if (node != nullptr && std::ranges::all_of(node->outputs, is_unread)) unlink(*node, unread);
  }
}

void fuse(Graph& graph, std::initializer_list<Fusion> fusions) {
  Rewriter::walk(graph, [&](Rewriter& rewriter, const Node& node) {
    const ValueId id = node.outputs[0];
    if (id == kNoValue || rewriter.type(id).dtype != DType::kFloat32 || is_exact(node)) return;
    for (const Fusion fusion : fusions) {
      const ValueId other = fusion(rewriter, node);
      if (other == kNoValue) continue;
      rewriter.replace(id, other);
      return;
    }
  });
}

}  // namespace kilter::engine
