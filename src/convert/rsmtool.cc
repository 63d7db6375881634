#include "convert/rsmtool.h"

#include <algorithm>
#include <utility>

namespace kilter {
namespace {

using Curve = Transform::Curve;
using Feature = RsmtoolModel::Feature;

// The first with Round, and with Min and Max for float64 on ONNX Runtime.
constexpr int kOpset = 12;

class ScoringGraph {
 public:
  ScoringGraph(const RsmtoolModel& model, GraphBuilder& graph) : model_(model), graph_(graph) {}

  std::string clipped(const std::string& input) {
    if (std::ranges::none_of(model_.features, [](const Feature& one) { return one.rule.clips; }))
      return input;
    const std::string raised = by_feature("Max", input, [](const Feature& one) { return one.rule.low(); });
    return by_feature("Min", raised, [](const Feature& one) { return one.rule.high(); });
  }

  // Each curve is applied to every column, and kept for those that ask for it.
  std::string transformed(std::string values) {
    const auto shift = [](const Feature& one) { return one.rule.transform.shift; };
    if (std::ranges::any_of(model_.features, shift)) values = by_feature("Add", values, shift);
    std::string result = values;
    for (const auto& [curve, op] :
         {std::pair(Curve::kRoot, "Sqrt"), {Curve::kLog, "Log"}, {Curve::kReciprocal, "Reciprocal"}}) {
      const Tensor wanted =
          row_of<bool>([&](const Feature& one) { return one.rule.transform.curve == curve; });
      if (std::ranges::count(wanted.values<bool>(), true) == 0) continue;
      result = graph_.node("Where", {graph_.constant(wanted), graph_.node(op, {values}), result});
    }
    return result;
  }

  // For each row 0, or NaN if it is excluded: x - x is NaN unless x is finite. Adding it to each score
  // does not depend on what a runtime's Min, Max or trees make of NaN.
  std::string exclusions(const std::string& input, const std::string& transformed) {
    std::string marks = graph_.node("Sub", {input, input});
    if (std::ranges::any_of(model_.features,
                            [](const Feature& one) { return one.rule.transform.curve != Curve::kLine; })) {
      marks = graph_.node("Add", {marks, graph_.node("Sub", {transformed, transformed})});
    }
    return graph_.node("ReduceSum", {marks}, {{"axes", std::vector<int64_t>{1}}, {"keepdims", int64_t{0}}});
  }

  std::string standardised(std::string values) {
    if (model_.standardises) {
      values = by_feature("Sub", values, &Feature::transformed_mean);
      values = by_feature("Div", values, &Feature::transformed_sd);
    }
    const bool flips = std::ranges::any_of(model_.features, [](const Feature& one) { return one.sign != 1; });
    return flips ? by_feature("Mul", values, &Feature::sign) : values;
  }

  std::string scaled(const std::string& raw) {
    const RsmtoolModel::Calibration& to = model_.calibration;
    const std::string standard = with("Div", with("Sub", raw, to.prediction_mean), to.prediction_sd);
    return with("Add", with("Mul", standard, to.human_sd), to.human_mean);
  }

  std::string trimmed(const std::string& score) {
    return with("Min", with("Max", score, model_.trim.low()), model_.trim.high());
  }

 private:
  template <class T, class Part>
  Tensor row_of(const Part& part) const {
    Tensor row(kDTypeOf<T>, {std::ssize(model_.features)});
    std::ranges::transform(model_.features, row.data<T>(), std::identity{}, part);
    return row;
  }

  template <class Part>
  std::string by_feature(const char* op, const std::string& values, const Part& part) {
    return graph_.node(op, {values, graph_.constant(row_of<double>(part))});
  }

  std::string with(const char* op, const std::string& score, double number) {
    return graph_.node(op, {score, graph_.scalar(number, DType::kFloat64)});
  }

  const RsmtoolModel& model_;
  GraphBuilder& graph_;
};

}  // namespace

std::vector<std::string> RsmtoolModel::feature_names() const {
  std::vector<std::string> names(features.size());
  std::ranges::transform(features, names.begin(), &Feature::name);
  return names;
}

Learner linear_learner(const std::vector<double>& coefficients, double intercept) {
  return [weights = Tensor::of(coefficients), intercept](GraphBuilder& graph, const std::string& features) {
    const std::string sum = graph.node("MatMul", {features, graph.constant(weights)});
    return graph.node("Add", {sum, graph.scalar(intercept, DType::kFloat64)});
  };
}

std::string to_onnx(const RsmtoolModel& model, const Learner& learner, DType input_type) {
  GraphBuilder graph("RSMTool");
  graph.require_opset(kOpset);
  ScoringGraph steps(model, graph);
  const bool narrow = input_type != DType::kFloat64;
  std::string input = graph.input("input", input_type, {std::ssize(model.features)});
  if (narrow) input = graph.cast(input, DType::kFloat64);

  const std::string transformed = steps.transformed(steps.clipped(input));
  const std::string exclusions = steps.exclusions(input, transformed);
  const std::string raw = graph.node("Add", {learner(graph, steps.standardised(transformed)), exclusions});
  std::vector<std::pair<std::string, std::string>> scores = {{"raw", raw}, {"scale", steps.scaled(raw)}};
  for (size_t i = 0; i < 2; ++i) {
    const auto [name, score] = scores[i];
    const std::string trimmed = graph.node("Add", {steps.trimmed(score), exclusions});
    scores.emplace_back(name + "_trim", trimmed);
    scores.emplace_back(name + "_trim_round", graph.node("Round", {trimmed}));
  }
  for (const auto& [name, score] : scores)
    graph.output(narrow ? graph.cast(score, input_type) : score, name, input_type, {});
  return graph.finish(rsmtool_metadata(model, input_type));
}

}  // namespace kilter
