#pragma once

#include <memory>
#include <string>

#include "engine/ir/op.h"

namespace kilter::engine {

// Another runtime, for the nodes that the engine lacks.
class Fallback {
 public:
  virtual ~Fallback() = default;

  // Why it cannot be used, or empty if it can. It is asked only once a node needs it.
  virtual std::string absence() const = 0;

  // One operator for a whole ONNX model, with its inputs and outputs in their order. The model's inputs
  // have types, and its outputs have none: the operator's rule gives them.
  virtual std::shared_ptr<const Op> compile(const std::string& model) const = 0;
};

// The Node::type of such an operator.
inline constexpr std::string_view kRegionType = "kilter.OnnxRuntimeRegion";

}  // namespace kilter::engine
