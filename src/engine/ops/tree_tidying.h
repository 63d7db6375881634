#pragma once

#include "kilter/forest.h"

namespace kilter::engine {

// Validates a forest and undoes what ONNX's encodings force on it: a chain of equality tests
// becomes one set, and splits that decide nothing, or that nothing reaches, go.
Forest tidy(Forest forest);

}  // namespace kilter::engine
