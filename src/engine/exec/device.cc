#include "engine/exec/device.h"

#include <fmt/ranges.h>

#include <set>

namespace kilter::engine {

Executable lower(Graph graph, const Device& device, int level) {
  std::set<std::string> lacking;
  for (const Node& node : graph.nodes) {
    if (!device.takes(node)) lacking.insert(fmt::format("{} (opset {})", node.type, node.opset));
  }
  if (!lacking.empty()) {
    fail("the native engine lacks {}; add @ort to run the model on ONNX Runtime", fmt::join(lacking, ", "));
  }
  Executable executable{std::move(graph)};
  for (Node& node : executable.graph.nodes) {
    executable.kernels.push_back(with_context([&] { return node.describe(); },
                                              [&] { return device.lower(executable.graph, node, level); }));
    // A forest's attributes are a second copy of the model.
    node.attributes = {};
  }
  return executable;
}

}  // namespace kilter::engine
