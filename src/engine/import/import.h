#pragma once

#include <string_view>

#include "engine/ir/graph.h"

namespace kilter::engine {

struct Model {
  Graph graph;
  Signature signature;
};

// Reads an ONNX file's bytes into a sorted graph with inferred types. An operator that the engine
// lacks is no error here: its node has no Op.
Model import_model(std::string_view bytes);

}  // namespace kilter::engine
