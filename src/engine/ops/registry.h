#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/ops/op_def.h"

namespace kilter::engine {

// As Node::type spells it: with its domain in front, unless that is the default one.
std::string type_name(std::string_view domain, std::string_view name);

// A later opset may change what an operator means. 0 for a domain that the engine does not know.
int newest_opset(std::string_view domain);

// Null if the table has no row for the operator at that opset.
const OpDef* find_op(std::string_view type, int opset);

// The row for the newest opset. It throws if there is none.
const OpDef& newest_op(std::string_view type);

// Every row, in the order of type and opset.
std::span<const OpDef> all_ops();

// The rows of each family: src/engine/ops/families/NAME.cc defines `std::vector<OpDef> NAME_ops()`,
// and the build lists them all here.
std::vector<std::vector<OpDef>> op_families();

}  // namespace kilter::engine
