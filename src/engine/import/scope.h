#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "base/block_map.h"
#include "engine/import/functions.h"
#include "engine/import/import.h"
#include "engine/import/region.h"
#include "engine/ops/builder.h"

namespace kilter::engine {

// What all the graphs and functions of one model share while it is read.
struct Reading {
  const onnx::ModelProto& proto;
  LocalFunctions functions;
  TensorReader tensors;
  const Fallback* fallback;
  Model model;
  size_t node_count = 0;
};

// Not an Error, so that its message is not put behind the name of every node on the way.
struct TooDeep : std::exception {};

// The names of one graph, or of one call of a function. It adds their nodes to a Graph.
class Scope {
 public:
  // The model's own graph.
  Scope(Reading& reading, Graph& graph, const Opsets& opsets)
      : reading_(&reading), graph_(&graph), opsets_(&opsets) {}

  // The names must outlive the scope.
  ValueId define(std::string_view name, ValueType type);
  void define_constant(std::string_view name, const Tensor& tensor);
  bool defines(std::string_view name) const { return ids_->contains(name); }

  // Gives the values of `outputs`.
  std::vector<ValueId> add_nodes(const Repeated<onnx::NodeProto>& nodes,
                                 std::span<const std::string_view> outputs);

 private:
  using Ids = BlockMap<std::string_view, ValueId>;
  using ReadCounts = std::unordered_map<std::string_view, size_t>;

  Scope nested(Graph& graph, const Opsets& opsets) const;
  void bind(std::string_view name, ValueId id);
  ValueId find(std::string_view name);

  int opset_of(const onnx::NodeProto& proto) const;
  bool knows(const onnx::NodeProto& proto) const;
  void add_node(const onnx::NodeProto& proto);
  std::vector<ValueId> add_operator(const onnx::NodeProto& proto, std::vector<ValueId> inputs);
  std::vector<ValueId> add_call(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                                const std::vector<ValueId>& inputs, bool counted);
  std::vector<ValueId> add_untyped(const onnx::NodeProto& proto, std::vector<ValueId> inputs);
  void add_body(const onnx::GraphProto& proto, const std::vector<ValueType>& input_types, Node& node);

  void add_lacking(const OrderedNode& node, std::string reason, Region& region);
  void add_region(Region& region, const ReadCounts& read_counts);

  Reading* reading_;
  Graph* graph_;
  const Opsets* opsets_;
  int depth_ = 0;
  bool in_body_ = false;
  bool counted_ = true;     // false inside a body that the standard gave, which is not in the file
  std::string prefix_;      // of the names of a function's nodes
  Scope* outer_ = nullptr;  // of a body
  std::vector<ValueId> captured_;
  std::unique_ptr<Ids> ids_ = std::make_unique<Ids>();  // a scope can move, and the map cannot
};

std::vector<std::string_view> names_of(const Repeated<onnx::ValueInfoProto>& values);

}  // namespace kilter::engine
