#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/ops/op_def.h"

namespace kilter::engine {

// A node that is asked for. It may become several.
struct Request {
  bool has(size_t index) const { return in(index) != kNoValue; }
  ValueId in(size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  bool wants(size_t index) const { return index < wanted.size() && wanted[index]; }

  int opset = 0;
  std::vector<ValueId> inputs;
  Attributes attributes;
  std::vector<bool> wanted;  // for each output that it lists

  // For a node with bodies: reads them, and adds them and what they capture to `node`.
  std::function<void(Node& node)> add_bodies;
};

// Appends nodes to a graph, with their types inferred. The importer, expansions and passes all use it.
// Its operators are those of the newest opset.
class Builder {
 public:
  // New nodes and values get `name`. In a body, pass `guarded`: see infer_guarded_node.
  Builder(Graph& graph, std::string name, bool guarded = false)
      : graph_(&graph), name_(std::move(name)), guarded_(guarded) {}

  // A copy, as adding a value moves the graph's.
  ValueType type(ValueId id) const { return graph_->types[id]; }
  DType dtype(ValueId id) const { return graph_->types[id].dtype; }

  ValueId constant(const Tensor& tensor);
  ValueId scalar(double value, DType dtype);
  ValueId ints(const std::vector<int64_t>& values);  // an int64 vector

  // `type` is spelt as Node::type is. Gives output 0.
  ValueId add(std::string_view type, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> add_all(std::string_view type, std::vector<ValueId> inputs, size_t outputs,
                               Attributes attributes = {});

  // The value itself, if it has that type.
  ValueId cast(ValueId id, DType to);

  // Gives one value for each of the request's outputs, or kNoValue if it is not wanted.
  std::vector<ValueId> apply(const OpDef& def, Request request);

 private:
  void move_attributes(const OpDef& def, Request& request);
  DType widen_inputs(Widen widen, Request& request);
  std::vector<ValueId> append(const OpDef& def, Request request);

  Graph* graph_;
  std::string name_;
  bool guarded_;
};

}  // namespace kilter::engine
