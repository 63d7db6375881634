#include "engine/ir/graph.h"

#include "base/text.h"

namespace kilter::engine {

std::string Node::describe() const { return fmt::format("node {} ({})", quote(name), type); }

ValueId Graph::add_value(std::string name, ValueType type) {
  names.push_back(std::move(name));
  types.push_back(std::move(type));
  return static_cast<ValueId>(types.size() - 1);
}

std::vector<const Node*> Graph::producers() const {
  std::vector<const Node*> found(types.size(), nullptr);
  for (const Node& node : nodes) {
    for (const ValueId output : node.outputs) found[output] = &node;
  }
  return found;
}

void infer_node(const Node& node, std::vector<ValueType>& types) {
  if (!node.op) return;
  Inference inference{.outputs = std::vector<ValueType>(node.outputs.size())};
  for (const ValueId id : node.inputs) {
    // An input of unknown type comes from an operator that the engine lacks.
    if (id != kNoValue && types[id].dtype == DType::kUndefined) return;
    inference.inputs.push_back(id == kNoValue ? nullptr : &types[id]);
  }
  with_context([&] { return node.describe(); },
               [&] {
                 for (const ValueType* input : inference.inputs) {
                   if (input == nullptr) continue;
                   if (input->dims && input->dims->size() > kMaxRank) {
                     fail("an input has more than {} dimensions", kMaxRank);
                   }
                   if (input->kind != ValueKind::kTensor && node.type != "Identity") {
                     fail("an input is not a tensor");
                   }
                 }
                 node.op->infer(inference);
               });
  for (size_t i = 0; i < node.outputs.size(); ++i) types[node.outputs[i]] = std::move(inference.outputs[i]);
}

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.types.size());
  const auto define = [&](ValueId id) {
    if (defined[id]) fail("the value {} is defined twice", quote(graph.names[id]));
    defined[id] = true;
  };
  const auto use = [&](ValueId id) {
    if (id != kNoValue && !defined[id] && !graph.types[id].contents) {
      fail("the value {} is read before it is defined", quote(graph.names[id]));
    }
  };
  std::ranges::for_each(graph.inputs, define);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, use);
    std::ranges::for_each(node.outputs, define);
  }
  std::ranges::for_each(graph.outputs, use);
}

}  // namespace kilter::engine
