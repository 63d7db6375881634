#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <string_view>

#include "engine/ir/infer.h"
#include "kilter/input_analysis.h"

// Following one input through a graph, to learn what its values must be.
namespace kilter::engine {

// A graph with the types that certain inputs give it.
struct TypedGraph {
  const Graph* graph = nullptr;
  Types types;
  std::vector<const Node*> producers;
  std::map<const Node*, std::vector<TypedGraph>> bodies;
};

// How each element of a value follows from an element x of the input.
struct Trace {
  // In the order in which they are preferred where two meet.
  enum class Kind : uint8_t {
    kPenalty,  // it is far below zero where x is `hiding`, which a softmax turns into nothing
    kLinear,   // scale * x + an offset
    kBinary,   // the same, but only where x is 0 or 1
    kSummand,  // x plus computed values
    kLost,     // integers that depend on x somehow
  };

  double at(double x) const { return scale * x + least_offset; }
  bool is_the_input() const {
    return kind == Kind::kLinear && scale == 1 && least_offset == 0 && most_offset == 0;
  }

  Kind kind = Kind::kLinear;
  double scale = 1;
  double least_offset = 0;
  double most_offset = 0;
  bool has_input_shape = true;
  int hiding = 0;
};

// One input of a node that a trace has reached.
struct Visit {
  bool is(std::initializer_list<std::string_view> types) const {
    return std::ranges::count(types, node.type) > 0;
  }

  // Each is null if that input is absent, or that much is not known of it.
  const ValueType* type(size_t input) const {
    return input < node.inputs.size() && node.inputs[input] != kNoValue ? &graph.types[node.inputs[input]]
                                                                        : nullptr;
  }
  const Dims* dims(size_t input) const {
    const ValueType* found = type(input);
    return found != nullptr && found->dims ? &*found->dims : nullptr;
  }
  const Tensor* contents(size_t input) const {
    const ValueType* found = type(input);
    return found != nullptr && found->contents ? &*found->contents : nullptr;
  }

  // The least and the greatest element of a constant, also one that was spread over an open shape.
  std::optional<std::pair<double, double>> extremes(size_t input) const;
  std::optional<double> scalar(size_t input) const;

  const TypedGraph& graph;
  const Node& node;
  size_t position;
  Trace trace;
};

// Adds what the node needs of the input.
void note_needs(const Visit& visit, InputUse& use);

InputUse trace_input(const TypedGraph& graph, ValueId input);

}  // namespace kilter::engine
