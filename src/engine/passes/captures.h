#pragma once

#include "engine/ir/graph.h"

namespace kilter::engine {

// Asks keeps(body, id in the body, id outside it) of each value that the node's bodies capture, and
// removes those that it refuses.
template <class Keeps>
void filter_captures(Node& node, const Keeps& keeps) {
  if (node.bodies.empty()) return;
  const std::span<const ValueId> own = node.own_inputs();
  std::vector<ValueId> inputs(own.begin(), own.end());
  auto outer = node.inputs.begin() + std::ssize(own);
  for (size_t index = 0; index < node.bodies.size(); ++index) {
    Graph& body = node.bodies[index];
    const size_t first = body.inputs.size() - body.capture_count;
    size_t kept = first;
    for (size_t i = first; i < body.inputs.size(); ++i, ++outer) {
      if (!keeps(index, body.inputs[i], *outer)) continue;
      body.inputs[kept++] = body.inputs[i];
      inputs.push_back(*outer);
    }
    body.inputs.resize(kept);
    body.capture_count = kept - first;
  }
  node.inputs = std::move(inputs);
}

}  // namespace kilter::engine
