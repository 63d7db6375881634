#include "convert/linear_leaves.h"

#include <algorithm>

namespace kilter {

Forest with_leaf_ids(Forest forest) {
  forest.targets = static_cast<uint32_t>(forest.roots.size());
  for (uint32_t tree = 0; tree < forest.targets; ++tree) {
    for (std::vector<Forest::Child> open = {forest.roots[tree]}; !open.empty();) {
      const Forest::Child at = open.back();
      open.pop_back();
      if (Forest::is_leaf(at)) {
        forest.votes[Forest::leaf_index(at)] = {tree, static_cast<double>(Forest::leaf_index(at))};
      } else {
        open.insert(open.end(), {forest.splits[at].left, forest.splits[at].right});
      }
    }
  }
  return forest;
}

std::string add_linear_leaves(GraphBuilder& graph, const TreeModel& model, const std::string& input,
                              const std::string& leaf_ids) {
  // Tables by leaf, padded to the most terms that any leaf has.
  const auto leaves = std::ssize(model.linear_leaves);
  int64_t width = 1;
  for (const LinearLeaf& leaf : model.linear_leaves) width = std::max<int64_t>(width, std::ssize(leaf.terms));
  Tensor features(DType::kInt64, {leaves, width});
  Tensor coefficients(DType::kFloat64, {leaves, width});
  Tensor used(DType::kBool, {leaves, width});
  std::vector<double> constants, fallbacks;
  for (int64_t leaf = 0; leaf < leaves; ++leaf) {
    constants.push_back(model.linear_leaves[leaf].constant);
    fallbacks.push_back(model.forest.votes[leaf].weight);
    for (int64_t at = leaf * width; const LinearLeaf::Term& term : model.linear_leaves[leaf].terms) {
      features.data<int64_t>()[at] = term.feature;
      coefficients.data<double>()[at] = term.coefficient;
      used.data<bool>()[at++] = true;
    }
  }

  const std::string ids = graph.cast(leaf_ids, DType::kInt64);
  const auto look_up = [&](const Tensor& table) {
    return graph.node("Gather", {graph.constant(table), ids});
  };
  const auto reshape = [&](const std::string& value, const Shape& shape) {
    return graph.node("Reshape", {value, graph.constant(Tensor::of(shape))});
  };
  const auto sum = [&](const std::string& value, int64_t axis) {
    return graph.node("ReduceSum", {value}, {{"axes", std::vector{axis}}, {"keepdims", 0}});
  };
  const auto trees = std::ssize(model.forest.roots);
  const std::string columns = reshape(look_up(features), {-1, trees * width});
  const std::string picked =
      reshape(graph.node("GatherElements", {input, columns}, {{"axis", 1}}), {-1, trees, width});
  // Padding must read 0: a zero coefficient would not silence a NaN or an infinity.
  const std::string values = graph.node("Where", {look_up(used), picked, graph.scalar(0, DType::kFloat64)});
  const std::string products = graph.node("Mul", {values, look_up(coefficients)});
  const std::string linear = graph.node("Add", {sum(products, 2), look_up(Tensor::of(constants))});
  // Of magnitudes, so that opposite infinities do not pass for a missing value.
  const std::string missing = graph.node("IsNaN", {sum(graph.node("Abs", {values}), 2)});
  const std::string outputs = graph.node("Where", {missing, look_up(Tensor::of(fallbacks)), linear});
  const int64_t targets = model.forest.targets;
  return sum(reshape(outputs, {-1, trees / targets, targets}), 1);
}

}  // namespace kilter
