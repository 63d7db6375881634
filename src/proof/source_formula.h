#pragma once

#include <memory>

#include "convert/tree_model.h"
#include "kilter/forest_formula.h"

namespace kilter {

// What a library computes from its own model. `forest` is forest_on_input(model); the model's own is not
// read. `type` is what the library takes, and sums in.
ForestFormula formula_of(const TreeModel& model, std::shared_ptr<const Forest> forest, DType type);

}  // namespace kilter
