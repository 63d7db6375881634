#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/ir/op.h"

namespace kilter::engine {

using ValueId = uint32_t;
inline constexpr ValueId kNoValue = std::numeric_limits<ValueId>::max();

struct Node {
  // "node 'name' (Type)"
  std::string describe() const;

  std::string name;
  std::string type;  // with its domain in front, unless that is the default one
  int opset = 0;
  std::vector<ValueId> inputs;  // kNoValue for an absent optional one
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::shared_ptr<const Op> op;  // null if the engine lacks this operator
};

// The engine's only IR. Each value is an input, a constant or the output of one node, and a node
// comes after those that it reads.
struct Graph {
  ValueId add_value(std::string name, ValueType type = {});

  // For each value, the node that makes it, or null. Valid until `nodes` changes.
  std::vector<const Node*> producers() const;

  std::vector<std::string> names;  // by ValueId
  std::vector<ValueType> types;    // by ValueId
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

// Applies the node's shape rule to `types`, which are by ValueId.
void infer_node(const Node& node, std::vector<ValueType>& types);

// Throws if the graph breaks the rules above.
void verify(const Graph& graph);

}  // namespace kilter::engine
