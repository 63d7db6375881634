#pragma once

#include "kilter/input_analysis.h"
#include "tflite/model.h"

namespace kilter {

// What a subgraph does with the tensor that is one of its inputs.
InputUse use_in(const tflite::Subgraph& graph, int input);

}  // namespace kilter
