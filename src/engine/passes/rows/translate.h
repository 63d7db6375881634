#pragma once

#include "engine/ir/graph.h"
#include "engine/passes/rows/layout.h"
#include "engine/passes/rows/writer.h"

namespace kilter::engine {

// One node on its way into a row program.
struct RowNode {
  using Columns = RowWriter::Columns;

  bool has(size_t index) const { return index < node->inputs.size() && node->inputs[index] != kNoValue; }
  const ValueType& type(size_t index) const { return graph->types[node->inputs[index]]; }
  const ValueType& result() const { return graph->types[node->outputs[0]]; }
  const Attributes& attributes() const { return node->attributes; }

  // Null unless the input is a constant.
  const Tensor* contents(size_t index) const {
    return has(index) && type(index).contents ? &*type(index).contents : nullptr;
  }

  // Whether input 0 is rows of features, and the others are constants.
  bool reads_matrix() const;

  // An input, broadcast to the result. Empty if that would mix rows.
  Columns operand(size_t index) const;

  const Graph* graph;
  const Node* node;
  const Node* index_source;  // what makes input 1, if anything does
  RowWriter* writer;
  std::vector<Columns> inputs;  // empty for constants
};

using RowResults = std::vector<RowWriter::Columns>;
using RowRule = RowResults (*)(const RowNode& node);

// Writes the node, and gives its outputs. It gives none if a row program cannot do just what the node does.
// Inputs that are not constants, and outputs, must each have a RowLayout.
RowResults translate(const RowNode& node);

// The rule for an ai.onnx.ml operator that does arithmetic, or null.
RowRule ml_row_rule(std::string_view type);

RowWriter::Columns cast_columns(RowWriter& writer, const RowWriter::Columns& value, DType from, DType to);

}  // namespace kilter::engine
