#include "kilter/forest_formula.h"

#include <map>

#include "base/elements.h"
#include "base/file.h"
#include "base/floats.h"
#include "base/text.h"
#include "engine/import/import.h"
#include "engine/ops/trees.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace kilter {
namespace {

using engine::Node;
using engine::ValueId;
using Id = ForestFormula::Id;
using Kind = ForestFormula::Term::Kind;
using Columns = std::vector<Id>;

constexpr size_t kMostTerms = 1 << 18;

class Obstacle : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void refuse(const Node& node) {
  throw Obstacle(fmt::format("proofs do not cover its {} node", quote(node.type)));
}

bool is_real(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }

// Follows the graph node by node, and refuses whatever it does not know exactly.
class FormulaReader {
 public:
  // `sum_types` has the type that each tree node is fed in the file, by its last output.
  FormulaReader(const engine::Graph& graph, std::map<ValueId, DType> sum_types)
      : graph_(graph), match_(graph), sum_types_(std::move(sum_types)) {}

  ForestFormula read() && {
    const engine::ValueType* input = graph_.inputs.size() == 1 ? &match_.type(graph_.inputs[0]) : nullptr;
    if (input == nullptr || !input->is_tensor() || !is_real(input->dtype) ||
        match_.rank(graph_.inputs[0]) != 2) {
      throw Obstacle("its input is not one table of float32 or float64");
    }
    formula_.input_type = input->dtype;
    for (const Node& node : graph_.nodes) {
      if (!node.op) refuse(node);
      if (!narrows_input(node)) read_node(node);
    }
    read_outputs();
    return std::move(formula_);
  }

 private:
  bool narrows_input(const Node& node) const {
    return node.type == "Cast" && node.inputs == graph_.inputs &&
           match_.type(node.outputs[0]).dtype == DType::kFloat32;
  }

  void read_node(const Node& node) {
    static const std::map<std::string_view, Kind> kUnary = {
        {"Cast", Kind::kCast}, {"Neg", Kind::kNeg}, {"Abs", Kind::kAbs},        {"Relu", Kind::kRelu},
        {"Exp", Kind::kExp},   {"Log", Kind::kLog}, {"Sigmoid", Kind::kSigmoid}};
    static const std::map<std::string_view, Kind> kBinary = {{"Add", Kind::kAdd},
                                                             {"Sum", Kind::kAdd},
                                                             {"Sub", Kind::kSub},
                                                             {"Mul", Kind::kMul},
                                                             {"Div", Kind::kDiv}};
    if (const auto* trees = dynamic_cast<const engine::TreeOp*>(node.op.get())) {
      read_trees(node, *trees);
      return;
    }
    if (node.outputs.size() != 1 || node.inputs.empty()) refuse(node);
    const ValueId output = node.outputs[0];
    const DType type = match_.type(output).dtype;
    const auto along_columns = [&](int64_t fallback) {
      return std::abs(node.attributes.get<int64_t>("axis", fallback)) == 1;
    };
    if (node.type == "ArgMax" && along_columns(0)) {
      labels_[output] = table(node, node.inputs[0]);
      std::vector<std::string> positions(labels_[output].size());
      for (size_t i = 0; i < positions.size(); ++i) positions[i] = std::to_string(i);
      name_classes(std::move(positions));
      return;
    }
    if (!is_real(type)) refuse(node);
    Columns columns;
    if (const auto unary = kUnary.find(node.type); unary != kUnary.end()) {
      columns = each(unary->second, type, table(node, node.inputs[0]));
    } else if (const auto binary = kBinary.find(node.type); binary != kBinary.end()) {
      columns = operand(node, node.inputs[0]);
      for (const ValueId input : std::span(node.inputs).subspan(1))
        columns = combine(node, binary->second, columns, operand(node, input));
      if (match_.rank(output) != 2) refuse(node);
    } else if (node.type == "Softmax" && along_columns(-1)) {
      columns = softmax(type, table(node, node.inputs[0]));
    } else if (node.type == "Concat" && along_columns(0)) {
      for (const ValueId input : node.inputs)
        std::ranges::copy(each(Kind::kCast, type, table(node, input)), std::back_inserter(columns));
    } else if (node.type == "ai.onnx.ml.ZipMap") {
      columns = table(node, node.inputs[0]);
      name_classes(engine::read_class_labels(node.attributes));
    } else {
      refuse(node);
    }
    tables_[output] = std::move(columns);
  }

