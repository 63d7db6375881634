#include "engine/import/node_order.h"

#include <queue>
#include <unordered_set>

#include "base/block_map.h"
#include "base/text.h"

namespace kilter::engine {
namespace {

using Names = std::vector<std::string_view>;

void add_reads(const onnx::NodeProto& node, Names& reads);

void add_captures(const onnx::GraphProto& graph, Names& reads) {
  std::unordered_set<std::string_view> own{""};
  Names inner;
  for (const auto& input : graph.input()) own.insert(input.name());
  for (const auto& tensor : graph.initializer()) own.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) own.insert(tensor.values().name());
  for (const auto& node : graph.node()) {
    own.insert(node.output().begin(), node.output().end());
    add_reads(node, inner);
  }
  for (const auto& output : graph.output()) inner.emplace_back(output.name());
  for (const std::string_view name : inner) {
    if (own.insert(name).second) reads.push_back(name);
  }
}

void add_reads(const onnx::NodeProto& node, Names& reads) {
  for (const std::string& name : node.input()) {
    if (!name.empty()) reads.emplace_back(name);
  }
  for (const auto& attribute : node.attribute()) {
    if (attribute.has_g()) add_captures(attribute.g(), reads);
    for (const auto& graph : attribute.graphs()) add_captures(graph, reads);
  }
}

}  // namespace

std::string name_of(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

std::vector<OrderedNode> order_nodes(const Repeated<onnx::NodeProto>& nodes) {
  BlockMap<std::string_view, int> producers;
  producers.reserve(nodes.size());
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) {
      if (!name.empty() && !producers.emplace(name, i).second)
        fail("the value {} is defined twice", quote(name));
    }
  }
  std::vector<Names> reads(nodes.size());
  std::vector<std::vector<int>> readers(nodes.size());
  std::vector<size_t> waiting_for(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < nodes.size(); ++i) {
    add_reads(nodes[i], reads[i]);
    for (const std::string_view name : reads[i]) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      readers[producer->second].push_back(i);
      ++waiting_for[i];
    }
    if (waiting_for[i] == 0) ready.push(i);
  }
  std::vector<OrderedNode> ordered;
  ordered.reserve(nodes.size());
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    ordered.push_back({&nodes[next], std::move(reads[next])});
    for (const int reader : readers[next]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < nodes.size(); ++i) {
    if (waiting_for[i] == 0) continue;
    fail("the graph has a cycle, at or before node {} ({})", quote(name_of(nodes[i])),
         printable(nodes[i].op_type()));
  }
  return ordered;
}

}  // namespace kilter::engine
