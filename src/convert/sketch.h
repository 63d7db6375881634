#pragma once

#include <string>
#include <vector>

#include "convert/graph_builder.h"

namespace kilter {

// A learner as a list of ONNX operators, from python/worker/kilter_worker/sketch.py.
struct Sketch {
  // Adds its nodes, and gives the values that it results in.
  std::vector<std::string> add_to(GraphBuilder& graph, const std::string& input) const;

  // Of the RSMTool model around it, for model_from_json. Empty for a learner by itself.
  std::string settings() const;

  std::string title() const;  // "RSMTool SVR"

  std::string json;
  std::vector<std::string> files;  // the elements of its tensors
};

}  // namespace kilter
