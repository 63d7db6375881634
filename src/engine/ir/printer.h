#pragma once

#include <string>

#include "engine/ir/graph.h"

namespace kilter::engine {

// The graph for people to read: a line for each input and node, with bodies indented.
//
//   input x: float32[N, 3]
//   y: float32[N, 2] = MatMul(x, w: float32[3, 2])
//   z: float32[N] = ReduceSum(y, int64{1}) keepdims=0
//   output z
std::string print(const Graph& graph);

}  // namespace kilter::engine
