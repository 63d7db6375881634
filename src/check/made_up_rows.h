#pragma once

#include <vector>

#include "base/random.h"
#include "runtimes/feed.h"

namespace kilter {

// One value for each input, of the shape beside it. A sequence gets one item, a map none, and text is empty.
Feed zero_inputs(const std::vector<Port>& inputs, const std::vector<Shape>& shapes);

// Floats are float32 values around 0. Integers are 0 or 1, which suits both indices and masks.
Feed random_inputs(const std::vector<Port>& inputs, const std::vector<Shape>& shapes, Random& random);

}  // namespace kilter
