#pragma once

#include <string_view>
#include <vector>

#include "engine/ir/op.h"

namespace kilter::engine {

// Null if the engine lacks the operator at that opset.
const OpDef* find_op(std::string_view domain, std::string_view name, int opset);

// Each family file lists its operators.
std::vector<OpDef> elementwise_ops();
std::vector<OpDef> movement_ops();
std::vector<OpDef> reduction_ops();
std::vector<OpDef> ml_ops();
std::vector<OpDef> tree_ops();

}  // namespace kilter::engine