  void read_trees(const Node& node, const engine::TreeOp& trees) {
    using OtherClass = engine::TreeHead::OtherClass;
    const Node* maker = match_.maker(node.inputs[0]);
    const bool narrows = maker != nullptr && narrows_input(*maker);
    if (!narrows && node.inputs[0] != graph_.inputs[0]) throw Obstacle("its trees do not read its input");
    const engine::TreeHead& head = trees.head();
    const ValueId output = node.outputs.back();
    const DType sum_type = sum_types_.at(output);
    const DType type = match_.type(output).dtype;
    const auto part = static_cast<Id>(formula_.parts.size());
    formula_.parts.push_back({trees.forest(), narrows});

    Columns columns;
    for (uint32_t target = 0; target < trees.forest()->targets; ++target)
      columns.push_back(
          add({Kind::kTrees, sum_type, part, target, head.base.empty() ? 0 : head.base[target]}));
    columns = each(Kind::kCast, type, columns);
    const auto complement = [&](Id id) { return add({Kind::kSub, type, add({.number = 1}), id}); };
    const bool is_logistic = head.transform == engine::PostTransform::kLogistic;
    if (is_logistic) columns = each(Kind::kSigmoid, type, columns);
    if (head.other_class == OtherClass::kNegation) {
      // sigmoid(-s) = 1 - sigmoid(s)
      columns.insert(columns.begin(),
                     is_logistic ? complement(columns[0]) : add({Kind::kNeg, type, columns[0]}));
    } else if (head.other_class == OtherClass::kComplement) {
      if (head.transform != engine::PostTransform::kNone)
        throw Obstacle("proofs do not cover its post_transform");
      columns.insert(columns.begin(), complement(columns[0]));
    }
    if (head.transform == engine::PostTransform::kSoftmax) {
      columns = softmax(type, columns);
    } else if (!is_logistic && head.transform != engine::PostTransform::kNone) {
      throw Obstacle("proofs do not cover its post_transform");
    }
    if (head.classifies()) {
      name_classes(head.classes);
      labels_[node.outputs[0]] = columns;
    }
    tables_[output] = std::move(columns);
  }

  void read_outputs() {
    for (const ValueId output : graph_.outputs) {
      if (labels_.contains(output)) continue;
      if (!tables_.contains(output) || !formula_.scores.empty())
        throw Obstacle("its outputs are not one table of scores, with or without labels");
      formula_.scores = tables_[output];
    }
    if (formula_.scores.empty() || formula_.parts.empty()) throw Obstacle("it gives no scores of trees");
    const auto uncast = [&](Id id) {
      while (formula_.terms[id].kind == Kind::kCast) id = formula_.terms[id].a;
      return id;
    };
    for (const ValueId output : graph_.outputs) {
      if (labels_.contains(output) &&
          !std::ranges::equal(labels_[output], formula_.scores, {}, uncast, uncast))
        throw Obstacle("its label is not that of its best score");
    }
  }

  Id add(const ForestFormula::Term& term) {
    if (formula_.terms.size() == kMostTerms) throw Obstacle("it computes too much after its trees");
    return formula_.add(term);
  }

  const Columns& table(const Node& node, ValueId id) const {
    const auto found = tables_.find(id);
    if (found == tables_.end()) refuse(node);
    return found->second;
  }

  // A table, or a constant that is the same for every row.
  Columns operand(const Node& node, ValueId id) {
    const Tensor* constant = match_.contents(id);
    if (constant == nullptr) return table(node, id);
    if (constant->size() == 0 || constant->rank() > 2 || (constant->rank() == 2 && constant->shape()[0] != 1))
      refuse(node);
    Columns columns;
    for (const double value : to_vector<double>(*constant)) columns.push_back(add({.number = value}));
    return columns;
  }

  Columns each(Kind kind, DType type, Columns columns) {
    for (Id& id : columns) id = add({kind, type, id});
    return columns;
  }

  Columns combine(const Node& node, Kind kind, const Columns& left, const Columns& right) {
    if (left.size() != right.size() && left.size() != 1 && right.size() != 1) refuse(node);
    const DType type = match_.type(node.outputs[0]).dtype;
    Columns columns(std::max(left.size(), right.size()));
    for (size_t i = 0; i < columns.size(); ++i) {
      const Id a = left[i % left.size()];
      const Id b = right[i % right.size()];
      // onnxmltools copies its probabilities by multiplying them by 1.
      const bool copies =
          kind == Kind::kMul && formula_.terms[b].kind == Kind::kConstant && formula_.terms[b].number == 1;
      columns[i] = add({copies ? Kind::kCast : kind, type, a, b});
    }
    return columns;
  }

  Columns softmax(DType type, const Columns& margins) {
    Columns columns = each(Kind::kCast, type, margins);
    const Id first = columns.at(0);
    for (Id& id : columns)
      id = add(
          {Kind::kSoftmax, type, first, static_cast<Id>(columns.size()), static_cast<double>(id - first)});
    return columns;
  }

  void name_classes(const Tensor& labels) {
    std::vector<std::string> names(labels.size());
    for (int64_t i = 0; i < labels.size(); ++i) names[i] = element_text(labels, i);
    name_classes(std::move(names));
  }

  void name_classes(std::vector<std::string> names) {
    if (!formula_.classes.empty() && formula_.classes != names)
      throw Obstacle("its nodes name the classes in different ways");
    formula_.classes = std::move(names);
  }

