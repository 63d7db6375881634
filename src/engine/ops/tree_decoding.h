#pragma once

#include <string_view>
#include <vector>

#include "engine/ir/attributes.h"
#include "kilter/forest.h"

// From the attributes of ONNX's tree operators to a valid Forest.
namespace kilter::engine {

// TreeEnsembleRegressor and TreeEnsembleClassifier, whose votes start with "target" and "class".
Forest decode_node_list(const Attributes& attributes, std::string_view votes, int64_t targets);

// TreeEnsemble.
Forest decode_tree_ensemble(const Attributes& attributes);

// From the float list `name`, or the tensor `name`_as_tensor.
std::vector<double> read_reals(const Attributes& attributes, const std::string& name);

}  // namespace kilter::engine
