#pragma once

#include <deque>
#include <functional>

#include "engine/ops/builder.h"
#include "engine/passes/matcher.h"

namespace kilter::engine {

// One walk over a graph's nodes, in linear time, in which a rule may say a value in another way.
// What a change leaves unread is dropped at once, so counts of readers are always right, and a
// constant's memory goes with its last reader.
class Rewriter : public Matcher {
 public:
  using Rule = std::function<void(Rewriter& graph, Node& node)>;

  // Shows the rule each node that has an Op, in order. Nodes that the rule adds come next.
  static void walk(Graph& graph, const Rule& rule);

  // What it adds counts once replace() is called.
  Builder builder(const Node& replaced) { return {*graph_, replaced.name, true}; }

  // Everything that reads `id`, outputs of the graph included, reads `other` instead.
  void replace(ValueId id, ValueId other);

  // For a node whose outputs have become constants.
  void drop(const Node& node);

  // For an input that the rule took from its node.
  void release(ValueId id);

 private:
  explicit Rewriter(Graph& graph);

  ValueId resolve(ValueId id) const;
  bool is_live(const Node& node) const;
  void adopt_new_nodes();
  void unlink(const Node& node, std::vector<ValueId>& unread);
  void retire(std::vector<ValueId> unread);

  Graph* graph_;  // its `nodes` are those that the builder has just added
  std::deque<Node> added_;
  std::vector<Node*> pending_;  // the next is the last
  std::vector<ValueId> replacements_;
};

// Gives a value to put in place of the node's output 0, or kNoValue.
using Fusion = ValueId (*)(Rewriter& graph, const Node& node);

// A walk for rules that change how float32 results are rounded, or might: it passes over exact nodes.
void fuse(Graph& graph, std::initializer_list<Fusion> fusions);

}  // namespace kilter::engine
