#pragma once

#include <set>
#include <string>

#include "base/file.h"

namespace kilter {

// What must be known of an ONNX file before a runtime loads it.
struct Skim {
  bool has_ml_operators = false;
  bool has_trees = false;
  std::set<std::string> stored_inputs;  // initializers that are also inputs
};

// Steps over the weights, which a parser would copy. Of a damaged file it gives what it can.
Skim skim_onnx(const Path& path);

}  // namespace kilter
