#include <numeric>

#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace kilter::engine {
namespace {

bool has_same_dims(const ValueType& a, const ValueType& b) {
  return a.dims && b.dims && std::ranges::equal(*a.dims, *b.dims, same);
}

bool is_reshape(const Matcher& graph, const Node& node) {
  return node.op->traits().view && graph.type(node.inputs[0]).is_tensor() &&
         graph.type(node.inputs[0]).dtype == graph.type(node.outputs[0]).dtype;
}

ValueId past_view(Rewriter& graph, const Node& node) {
  const ValueType& result = graph.type(node.outputs[0]);
  if (has_same_dims(graph.type(node.inputs[0]), result)) return node.inputs[0];
  const Node* inner = graph.maker(node.inputs[0]);
  if (inner == nullptr || !is_reshape(graph, *inner)) return kNoValue;
  const ValueId source = inner->inputs[0];
  if (has_same_dims(graph.type(source), result)) return source;
  // With a size left open, one Reshape would take inputs that the two refuse.
  const std::optional<Shape> shape = result.shape();
  if (!shape || graph.readers(node.inputs[0]) > 1) return kNoValue;
  Builder builder = graph.builder(node);
  return builder.add("Reshape", {source, builder.ints(*shape)}, {{"allowzero", int64_t{1}}});
}

// Absent if it depends on a rank that is unknown. One that no run has checked may be invalid.
std::optional<Shape> permutation_of(const Matcher& graph, const Node& transpose) {
  const std::span<const int64_t> given = transpose.attributes.list<int64_t>("perm");
  const std::optional<size_t> rank = given.empty() ? graph.rank(transpose.inputs[0]) : given.size();
  if (!rank || *rank > kMaxRank) return std::nullopt;
  Shape reversal(*rank);
  std::iota(reversal.rbegin(), reversal.rend(), 0);
  if (given.empty()) return reversal;
  if (!std::ranges::is_permutation(given, reversal)) return std::nullopt;
  return Shape(given.begin(), given.end());
}

ValueId past_transpose(Rewriter& graph, const Node& node) {
  std::optional<Shape> order = permutation_of(graph, node);
  if (!order) return kNoValue;
  if (std::ranges::is_sorted(*order))
    return graph.rank(node.inputs[0]) == order->size() ? node.inputs[0] : kNoValue;
  const Node* inner = graph.made_by(node.inputs[0], "Transpose");
  const std::optional<Shape> first = inner == nullptr ? std::nullopt : permutation_of(graph, *inner);
  if (!first || first->size() != order->size()) return kNoValue;
  for (int64_t& axis : *order) axis = (*first)[axis];
  return graph.builder(node).add("Transpose", {inner->inputs[0]}, {{"perm", *order}});
}

ValueId shortcut(Rewriter& graph, const Node& node) {
  if (node.type == "Transpose") return past_transpose(graph, node);
  if (is_reshape(graph, node)) return past_view(graph, node);
  const ValueType& input = graph.type(node.inputs[0]);
  const ValueType& result = graph.type(node.outputs[0]);
  const bool is_copy = (node.type == "Cast" && input.dtype == result.dtype) ||
                       (node.type == "Concat" && node.inputs.size() == 1) ||
                       ((node.type == "Expand" || node.type == "Tile") && has_same_dims(input, result));
  return is_copy ? node.inputs[0] : kNoValue;
}

}  // namespace

void bypass_copies(Graph& graph) {
  Rewriter::walk(graph, [](Rewriter& rewriter, const Node& node) {
    if (node.inputs.empty() || node.outputs.size() != 1) return;
    if (node.inputs[0] == kNoValue || rewriter.type(node.outputs[0]).dtype == DType::kUndefined) return;
    if (const ValueId other = shortcut(rewriter, node); other != kNoValue)
      rewriter.replace(node.outputs[0], other);
  });
}

}  // namespace kilter::engine
