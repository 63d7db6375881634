#include "engine/passes/matcher.h"

#include <cmath>

#include "engine/ops/shapes.h"

namespace kilter::engine {

using Kind = Pattern::Kind;

const Match::Binding* Match::find(const Pattern& part) const {
  const auto found = std::ranges::find(bindings_, &part.term(), &Binding::term);
  return found == bindings_.end() ? nullptr : &*found;
}

ValueId Match::operator[](const Pattern& part) const {
  const Binding* binding = find(part);
  return binding == nullptr ? kNoValue : binding->id;
}

// What is left to match, as a list on the stack, so that a choice can be undone when a later goal fails.
struct Matcher::Goal {
  const Pattern* pattern;
  ValueId id;
  const Goal* next;
};

std::optional<double> Matcher::scalar(ValueId id) const {
  const Tensor* tensor = contents(id);
  if (tensor == nullptr || tensor->size() != 1 || !Numbers::has(tensor->dtype())) return std::nullopt;
  return to_vector<double>(*tensor)[0];
}

std::optional<Match> Matcher::find(const Pattern& pattern, ValueId id) const {
  Match match;
  const Goal goal{&pattern, id, nullptr};
  return solve(&goal, match) ? std::optional(std::move(match)) : std::nullopt;
}

bool Matcher::solve(const Goal* goal, Match& match) const {
  if (goal == nullptr) return is_closed(match);
  if (goal->id == kNoValue) return false;
  if (const auto* bound = match.find(*goal->pattern))
    return bound->id == goal->id && solve(goal->next, match);
  match.bindings_.push_back({&goal->pattern->term(), goal->id, maker(goal->id)});
  if (solve_term(*goal, match)) return true;
  match.bindings_.pop_back();
  return false;
}

bool Matcher::solve_term(const Goal& goal, Match& match) const {
  const Pattern::Term& term = goal.pattern->term();
  switch (term.kind) {
    case Kind::kAny: return solve(goal.next, match);
    case Kind::kConstant: return contents(goal.id) != nullptr && solve(goal.next, match);
    case Kind::kScalar: {
      constexpr double kTolerance = 0x1p-23;
      const std::optional<double> found = scalar(goal.id);
      return found &&
             (!term.number || std::abs(*found - *term.number) <= kTolerance * std::abs(*term.number)) &&
             solve(goal.next, match);
    }
    case Kind::kEither:
      return std::ranges::any_of(term.parts, [&](const Pattern& choice) {
        const Goal chosen{&choice, goal.id, goal.next};
        return solve(&chosen, match);
      });
    case Kind::kOp: break;
  }
  const Node* node = made_by(goal.id, term.type);
  if (node == nullptr || node->outputs[0] != goal.id || node->inputs.size() < term.parts.size()) return false;
  const bool commutes = term.parts.size() == 2 && (term.type == "Add" || term.type == "Mul");
  return solve_inputs(goal, *node, false, match) || (commutes && solve_inputs(goal, *node, true, match));
}

bool Matcher::solve_inputs(const Goal& goal, const Node& node, bool swapped, Match& match) const {
  const std::vector<Pattern>& parts = goal.pattern->term().parts;
  std::vector<Goal> goals(parts.size());
  const Goal* next = goal.next;
  for (size_t i = parts.size(); i-- > 0;) {
    const size_t input = swapped ? 1 - i : i;
    if (parts[i].term().kind == Kind::kScalar && parts.size() == 2 &&
        contents(node.inputs[input]) != nullptr) {
      const ValueId other = node.inputs[1 - input];
      if (other == kNoValue || rank(node.inputs[input]) > rank(other).value_or(0)) return false;
    }
    goals[i] = {&parts[i], node.inputs[input], next};
    next = &goals[i];
  }
  return solve(next, match);
}

bool Matcher::is_closed(const Match& match) const {
  std::vector<const Node*> nodes;
  for (const Match::Binding& binding : match.bindings_) {
    if (binding.term->kind == Kind::kOp && std::ranges::count(nodes, binding.maker) == 0) {
      nodes.push_back(binding.maker);
    }
  }
  const auto is_read_outside = [&](ValueId id) {
    if (id == kNoValue || id == match.bindings_.front().id) return false;
    size_t inside = 0;
    for (const Node* node : nodes) inside += std::ranges::count(node->inputs, id);
    return readers(id) > inside;
  };
  return std::ranges::none_of(
      nodes, [&](const Node* node) { return std::ranges::any_of(node->outputs, is_read_outside); });
}

}  // namespace kilter::engine
