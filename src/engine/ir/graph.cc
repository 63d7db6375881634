#include "engine/ir/graph.h"

#include "base/text.h"

namespace kilter::engine {
namespace {

size_t captured_from(const std::vector<Graph>& bodies, size_t first) {
  size_t count = 0;
  for (size_t i = first; i < bodies.size(); ++i) count += bodies[i].capture_count;
  return count;
}

void verify_bodies(const Graph& graph, const Node& node) {
  if (captured_from(node.bodies, 0) > node.inputs.size()) fail("{} lacks captured values", node.describe());
  for (size_t i = 0; i < node.bodies.size(); ++i) {
    const Graph& body = node.bodies[i];
    verify(body);
    const auto alike = [&](ValueId outer, ValueId inner) {
      return outer != kNoValue && graph.types[outer].dtype == body.types[inner].dtype;
    };
    if (body.capture_count > body.inputs.size() ||
        !std::ranges::equal(node.captures(i), std::span(body.inputs).last(body.capture_count), alike)) {
      fail("{} gives a body other values than it captures", node.describe());
    }
  }
}

}  // namespace

std::string Node::describe() const { return fmt::format("node {} ({})", quote(name), printable(type)); }

std::span<const ValueId> Node::own_inputs() const {
  return std::span(inputs).first(inputs.size() - captured_from(bodies, 0));
}

std::span<const ValueId> Node::captures(size_t body) const {
  return std::span(inputs).last(captured_from(bodies, body)).first(bodies[body].capture_count);
}

ValueId Graph::add_value(std::string name, ValueType type) {
  names.push_back(std::move(name));
  types.push_back(std::move(type));
  return static_cast<ValueId>(types.size() - 1);
}

std::vector<const Node*> Graph::producers() const {
  std::vector<const Node*> found(types.size(), nullptr);
  for (const Node& node : nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) found[id] = &node;
    }
  }
  return found;
}

std::vector<uint32_t> Graph::reader_counts() const {
  std::vector<uint32_t> readers(types.size());
  for (const ValueId id : outputs) ++readers[id];
  for (const Node& node : nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++readers[id];
    }
  }
  return readers;
}

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.types.size());
  const auto define = [&](ValueId id) {
    if (id == kNoValue) return;
    if (defined.at(id)) fail("the value {} is defined twice", quote(graph.names[id]));
    defined[id] = true;
  };
  const auto use = [&](ValueId id) {
    if (id != kNoValue && !defined.at(id) && !graph.types[id].contents) {
      fail("the value {} is read before it is defined", quote(graph.names[id]));
    }
  };
  std::ranges::for_each(graph.inputs, define);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, use);
    std::ranges::for_each(node.outputs, define);
    verify_bodies(graph, node);
  }
  std::ranges::for_each(graph.outputs, use);
}

}  // namespace kilter::engine
