#pragma once

#include "pairing/endpoint.h"

namespace kilter {

// Describes a loaded target. An ONNX model's integer inputs and outputs get the quantisation that its graph
// gives them.
Endpoint endpoint_of(std::string id, const Path& file, Signature signature, PortDetails details);

}  // namespace kilter
