#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/ir/graph.h"

namespace kilter::engine {

// How a value was made, written as a formula. A Pattern that appears twice stands for one value.
//
//   const Pattern x = any();
//   const Pattern swish = x * op("Sigmoid", {x});
//   if (const auto match = graph.find(swish, id)) use((*match)[x]);
class Pattern {
 public:
  enum class Kind : uint8_t { kAny, kConstant, kScalar, kOp, kEither };

  struct Term {
    Kind kind;
    std::vector<Pattern> parts;  // an operator's inputs, or the alternatives
    std::string_view type;
    std::optional<double> number;
  };

  explicit Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

  // A scalar() that is this number, as nearly as a float32 can be.
  Pattern(double number)  // NOLINT(google-explicit-constructor): formulas hold numbers
      : Pattern(Term{.kind = Kind::kScalar, .number = number}) {}

  const Term& term() const { return *term_; }

 private:
  std::shared_ptr<const Term> term_;
};

inline Pattern any() { return Pattern({.kind = Pattern::Kind::kAny}); }
inline Pattern constant() { return Pattern({.kind = Pattern::Kind::kConstant}); }

// A constant of one element, which adds no axes to the operand beside it.
inline Pattern scalar() { return Pattern({.kind = Pattern::Kind::kScalar}); }

// Output 0 of a node whose first inputs are these. Add and Mul match in either order.
inline Pattern op(std::string_view type, std::vector<Pattern> inputs = {}) {
  return Pattern({Pattern::Kind::kOp, std::move(inputs), type});
}

inline Pattern either(std::vector<Pattern> choices) {
  return Pattern({Pattern::Kind::kEither, std::move(choices)});
}

inline Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return op("Sub", {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return op("Mul", {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return op("Div", {a, b}); }

// The values that the parts of a pattern stood for.
class Match {
 public:
  // kNoValue for a part of an alternative that was not taken.
  ValueId operator[](const Pattern& part) const;
  const Node& node(const Pattern& part) const { return *find(part)->maker; }

 private:
  friend class Matcher;

  struct Binding {
    const Pattern::Term* term;
    ValueId id;
    const Node* maker;
  };

  const Binding* find(const Pattern& part) const;

  std::vector<Binding> bindings_;
};

// Questions that passes ask about a graph, each in constant time. Valid until the graph's nodes move.
class Matcher {
 public:
  explicit Matcher(const Graph& graph)
      : producers_(graph.producers()), readers_(graph.reader_counts()), types_(&graph.types) {}

  // Adding a value to the graph moves what these two point to.
  const ValueType& type(ValueId id) const { return (*types_)[id]; }
  const Tensor* contents(ValueId id) const {
    return id != kNoValue && type(id).contents ? &*type(id).contents : nullptr;
  }

  std::optional<size_t> rank(ValueId id) const {
    return type(id).dims ? std::optional(type(id).dims->size()) : std::nullopt;
  }

  // Node inputs and graph outputs.
  uint32_t readers(ValueId id) const { return readers_[id]; }

  // The node that makes `id`, if the engine knows it.
  const Node* maker(ValueId id) const {
    return producers_[id] != nullptr && producers_[id]->op ? producers_[id] : nullptr;
  }

  const Node* made_by(ValueId id, std::string_view node_type) const {
    const Node* node = maker(id);
    return node != nullptr && node->type == node_type ? node : nullptr;
  }

  // The value of a constant with one element, of float32, float64, int32 or int64.
  std::optional<double> scalar(ValueId id) const;

  // It finds only a match that `id` sums up: nothing outside it reads its other results, so that
  // replacing `id` makes all its nodes dead.
  std::optional<Match> find(const Pattern& pattern, ValueId id) const;

 protected:
  std::vector<const Node*> producers_;
  std::vector<uint32_t> readers_;

 private:
  struct Goal;

  bool solve(const Goal* goal, Match& match) const;
  bool solve_term(const Goal& goal, Match& match) const;
  bool solve_inputs(const Goal& goal, const Node& node, bool swapped, Match& match) const;
  bool is_closed(const Match& match) const;

  const std::vector<ValueType>* types_;
};

}  // namespace kilter::engine
