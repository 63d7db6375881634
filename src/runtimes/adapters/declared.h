#pragma once

#include <string_view>
#include <vector>

#include "runtimes/tflite_ports.h"
#include "runtimes/worker/adapter.h"

namespace kilter {

// Read from the file, because some libraries do not tell the names of outputs or of dimensions, or the
// metadata. Both throw, naming the runtime by its `title`, unless every port is a tensor of numbers.
Declared declared_in_onnx(const LoadRequest& request, std::string_view title);
Declared declared_in_tflite(const tflite::Model& model, const tflite::Entry& entry, std::string_view title);

// Whether an ONNX or .tflite model may have parts that a call does not run.
bool has_branches(const Path& model);

// The feed's shapes. Throws if one differs from a size that the model fixes.
std::vector<Shape> checked_shapes(const Signature& signature, const Feed& feed);

}  // namespace kilter
