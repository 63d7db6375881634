#pragma once

#include <memory>

#include "convert/tree_model.h"
#include "kilter/forest_formula.h"

namespace kilter {

// What a library computes from its own model. `forest` is the model's, which may have been moved out of it.
// `type` is what the library takes, and sums in.
ForestFormula formula_of(const TreeModel& model, std::shared_ptr<const Forest> forest, DType type);

}  // namespace kilter
