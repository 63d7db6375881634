#include "explain/graph.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace kilter::explain {

std::string Node::title() const { return fmt::format("node {} ({})", quote(name), printable(op)); }

const Node* Graph::producer(const std::string& tensor) const {
  const auto found = producers.find(tensor);
  return found == producers.end() ? nullptr : &nodes[found->second];
}

Cut cut_of(const Graph& graph, const Piece& piece) {
  Cut cut;
  std::set<size_t> nodes;
  std::set<std::string> seen;
  Names waiting;
  const auto compute = [&](const std::string& name) {
    const auto found = graph.producers.find(name);
    if (found == graph.producers.end()) return false;
    const Names& reads = graph.nodes[found->second].reads;
    if (nodes.insert(found->second).second) waiting.insert(waiting.end(), reads.rbegin(), reads.rend());
    return true;
  };
  for (const std::string& name : piece.outputs) {
    if (!compute(name)) waiting.push_back(name);
  }
  while (!waiting.empty()) {
    const std::string name = std::move(waiting.back());
    waiting.pop_back();
    if (!seen.insert(name).second) continue;
    if (piece.given.contains(name)) {
      cut.inputs.push_back(name);
    } else if (graph.constants.contains(name) && !graph.producers.contains(name)) {
      cut.stored.push_back(name);
    } else if (!compute(name)) {
      fail("nothing gives the tensor {}", quote(name));
    }
  }
  cut.nodes.assign(nodes.begin(), nodes.end());
  return cut;
}

std::vector<const Node*> working_nodes(const Graph& graph, const Cut& cut) {
  std::vector<const Node*> nodes;
  for (const size_t index : cut.nodes) {
    const Node& node = graph.nodes[index];
    const auto is_constant = [&](const std::string& name) { return graph.constants.contains(name); };
    if (std::ranges::none_of(node.outputs, is_constant)) nodes.push_back(&node);
  }
  return nodes;
}

Names inner_tensors(const Graph& graph, const Cut& cut) {
  const std::vector<const Node*> nodes = working_nodes(graph, cut);
  std::set<std::string> read;
  for (const Node* node : nodes) read.insert(node->reads.begin(), node->reads.end());
  Names names;
  for (const Node* node : nodes) {
    for (const std::string& name : node->outputs) {
      if (read.contains(name) && !graph.containers.contains(name)) names.push_back(name);
    }
  }
  return names;
}

bool is_widened(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16;
}

bool quantises(const Node& node) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"uantize", "QLinear", "Integer", "NBits", "QGemm"},
      [&](const char* part) { return node.op.find(part) != std::string::npos; });
}

}  // namespace kilter::explain
