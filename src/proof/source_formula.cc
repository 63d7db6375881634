#include "proof/source_formula.h"

namespace kilter {

ForestFormula formula_of(const TreeModel& model, std::shared_ptr<const Forest> forest, DType type) {
  using Id = ForestFormula::Id;
  using Kind = ForestFormula::Term::Kind;
  if (!model.linear_leaves.empty()) return {.obstacle = "proofs do not cover linear leaves"};
  if (model.link == Link::kStep) return {.obstacle = "proofs do not cover a link that is a step"};
  const uint32_t targets = forest->targets;
  ForestFormula formula{.input_type = type, .parts = {{std::move(forest), model.narrows_input}}};
  const auto apply = [&](Kind kind, Id a, Id b = 0) { return formula.add({kind, type, a, b}); };

  std::vector<Id> margins;
  for (uint32_t target = 0; target < targets; ++target) {
    Id margin = formula.add({Kind::kTrees, type, 0, target, model.base.empty() ? 0 : model.base[target]});
    if (model.scale != 1) {
      // A library divides and then multiplies, where `scale` is the two in one, rounded.
      margin = apply(Kind::kCast,
                     apply(Kind::kCast, apply(Kind::kMul, margin, formula.add({.number = model.scale}))));
    }
    margins.push_back(margin);
  }
  // A softmax reads terms that lie side by side.
  for (Id& margin : margins) margin = apply(Kind::kCast, margin);

  const auto linked = [&](Id margin) {
    switch (model.link) {
      case Link::kIdentity:
      case Link::kStep: break;
      case Link::kSignedSquare: return apply(Kind::kMul, margin, apply(Kind::kAbs, margin));
      case Link::kExp: return apply(Kind::kExp, margin);
      case Link::kSigmoid: return apply(Kind::kSigmoid, margin);
      case Link::kSoftmax:
        return formula.add(
            {Kind::kSoftmax, type, margins[0], targets, static_cast<double>(margin - margins[0])});
      case Link::kSoftplus: {
        const Id decay = apply(Kind::kExp, apply(Kind::kNeg, apply(Kind::kAbs, margin)));
        const Id rest = apply(Kind::kLog, apply(Kind::kAdd, decay, formula.add({.number = 1})));
        return apply(Kind::kAdd, apply(Kind::kRelu, margin), rest);
      }
    }
    return margin;
  };
  for (const Id margin : margins) formula.scores.push_back(linked(margin));
  return formula;
}

}  // namespace kilter
