#pragma once

#include <vector>

#include "runtimes/feed.h"

namespace kilter {

// One value for each input, of the shape beside it. A sequence gets one item, a map none, and text is empty.
Feed zero_inputs(const std::vector<Port>& inputs, const std::vector<Shape>& shapes);

}  // namespace kilter
