#pragma once

#include "engine/ir/graph.h"

// Applying shape rules and reference operators to what is known before a run.
namespace kilter::engine {

using Types = std::vector<ValueType>;  // by ValueId

// The node's inputs, and its outputs as `types` has them. It points into `types`, and has no bodies.
Inference inference_for(const Node& node, const Types& types);

// Applies the rule, and checks what it gives against the limits.
void apply_rule(const Op& op, Inference& inference);

// Sets the types of the node's outputs, and the contents of small ones that follow from shapes and
// constants. A node with no operator, or with an input of unknown type, is left alone.
void infer_node(const Node& node, Types& types);

// As above, for a node of a body. A body may be invalid for these shapes and never be run with them,
// so a rule that refuses them is given only the element types.
void infer_guarded_node(const Node& node, Types& types);

// Whether every output has its contents, so that the node need not run.
bool is_settled(const Node& node, const Types& types);

// Runs a node whose inputs are all known, and keeps its outputs as their contents. False if it cannot
// be, if it fails, or if an output would be over `max_bytes`.
bool fold_node(const Node& node, Types& types, size_t max_bytes);

// Throws if the shape is over a limit.
void require_allowed(DType dtype, const Dims& dims);

}  // namespace kilter::engine
