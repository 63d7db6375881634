#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "engine/ir/op.h"

namespace kilter::engine {

using ValueId = uint32_t;
inline constexpr ValueId kNoValue = std::numeric_limits<ValueId>::max();

struct Graph;

struct Node {
  // "node 'name' (Type)"
  std::string describe() const;

  // The inputs that the operator sees. After them come the values that each body captures, in turn.
  std::span<const ValueId> own_inputs() const;
  std::span<const ValueId> captures(size_t body) const;

  std::string name;
  std::string type;  // with its domain in front, unless that is the default one
  int opset = 0;
  std::vector<ValueId> inputs;   // kNoValue for an absent optional one
  std::vector<ValueId> outputs;  // likewise
  Attributes attributes;
  std::vector<Graph> bodies;
  std::shared_ptr<const Op> op;  // null if the engine lacks this operator
};

// The engine's only IR. Each value is an input, a constant or the output of one node, and a node
// comes after those that it reads. A body has ids of its own, and reads no others.
struct Graph {
  ValueId add_value(std::string name, ValueType type = {});

  // For each value, the node that makes it, or null. Valid until `nodes` changes.
  std::vector<const Node*> producers() const;

  // For each value, how many node inputs and graph outputs read it.
  std::vector<uint32_t> reader_counts() const;

  std::vector<std::string> names;  // by ValueId
  std::vector<ValueType> types;    // by ValueId
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  size_t capture_count = 0;  // the last inputs of a body are values of the graph around it
};

// Throws if the graph, or a body in it, breaks the rules above.
void verify(const Graph& graph);

}  // namespace kilter::engine