  const engine::Graph& graph_;
  engine::Matcher match_;
  std::map<ValueId, DType> sum_types_;
  ForestFormula formula_;
  std::map<ValueId, Columns> tables_;  // [rows, columns]
  std::map<ValueId, Columns> labels_;  // the scores that each picks the best of
};

// The indices, if `id` is Concat(x, Floor(Gather(x, indices))) along the columns of an x that holds float32
// values. That is how XGBoost's category codes are converted.
std::optional<std::vector<int64_t>> floored_columns(const engine::Matcher& match, ValueId id) {
  const auto along_columns = [](const Node* node) {
    return node != nullptr && std::abs(node->attributes.get<int64_t>("axis", 0)) == 1;
  };
  const Node* concat = match.made_by(id, "Concat");
  if (!along_columns(concat) || concat->inputs.size() != 2 || match.rank(id) != 2) return std::nullopt;
  const Node* widening = match.made_by(concat->inputs[0], "Cast");
  if (widening == nullptr || match.type(widening->inputs[0]).dtype != DType::kFloat32) return std::nullopt;
  ValueId picked = concat->inputs[1];
  for (const char* type : {"Cast", "Floor", "Cast"}) {
    const Node* node = match.made_by(picked, type);
    if (node == nullptr || !is_real(match.type(picked).dtype)) return std::nullopt;
    picked = node->inputs[0];
  }
  const Node* gather = match.made_by(picked, "Gather");
  if (!along_columns(gather) || gather->inputs[0] != concat->inputs[0]) return std::nullopt;
  const Tensor* indices = match.contents(gather->inputs[1]);
  return indices == nullptr ? std::nullopt : std::optional(to_vector<int64_t>(*indices));
}

// Makes the trees read x itself. From 0 up to infinity, rounding down is truncating; and no other value
// rounds down into a set of codes.
void bypass_floor(const engine::Matcher& match, const engine::TreeOp& trees, Node& node) {
  const auto columns = floored_columns(match, node.inputs[0]);
  if (!columns) return;
  const Node* widening = match.maker(match.maker(node.inputs[0])->inputs[0]);
  const ValueId source = widening->inputs[0];
  if (match.rank(source) != 2 || !match.type(source).dims->back().known()) return;
  const int64_t width = match.type(source).dims->back().size;
  const auto is_code = [](double member) { return member >= 0 && member < kInfinity; };
  Forest forest = *trees.forest();
  for (size_t at = 0, count = forest.splits.size(); at < count; ++at) {
    Forest::Split split = forest.splits[at];
    const int64_t copy = split.feature - width;
    if (split.reading != Forest::Reading::kPlain) return;
    if (copy < 0) continue;
    if (copy >= std::ssize(*columns) || (*columns)[copy] < 0 || (*columns)[copy] >= width ||
        split.test != Forest::Test::kMember || !std::ranges::all_of(forest.sets[split.set], is_code)) {
      return;
    }
    split.feature = static_cast<uint32_t>((*columns)[copy]);
    split.reading = Forest::Reading::kTruncated;
    const auto next = static_cast<Forest::Child>(forest.splits.size());
    const auto below = [&](double bound, Forest::Child yes, Forest::Child no, bool missing_is_below) {
      return Forest::Split{.threshold = bound,
                           .left = yes,
                           .right = no,
                           .feature = split.feature,
                           .test = Forest::Test::kLess,
                           .missing_left = missing_is_below};
    };
    forest.splits[at] = below(0, split.right, next, false);
    forest.splits.insert(forest.splits.end(), {below(kInfinity, next + 1, split.right, true), split});
  }
  node.inputs[0] = source;
  node.op = std::make_shared<engine::TreeOp>(std::move(forest), trees.head());
}

ForestFormula formula_of(engine::Graph graph) {
  // No higher level, so that no other fusion hides the nodes after the trees.
  engine::optimise(graph, 1);
  std::map<ValueId, DType> sum_types;
  for (const Node& node : graph.nodes) {
    if (dynamic_cast<const engine::TreeOp*>(node.op.get()) == nullptr) continue;
    if (node.outputs.back() == engine::kNoValue) return {.obstacle = "it gives no scores of trees"};
    // ONNX does not say. ONNX Runtime sums in the type that the trees are fed.
    const bool is_wide = graph.types[node.inputs[0]].dtype == DType::kFloat64;
    sum_types[node.outputs.back()] = is_wide ? DType::kFloat64 : DType::kFloat32;
  }
  engine::fuse_tree_inputs(graph);
  // After that pass, which would overwrite the splits' readings.
  const engine::Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (const auto* trees = dynamic_cast<const engine::TreeOp*>(node.op.get()))
      bypass_floor(match, *trees, node);
  }
  engine::remove_dead_code(graph);
  try {
    return FormulaReader(graph, std::move(sum_types)).read();
  } catch (const Obstacle& obstacle) {
    return {.obstacle = obstacle.what()};
  }
}

}  // namespace

ForestFormula read_forest_formula(const std::filesystem::path& path) {
  const InputFile file(path);
  return with_context([&] { return path.string(); },
                      [&] { return formula_of(engine::import_file(file).graph); });
}

}  // namespace kilter
