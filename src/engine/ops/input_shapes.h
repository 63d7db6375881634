#pragma once

#include "engine/ir/op.h"

// Checks of an input against the shape that other inputs ask of it. Only numbers can disagree, and both
// are silent if the input is absent or its rank unknown.
namespace kilter::engine {

void require_dims(const Inference& node, size_t index, const Dims& expected);

// In one direction: the input may not make `target` larger.
void require_broadcasts_to(const Inference& node, size_t index, const Dims& target);

}  // namespace kilter::engine
