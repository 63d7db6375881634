#include "engine/exec/device.h"

namespace kilter::engine {

Executable lower(Graph& graph, const Device& device, int level) {
  Executable executable{.graph = &graph, .shares_views = level >= 1};
  for (Node& node : graph.nodes) {
    with_context([&] { return node.describe(); },
                 [&] {
                   if (!device.takes(node)) fail("the device cannot run it");
                   executable.kernels.push_back(device.lower(graph, node, level));
                   std::vector<Executable>& bodies = executable.bodies.emplace_back();
                   for (Graph& body : node.bodies) bodies.push_back(lower(body, device, level));
                 });
    node.attributes = {};
  }
  return executable;
}

}  // namespace kilter::engine
