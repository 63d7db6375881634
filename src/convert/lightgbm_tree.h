#pragma once

#include "convert/lightgbm_fields.h"
#include "convert/tree_model.h"

namespace kilter {

// LightGBM reads an input of at most this magnitude as 0.
inline constexpr double kLightGbmZeroBand = 1e-35F;

// Appends one `Tree=` block, and a LinearLeaf for each of its leaves. The model has its names and targets.
void add_lightgbm_tree(const LightGbmFields& tree, TreeModel& model);

}  // namespace kilter
