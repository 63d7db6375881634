#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/ir/graph.h"

namespace kilter::engine {

// Questions that fusions ask about how a value was made. Valid until the graph's nodes move.
class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(&graph), producers_(graph.producers()) {}

  const ValueType& type(ValueId id) const { return graph_->types[id]; }

  // The node that makes `id`, if the engine knows it and it is of that type.
  const Node* made_by(ValueId id, std::string_view node_type) const {
    const Node* node = producers_[id];
    return node != nullptr && node->op && node->type == node_type ? node : nullptr;
  }

  // The value of a float constant with one element.
  std::optional<double> scalar(ValueId id) const {
    const std::optional<Tensor>& contents = type(id).contents;
    if (!contents || contents->size() != 1) return std::nullopt;
    if (contents->dtype() == DType::kFloat32) return *contents->data<float>();
    if (contents->dtype() == DType::kFloat64) return *contents->data<double>();
    return std::nullopt;
  }

 private:
  const Graph* graph_;
  std::vector<const Node*> producers_;
};

}  // namespace kilter::engine
